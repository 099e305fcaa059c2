package cli

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

var update = flag.Bool("update", false, "rewrite the expected output of scripts")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"lifeboat": func() { os.Exit(Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }})
}

var now = time.Date(2030, 5, 6, 3, 0, 0, 0, time.UTC)

func ago(seconds float64) time.Time { return now.Add(-time.Duration(seconds * float64(time.Second))) }

// troubled is a cloud with one of everything that status can show.
func troubled() *apitest.Compute {
	noRoom := reason.New("no-room", "no host has room").Fix("add capacity")
	servers := []move.Move{
		{ServerID: "id-1", Name: "db", Status: move.Moved, Since: ago(80), Dest: "c1", Attempts: 1, Reason: reason.New("moved", "runs on c1")},
		{ServerID: "id-2", Name: "web\x1b[2J\n\u202e", Status: move.Waiting, Since: ago(96), Reason: noRoom},
		{ServerID: "id-3", Name: "café", Status: move.Waiting, Since: ago(96), Reason: noRoom},
		{ServerID: "id-4", Name: "cache", Status: move.Failed, Since: ago(10), Attempts: 5, Reason: reason.New("failed", "port binding failed").Fix("check Neutron")},
	}
	unconfirmed := reason.New("fence-failed", "the BMC does not answer").Fix("run `lifeboat host confirm-off c3`")
	noDevice := []reason.Reason{reason.New("no-device", "it has no fence device").Fix("add it under fencing")}
	return &apitest.Compute{
		View: compute.Status{
			At: now, Leader: "ctl-1", Observed: ago(2),
			Holds:    []reason.Reason{reason.New("too-many", "2 of 5 hosts are down").Fix("check the network")},
			Warnings: []reason.Reason{reason.New("restart-needed", "store has changed").Fix("restart Lifeboat")},
			Pauses:   []compute.Pause{{Host: "c4", By: "ann", At: ago(600), Until: ago(-6600)}},
			Hosts: []compute.HostStatus{
				{Name: "c2", Zone: "az1", State: "moving", Since: ago(96), Next: "evacuate", Why: reason.New("waiting", "2 servers wait"), Protected: true, Incident: "i-2", Servers: servers},
				{Name: "c3", Zone: "az1", State: "fencing", Since: ago(35), Next: "fence", Why: unconfirmed, Incident: "i-3"},
				{Name: "c1", Zone: "az2", State: compute.Healthy, Since: ago(12 * 86400), Protected: true},
				{Name: "c4", Zone: "az2", State: compute.Healthy, Since: ago(7300), Warnings: noDevice},
				{Name: "c5", Zone: "az2", State: compute.Healthy, Since: ago(7300), Warnings: noDevice},
			},
		},
		History: []recovery.Incident{
			{ID: "i-2", Host: "c2", Phase: recovery.Moving, Opened: ago(100), Servers: servers, StepsDropped: 2, Steps: []recovery.Step{
				{At: ago(100), Phase: recovery.Suspect, Reason: reason.New("silent", "last sign of life")},
				{At: ago(98.5), Phase: recovery.Fencing, Reason: unconfirmed},
				{At: ago(96), Phase: recovery.Fenced, Reason: reason.New("off", "power reads off")},
				{At: ago(10), Phase: recovery.Moving, Reason: noRoom},
			}},
			{ID: "i-1", Host: "c1", Phase: recovery.Healthy, Opened: ago(9000), Closed: ago(8750), DryRun: true},
		},
		Refuse: map[string][]reason.Reason{"c5": {reason.New("alive", "c5 shows life").Fix("add --force"), reason.New("no-device", "c5 has no fence device")}},
		Stuck:  "c3",
	}
}

type daemonKey struct{}

type fakeDaemon struct {
	*apitest.Compute
	stop func()
}

// TestScripts gives each script a lifeboat.yaml that names $SOCKET, and these commands:
//
//	daemon NAME|stop             serve a fake controller behind the real API
//	calls                        print the commands that reached it
//	exits CODE ARGS...           run lifeboat and check its exit code
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update, RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			socket := apitest.SocketPath(t)
			e.Setenv("SOCKET", socket)
			e.Values[daemonKey{}] = &fakeDaemon{}
			return os.WriteFile(e.WorkDir+"/lifeboat.yaml", []byte("socket: "+socket), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"daemon": func(ts *testscript.TestScript, _ bool, args []string) {
				d := ts.Value(daemonKey{}).(*fakeDaemon)
				if args[0] == "stop" {
					d.stop()
					return
				}
				d.Compute = map[string]*apitest.Compute{"troubled": troubled(), "draining": draining(), "failing": failing(), "stalled": stalled(),
					"empty": {View: compute.Status{At: now, Leader: "ctl-1"}}}[args[0]]
				var err error
				d.stop, err = apitest.Serve(d.Compute, ts.Getenv("SOCKET"))
				ts.Check(err)
				ts.Defer(d.stop)
			},
			"calls": func(ts *testscript.TestScript, _ bool, _ []string) {
				var lines []string
				for _, call := range ts.Value(daemonKey{}).(*fakeDaemon).Calls() {
					call, _, _ = strings.Cut(call, " by=")
					lines = append(lines, call+"\n")
				}
				fmt.Fprint(ts.Stdout(), strings.Join(lines, ""))
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := "0"
				if err := ts.Exec("lifeboat", args[1:]...); err != nil {
					got = strings.TrimPrefix(err.Error(), "exit status ")
				}
				if got != args[0] {
					ts.Fatalf("exit code %s, want %s", got, args[0])
				}
			},
		},
	})
}

func TestStatusOfALargeCloudFitsAScreen(t *testing.T) {
	s := compute.Status{At: now, Leader: "ctl-1"}
	for i := range 5000 {
		s.Hosts = append(s.Hosts, compute.HostStatus{Name: "host-" + strconv.Itoa(i), State: compute.Healthy, Warnings: []reason.Reason{
			reason.New("no-probe", "it answers no probe").Fix("open the firewall"),
			reason.New("bmc-failing", "BMC %d does not answer", i).Fix("check the network"),
		}})
	}
	var short, long bytes.Buffer
	printStatus(&short, s, false)
	printStatus(&long, s, true)
	for _, want := range []string{"5000 hosts: it answers no probe", "4997 more hosts with the same cause", "4970 more healthy"} {
		if strings.Count(short.String(), want) != 1 {
			t.Errorf("want %q once", want)
		}
	}
	if lines := strings.Count(short.String(), "\n"); lines > 50 || short.Len() > 3000 {
		t.Errorf("%d lines:\n%s", lines, &short)
	}
	if !strings.Contains(long.String(), "BMC 4999 ") || !strings.Contains(long.String(), "\nhost-4999 ") {
		t.Error("--all leaves hosts out")
	}
}

func TestCropCountsWrappedLines(t *testing.T) {
	if got := crop("head\n0123456789a\n0123456789\nlost\n", 10, 6); got != "head\n0123456789a\n0123456789\n(more without --watch)\n" {
		t.Errorf("got %q", got)
	}
}
