package cli

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/daemon"
	"lifeboat/internal/sim"
)

// rehearsalSite is a simulated cloud on loopback, in which c1 has one server more than c2 and c3 have room for.
type rehearsalSite struct {
	*testing.T
	dir, settings string
	world         *sim.World
	bmcCalls      atomic.Int64
}

func newRehearsalSite(t *testing.T) *rehearsalSite {
	s := &rehearsalSite{T: t, dir: t.TempDir(), world: sim.New(sim.Options{})}
	t.Cleanup(s.world.Close)
	for _, h := range []sim.HostSpec{{Name: "c1", Zone: "az1"}, {Name: "c2", Zone: "az1", RAMMiB: 2048}, {Name: "c3", Zone: "az2", RAMMiB: 2048}} {
		s.must(s.world.AddHost(h))
	}
	for _, spec := range []sim.ServerSpec{
		{Name: "db", Metadata: map[string]string{"lifeboat:priority": "900"}}, {Name: "web\x1b[2J\n"}, {Name: "www"},
		{Name: "scratch", LocalDisk: true}, {Name: "old", State: sim.Stopped},
	} {
		spec.Host = "c1"
		s.must(s.world.AddServer(spec))
	}
	device, err := s.world.BMCHandler("c1")
	s.must(err)
	cloud, bmc := httptest.NewServer(s.world.Handler()), httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.bmcCalls.Add(1)
		device.ServeHTTP(w, r)
	}))
	t.Cleanup(cloud.Close)
	t.Cleanup(bmc.Close)
	t.Setenv("OS_CLIENT_SECURE_FILE", s.write("secure.yaml", "clouds: {}"))
	t.Setenv("OS_CLIENT_CONFIG_FILE", s.write("clouds.yaml", fmt.Sprintf(
		"clouds: {test: {auth: {auth_url: %q, username: %s, password: %s, project_name: %s, user_domain_id: default, project_domain_id: default}}}",
		cloud.URL+sim.AuthPath, sim.Username, sim.Password, sim.Project)))
	s.settings = fmt.Sprintf("store: file://./state\nsocket: %s\nmetrics: 127.0.0.1:0\nfencing: {c1: {agent: redfish, address: %q, username: %s, password: %s}}\n"+
		"compute:\n  cloud: test\n  probe: {method: none}\n", apitest.SocketPath(t), bmc.URL, sim.Username, sim.Password)
	s.write("lifeboat.yaml", s.settings)
	t.Chdir(s.dir)
	return s
}

func (s *rehearsalSite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *rehearsalSite) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *rehearsalSite) run(args string) (code int, printed string) {
	var out bytes.Buffer
	code = Main(strings.Fields(args), nil, &out, &out)
	printed = regexp.MustCompile(`\([0-9a-f-]{36} on `).ReplaceAllString(out.String(), "(ID on ")
	return code, regexp.MustCompile(`\d{4}-\S+ \S+ UTC`).ReplaceAllString(printed, "TIME")
}

func (s *rehearsalSite) want(args string, code int, text string) {
	s.Helper()
	if got, printed := s.run(args); got != code || !strings.Contains(printed, text) {
		s.Errorf("%s exits %d, and want %d with %q:\n%s", args, got, code, text, printed)
	}
}

const rehearsalOfC1 = `Rehearsed the loss of c1, on the inventory of TIME. Nothing real was touched.
2 servers would move, and 2 would stay down.

HOST  DOMAIN  MOVE  DOWN  FENCED
c1    az1     2     2     yes

WAVE  SERVER        PRIORITY  FROM  TO  NOTE
1     db            900       c1    c2  -
2     web\x1b[2J\n  500       c1    c3  estimate: Nova chooses; leaves its fault domain for az2

Stay down:
  scratch (ID on c1): its disk is on the host, and a move would replace it with the image
    Remedy: list the host's aggregate in shared_storage if its disks are shared, or accept the loss with ` + "`openstack server set --property evacuable=true SERVER`" + `
  www (ID on c1): no host has room
    Remedy: free or add room, and it moves by itself

Not running now, and left where they are:
  old (ID on c1): it is stopped, and Nova would boot it to move it

What a rehearsal cannot know:
`

func TestRehearseWithoutADaemon(t *testing.T) {
	s := newRehearsalSite(t)
	s.want("rehearse C1", exitTrouble, rehearsalOfC1)
	s.want("rehearse c3 --json", exitOK, `"moves":[],"down":[],"idle":[],"warnings":[]`)
	s.want("rehearse --domain az1", exitTrouble, "Fencing would be held: 2 of 3 hosts")
	s.want("snapshot", exitOK, `{"lifeboat_snapshot":1,`)
	s.want("snapshot cloud.json", exitOK, "Saved 3 hosts and 5 servers in cloud.json.")
	if _, err := os.Stat("state"); err == nil || s.bmcCalls.Load() > 0 || len(s.world.Events()) > 0 {
		t.Errorf("something real was touched: store %v, %d calls of the BMC, %v", err, s.bmcCalls.Load(), s.world.Events())
	}

	s.must(os.Remove("clouds.yaml"))
	s.want("rehearse c1 --snapshot cloud.json", exitTrouble, rehearsalOfC1)
	s.want("rehearse c9 --snapshot cloud.json", exitFailure, `"c9" is not a compute host`)
	s.want("rehearse c1 --snapshot lifeboat.yaml", exitUsage, "snapshot lifeboat.yaml is damaged")
	s.want("rehearse c1 --snapshot=", exitUsage, "--snapshot is empty")
	s.want("rehearse", exitUsage, "name the hosts")
	s.want("rehearse c1 --domain az1", exitUsage, "not both")
}

func TestRehearseWithADaemon(t *testing.T) {
	s := newRehearsalSite(t)
	c, err := daemon.Load("lifeboat.yaml")
	s.must(err)
	d, err := daemon.Start(t.Context(), daemon.Options{Config: c})
	s.must(err)
	t.Cleanup(func() { s.must(d.Wait()) })
	for deadline := time.Now().Add(time.Minute); d.Compute().Ready() != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	s.want("rehearse c1", exitTrouble, rehearsalOfC1)

	s.write("strict.yaml", s.settings+"  fault_domains: {strict: true}\n")
	s.want("rehearse c1 -c strict.yaml", exitTrouble, "1 server would move, and 3 would stay down")
	s.want("rehearse c1 -c strict.yaml", exitTrouble, "Warning: a daemon is running with other settings")

	s.want("pause c1 --yes", exitOK, "")
	s.want("snapshot cloud.json", exitOK, "")
	s.want("rehearse c1", exitTrouble, "no (paused)")
	s.want("rehearse c1 --snapshot cloud.json", exitTrouble, "no (paused)")
	if events := s.world.Events(); len(events) > 0 {
		t.Errorf("the cloud was touched: %v", events)
	}
}
