//go:build e2e

package provision

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/provision/site"
	"lifeboat/internal/provision/netlab"
)

// patience is for a busy machine. No test measures time.
const patience = 30 * time.Second

var (
	handovers = flag.Int("handovers", 9, "how many handovers to watch on IPv4")
	binary    = flag.String("lifeboat", "", "a binary to test, in place of building one")
	long      = flag.Bool("long", false, "also wait for a holder to tire of a failing command")
	apart     = flag.Bool("apart", false, "set by the suite, in the process of one test")
)

func TestMain(m *testing.M) {
	netlab.Enter()
	flag.Parse()
	dir, err := os.MkdirTemp("", "lifeboat-provision")
	if err == nil && *binary == "" {
		*binary, err = site.Build(dir)
	}
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

// ranApart runs a test in a process and namespaces of its own, beside as many as -parallel allows,
// since most of each is waiting. It returns false in that process.
func ranApart(t *testing.T) bool {
	if *apart {
		return false
	}
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "/proc/self/exe", "-apart", "-test.v", "-test.run=^"+t.Name()+"$",
		"-lifeboat="+*binary, fmt.Sprint("-handovers=", *handovers), fmt.Sprint("-long=", *long)).CombinedOutput()
	t.Logf("%s", out)
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Errorf("it did not pass: %v", err)
	}
	return true
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, format string, args ...any) string {
	t.Helper()
	out, err := netlab.Shell(format, args...)
	must(t, err)
	return out
}

func newSite(t *testing.T, ipv6 bool) *site.Site {
	s, err := site.New(*binary, ipv6)
	must(t, err)
	t.Cleanup(func() {
		for _, n := range s.Nodes {
			if log := n.Log(); t.Failed() {
				var kept []string
				for line := range strings.Lines(log) {
					if !strings.Contains(line, " DHCP") {
						kept = append(kept, line)
					}
				}
				t.Logf("the log of %s ends:\n%s", n.Name, strings.Join(kept[max(0, len(kept)-25):], ""))
			}
		}
		must(t, s.Close())
	})
	return s
}

// start runs the daemon on each node, and returns the holder once all are ready.
func start(t *testing.T, s *site.Site, config string, nodes ...*site.Node) *site.Node {
	t.Helper()
	for _, n := range nodes {
		must(t, n.Configure(config))
		must(t, n.Run())
	}
	for _, n := range nodes {
		must(t, n.AwaitReady())
	}
	return successor(t, s, nil)
}

func successor(t *testing.T, s *site.Site, to *site.Node) *site.Node {
	t.Helper()
	n, err := s.AwaitAnswer(patience, to)
	must(t, err)
	return n
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	must(t, site.Await(patience, what, done))
}

// awaitOutput waits until a command's output holds every one of want.
func awaitOutput(t *testing.T, n *site.Node, command string, want ...string) {
	t.Helper()
	var out string
	if err := site.Await(patience, fmt.Sprintf("%q in %s on %s", want, command, n.Name), func() bool {
		if strings.HasPrefix(command, "/") {
			out, _ = n.Monitor(command)
		} else {
			out, _ = n.Command(strings.Fields(command)...)
		}
		for _, w := range want {
			if !strings.Contains(out, w) {
				time.Sleep(100 * time.Millisecond)
				return false
			}
		}
		return true
	}); err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	if testing.Verbose() && command != "/metrics" {
		t.Logf("%s on %s:\n%s", command, n.Name, out)
	}
}

func publish(t *testing.T, s *site.Site, name, content string) {
	path := filepath.Join(s.Shared, "html", name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

// witness fails the test if two nodes ever answer one question.
func witness(t *testing.T, s *site.Site) func() site.Tally {
	stop, err := s.Witness()
	must(t, err)
	t.Cleanup(func() {
		if seen := stop(); seen.Doubles > 0 || len(seen.Answers) == 0 {
			t.Errorf("a client saw %+v", seen)
		}
	})
	return stop
}

// processes lists the programs that run in a node's namespace.
func processes(t *testing.T, n *site.Node) string {
	return sh(t, "for p in $(ip netns pids %s); do tr '\\0' ' ' </proc/$p/cmdline || true; echo; done 2>/dev/null", n.Name)
}
