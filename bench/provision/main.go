//go:build linux

// Command provision times a handover of the provisioning address as a client sees
// it, beside keepalived on its defaults. It needs root, etcd, dnsmasq and keepalived,
// runs in network namespaces of its own, and exits 1 if a target is missed.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"lifeboat/e2e/provision/site"
	"lifeboat/internal/provision/netlab"
)

const patience = 30 * time.Second

var (
	faults = flag.Int("faults", 5, "samples of each kind")
	lease  = flag.Duration("lease", time.Second, "Lifeboat's lease")
	binary = flag.String("lifeboat", "", "a binary to measure, in place of building one")
)

// contender runs on nodes a and b of a site.
type contender struct {
	name string
	// period is that of the holder's renewals or advertisements. Faults are spread over it.
	period time.Duration
	start  func(s *site.Site, n *site.Node) error
	ready  func(n *site.Node) error
	// tidy removes what a killed holder left, once that has been measured.
	tidy    func(s *site.Site, n *site.Node) error
	faults  []site.Fault
	targets map[site.Fault]time.Duration
}

func lifeboat() contender {
	return contender{
		name: fmt.Sprintf("Lifeboat, lease %s", *lease), period: *lease / 4,
		start: func(_ *site.Site, n *site.Node) error {
			if err := n.Configure(fmt.Sprintf("  interface: eth1\n  lease: %s\n  dhcp: {range: '198.19.80.100,198.19.80.200'}", *lease)); err != nil {
				return err
			}
			return n.Run()
		},
		ready:   (*site.Node).AwaitReady,
		tidy:    func(*site.Site, *site.Node) error { return nil },
		faults:  []site.Fault{site.Term, site.Kill, site.Freeze, site.Partition},
		targets: map[site.Fault]time.Duration{site.Term: 100 * time.Millisecond, site.Kill: *lease + 500*time.Millisecond},
	}
}

// keepalived has its default timers and priority, and a web server that is always up.
// Without nopreempt a node that came back could take the address in mid-sample.
func keepalived() contender {
	return contender{
		name: "keepalived, defaults", period: time.Second,
		start: func(s *site.Site, n *site.Node) error {
			l, err := n.Listen(":80")
			if err != nil {
				return err
			}
			go func() {
				_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, n.Name) }))
			}()
			file := filepath.Join(n.Dir, "keepalived.conf")
			config := "vrrp_instance boot {\ninterface eth1\nvirtual_router_id 1\nnopreempt\nvirtual_ipaddress {\n%s\n}\n}\n"
			if err := os.WriteFile(file, fmt.Appendf(nil, config, s.Address), 0o600); err != nil {
				return err
			}
			return n.Start("sh", "-c", `rm -f *.pid; exec keepalived --dont-fork --vrrp --log-console --no-syslog -f "$0" -p "$0.pid" -r "$0.vrrp.pid"`, file)
		},
		// A backup needs to have heard one advertisement.
		ready: func(*site.Node) error { time.Sleep(1500 * time.Millisecond); return nil },
		tidy: func(s *site.Site, n *site.Node) error {
			_, err := netlab.Shell("ip -n %s address flush dev eth1 to %s", n.Name, s.Address.Addr())
			return err
		},
		faults: []site.Fault{site.Term, site.Kill},
	}
}

type result struct {
	contender string
	fault     site.Fault
	target    time.Duration
	took      []time.Duration
	// doubled counts the samples in which two nodes answered one ARP request.
	doubled int
}

func (c contender) measure() (results []result, err error) {
	s, err := site.New(*binary, false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	for _, n := range s.Nodes[:2] {
		if err := errors.Join(c.start(s, n), c.ready(n)); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, n.Log())
		}
	}
	for _, fault := range c.faults {
		r := result{contender: c.name, fault: fault, target: c.targets[fault]}
		for i := range *faults {
			if err := c.sample(s, &r, c.period*time.Duration(i)/time.Duration(*faults)); err != nil {
				return nil, fmt.Errorf("%s, %s: %w\n%s", c.name, fault, err, s.Nodes[0].Log())
			}
		}
		results = append(results, r)
	}
	return results, nil
}

// printMemory reads a holder that has had nothing to do but renew.
func printMemory() (err error) {
	const idle = 20 * time.Second
	s, err := site.New(*binary, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	holder := s.Nodes[0]
	if err := errors.Join(lifeboat().start(s, holder), holder.AwaitReady()); err != nil {
		return err
	}
	time.Sleep(idle)
	peak, err := netlab.Shell("awk '/VmHWM/ { printf \"%%.1f\", $2 / 1024 }' /proc/%d/status", holder.PID())
	fmt.Printf("Lifeboat's peak RSS as a holder idle for %s, without dnsmasq and its keeper: %s MiB\n", idle, peak)
	return err
}

func (c contender) sample(s *site.Site, r *result, phase time.Duration) error {
	old, err := s.AwaitAnswer(patience, nil)
	if err != nil {
		return err
	}
	stop, err := s.Witness()
	if err != nil {
		return err
	}
	defer stop()
	time.Sleep(phase)
	began := time.Now()
	if err := old.Suffer(r.fault); err != nil {
		return err
	}
	next, err := s.AwaitAnswer(patience, old)
	if err != nil {
		return err
	}
	took := time.Since(began)
	time.Sleep(100 * time.Millisecond)
	seen := stop()
	if r.took = append(r.took, took); seen.Doubles > 0 {
		r.doubled++
	}
	fmt.Printf("%s, %s: %.3f s, %d of %d ARP requests answered twice\n", c.name, r.fault, took.Seconds(), seen.Doubles, seen.Questions)
	return errors.Join(c.tidy(s, old), old.Recover(r.fault), c.ready(old), c.ready(next))
}

func report(results []result) (met bool) {
	met = true
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintln(w, "\nCONTENDER\tFAULT\tLEAST\tMEDIAN\tMOST\tTWO OWNERS\tTARGET")
	for _, r := range results {
		slices.Sort(r.took)
		most, verdict := r.took[len(r.took)-1], "-"
		if r.target > 0 {
			verdict = fmt.Sprintf("%s, met", r.target)
		}
		if r.target > 0 && most > r.target || r.doubled > 0 && r.contender == lifeboat().name {
			met, verdict = false, "MISSED"
		}
		fmt.Fprintf(w, "%s\t%s\t%.3f s\t%.3f s\t%.3f s\t%d of %d\t%s\n", r.contender, r.fault,
			r.took[0].Seconds(), r.took[len(r.took)/2].Seconds(), most.Seconds(), r.doubled, len(r.took), verdict)
	}
	return met
}

func run() (err error) {
	if *faults < 1 {
		return errors.New("-faults must be at least 1")
	}
	dir, err := os.MkdirTemp("", "lifeboat-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if *binary == "" {
		if *binary, err = site.Build(dir); err != nil {
			return err
		}
	}
	if err := printMemory(); err != nil {
		return err
	}
	var all []result
	for _, c := range []contender{lifeboat(), keepalived()} {
		results, err := c.measure()
		if err != nil {
			return err
		}
		all = append(all, results...)
	}
	if !report(all) {
		return errors.New("a target was missed")
	}
	return nil
}

func main() {
	flag.Parse()
	netlab.Enter()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
