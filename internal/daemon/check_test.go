package daemon

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/check"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/config"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/openstack"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

// checkedCloud notes when each check reads the cloud. Only a check lists flavors.
type checkedCloud struct {
	compute.Cloud
	cost time.Duration

	mu    sync.Mutex
	began []time.Time
}

func (c *checkedCloud) Flavors(ctx context.Context) ([]inventory.Flavor, error) {
	c.mu.Lock()
	c.began = append(c.began, time.Now())
	c.mu.Unlock()
	select {
	case <-time.After(c.cost):
	case <-ctx.Done():
	}
	return nil, ctx.Err()
}

// minutes says when the checks began.
func (c *checkedCloud) minutes(since time.Time) (all []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range c.began {
		all = append(all, int(at.Sub(since).Minutes()))
	}
	return all
}

// startChecked runs a daemon on three simulated hosts. c3 has no fence device.
func startChecked(t *testing.T, settings config.Check, cost time.Duration) (*sim.World, *Daemon, *checkedCloud) {
	w := sim.New(sim.Options{})
	t.Cleanup(w.Close)
	client, err := openstack.New(openstack.PasswordLogin("http://cloud.invalid"+sim.AuthPath, sim.Username, sim.Password, sim.Project), w.Transport())
	must(t, err)
	cloud := &checkedCloud{Cloud: client, cost: cost}
	s := compute.Settings{Cloud: cloud, Prober: w, Fencers: map[string]compute.Fencer{}, Policy: compute.DefaultPolicy()}
	for _, host := range []string{"c1", "c2", "c3"} {
		must(t, w.AddHost(sim.HostSpec{Name: host}))
		must(t, w.AddServer(sim.ServerSpec{Name: "on-" + host, Host: host}))
		device, err := redfish.New(redfish.Config{Address: sim.BMCURL(host), Username: sim.Username, Password: sim.Password, Transport: w.Transport()})
		must(t, err)
		s.Fencers[host] = fence.NewChain([]fence.Level{{device}}, 0)
	}
	delete(s.Fencers, "c3")
	ctx, stop := context.WithCancel(context.Background())
	d, err := Start(ctx, Options{Config: config.Config{Store: "file://" + t.TempDir(), Check: settings}, Settings: &s, Self: &compute.Self{Name: "ctl"}})
	must(t, err)
	t.Cleanup(func() { stop(); must(t, d.Wait()) })
	return w, d, cloud
}

func findingCodes(r check.Report) string {
	var codes []string
	for _, f := range r.Findings {
		codes = append(codes, fmt.Sprint(f.Severity, " ", f.Code))
	}
	return strings.Join(codes, ", ")
}

func checkSeries(t *testing.T, d *Daemon) (series []string) {
	families, err := d.Metrics().Gather()
	must(t, err)
	for _, f := range families {
		for _, m := range f.GetMetric() {
			name, ours := strings.CutPrefix(f.GetName(), "lifeboat_check_")
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			if ours {
				series = append(series, fmt.Sprint(name, "=", m.GetGauge().GetValue()))
			}
		}
	}
	return series
}

func TestChecksArePacedByTheirCost(t *testing.T) {
	for name, tt := range map[string]struct {
		every, cost time.Duration
		want        []int
	}{
		"cheap":  {3 * time.Minute, 0, []int{1, 4, 7}},
		"costly": {time.Minute, 6 * time.Second, []int{1, 6}},
		"never":  {0, 0, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, d, cloud := startChecked(t, config.Check{Every: tt.every}, tt.cost)
			time.Sleep(8 * time.Minute)
			if got := cloud.minutes(began); !slices.Equal(got, tt.want) {
				t.Errorf("%s: checks at minutes %v, want %v", name, got, tt.want)
			}
			series := checkSeries(t, d)
			for _, want := range []string{"trouble=1", "findings no-device host compute trouble=1", "servers protected=2", "slowest_detection_seconds=21"} {
				if slices.Contains(series, want) != (tt.every > 0) {
					t.Errorf("%s: %q in %q", name, want, series)
				}
			}
		})
	}
}

func TestACheckGivesWayToARecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		w, d, cloud := startChecked(t, config.Check{Every: time.Minute}, 20*time.Second)
		must(t, w.SetSpawn("on-c1", 3*time.Minute, false))
		time.Sleep(65 * time.Second)
		must(t, w.Crash("c1"))
		time.Sleep(3 * time.Minute)
		if got, series := cloud.minutes(began), checkSeries(t, d); !slices.Equal(got, []int{1}) || len(series) > 0 {
			t.Errorf("during the recovery: checks at minutes %v, and %q", got, series)
		}
		time.Sleep(2 * time.Minute)
		if got := cloud.minutes(began); len(got) != 2 || len(checkSeries(t, d)) == 0 {
			t.Errorf("after it: checks at minutes %v", got)
		}
	})
}

func TestTheDaemonAnswersWithWhatItKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, d, _ := startChecked(t, config.Check{Accept: []string{"no-device"}}, 0)
		ctx, cancel := context.WithCancel(api.WithCaller(t.Context(), "ann"))
		defer cancel()
		client := api.NewLocalClient(d.Handler())
		want := func(ask func(context.Context) (check.Report, error), codes string, servers int) {
			t.Helper()
			r, err := ask(ctx)
			must(t, err)
			if got := findingCodes(r); got != codes || r.Daemon != "ctl" || r.At.IsZero() || len(r.Compute.Servers) != servers {
				t.Errorf("got %q with %+v, want %q", got, r.Compute, codes)
			}
		}
		// At once, before any witness has been heard.
		want(client.Check, "note no-device", 3)
		_, err := d.Compute().Pause(ctx, "c1", 0, "ann")
		must(t, err)
		want(client.LastCheck, "note no-device", 0)
		want(client.Check, "note no-device, note paused", 3)
		must(t, w.SetPart(sim.NovaAPI, sim.Down))
		if r, err := client.Check(ctx); err != nil || findingCodes(r) != "trouble cloud-unread" {
			t.Errorf("without Nova: %q, %v", findingCodes(r), err)
		}
	})
}

func TestCheckAloneOfTheOtherRoles(t *testing.T) {
	s, ec2 := newSite(t), routertest.ServeEC2(t, ec2test.Options{})
	ec2.Give("192.0.2.0/24", ec2test.InterfaceB)
	alone := func(text string) check.Report {
		t.Helper()
		c, err := Load(s.write("lifeboat.yaml", "store: file://./state\n"+text))
		must(t, err)
		r, err := CheckAlone(t.Context(), c, false)
		must(t, err)
		return r
	}
	route := func(table string) string {
		return "router: {groups: [{interface: eth1, vrid: 1, actions: [{aws_route: {route_table: " + table + ", destination: 192.0.2.0/24, device_index: 1}}]}]}"
	}
	ec2.Fail("ReplaceRoute", ec2test.Fault{Status: http.StatusPreconditionFailed, Code: "DryRunOperation"}, ec2test.Denied)
	for _, step := range [][2]string{
		{route(ec2test.Table), ""},
		{route(ec2test.Table), "trouble iam"},
		{route("rtb-99"), "trouble resource"},
		{"provision: {address: 172.22.0.3/24, interface: no-such0, shared_dir: ./unmounted}", "trouble interface, trouble shared-dir"},
	} {
		if r := alone(step[0]); findingCodes(r) != step[1] {
			t.Errorf("%s gives %+v, want %q", step[0], r.Findings, step[1])
		}
	}
}

func TestCheckFindsEntriesThatTellOfOtherHosts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, d, _ := startChecked(t, config.Check{Accept: []string{"no-device"}}, 0)
		for host, tells := range map[string]string{"c1": "c2", "c2": "c1"} {
			device, err := w.BMC(host)
			must(t, err)
			device.SetIdentity(bmc.Identity{HostName: tells})
		}
		r, err := api.NewLocalClient(d.Handler()).Check(api.WithCaller(t.Context(), "ann"))
		if must(t, err); findingCodes(r) != "trouble foreign, note no-device" || r.Compute.Tally.Protected != 0 {
			t.Errorf("got %q, and %+v", findingCodes(r), r.Compute.Tally)
		}
	})
}

func TestAskedChecksAreRationedDuringARecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, d, cloud := startChecked(t, config.Check{}, 0)
		must(t, w.SetSpawn("on-c1", 3*time.Minute, false))
		time.Sleep(time.Minute)
		must(t, w.Crash("c1"))
		time.Sleep(30 * time.Second)
		var err error
		for range 10 {
			_, err = api.NewLocalClient(d.Handler()).Check(api.WithCaller(t.Context(), "ann"))
		}
		if n := len(cloud.minutes(time.Now())); n != 1 || !strings.Contains(fmt.Sprint(err), "a recovery is under way") {
			t.Errorf("the cloud was read %d times, and the last check gave %v", n, err)
		}
	})
}

func TestCheckFollowsPausesAndPingsAndRationsLogins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, d, _ := startChecked(t, config.Check{Accept: []string{"no-device"}}, 0)
		ask := func() check.Report {
			r, err := api.NewLocalClient(d.Handler()).Check(api.WithCaller(t.Context(), "ann"))
			must(t, err)
			return r
		}
		device, err := w.BMC("c1")
		must(t, err)
		device.SetIdentity(bmc.Identity{SerialNumber: "old"})
		ask()
		device.SetIdentity(bmc.Identity{SerialNumber: "new"})
		if got := findingCodes(ask()); got != "note no-device" {
			t.Errorf("the BMC was asked again at once: %q", got)
		}
		time.Sleep(askedRest)
		if got := findingCodes(ask()); got != "trouble bmc-changed, note no-device" {
			t.Errorf("after its rest: %q", got)
		}
		_, err = d.Compute().Pause(t.Context(), "c2", 0, "ann")
		must(t, err)
		must(t, w.Hang("c2"))
		time.Sleep(5 * time.Second)
		r := ask()
		if !strings.Contains(fmt.Sprint(r.Findings), "`lifeboat resume c2`") || r.Compute.Hosts[1].Witnesses.Probes != 0 || r.Compute.Hosts[0].Witnesses.Probes != 1 {
			t.Errorf("%+v\n%+v", r.Findings, r.Compute.Hosts)
		}
	})
}

func TestChecksOfALargerCloudComeLessOften(t *testing.T) {
	for hosts, want := range map[int]time.Duration{3: 15 * time.Minute, 100: 15 * time.Minute, 500: 75 * time.Minute, 5000: 750 * time.Minute, 20000: 13 * time.Hour} {
		if got := stretched(15*time.Minute, hosts); got != want {
			t.Errorf("%d hosts are checked every %s, want %s", hosts, got, want)
		}
	}
}
