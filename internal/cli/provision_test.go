package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

func TestProvisionStatusPutsTroubleFirst(t *testing.T) {
	now := time.Now()
	failed := reason.New("service-failed", "ironic ended: \x1b[2J").Fix("read the log")
	var out strings.Builder
	printProvisionStatus(&out, provision.Status{
		At: now, Address: "172.22.0.3/24", Holder: "b", Term: 7, Node: "b", Interface: "eth1", State: provision.Holding, Since: now.Add(-time.Hour),
		Problems: []reason.Reason{failed},
		Services: []provision.Service{
			{Kind: "dhcp", Name: "dnsmasq", Up: true, Detail: "running"},
			{Kind: "command", Name: "ironic", Restarts: 2, Detail: "restarting", Problem: failed},
		},
		Handovers: []role.Incident{{ID: "p7-abcd", Opened: now.Add(-time.Hour), Closed: now.Add(5*time.Millisecond - time.Hour), Outcome: "a to b, released"}},
	}, false)
	const want = `Provisioning address 172.22.0.3/24, leased to b in term 7
This node, b on eth1: holding for 1h
Problem: ironic ended: \x1b[2J [service-failed]
  Remedy: read the log

SERVICE  KIND     STATE  RESTARTS  DETAIL
ironic   command  down   2         restarting
dnsmasq  dhcp     up     0         running

HANDOVER  AGO  TOOK  OUTCOME
p7-abcd   1h   5ms   a to b, released
`
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAStandbyWithTheHoldersNameDoesNotReadAsTheHolder(t *testing.T) {
	var out strings.Builder
	printProvisionStatus(&out, provision.Status{At: now, Holder: "a", Term: 2, Renewed: ago(3), Node: "a", State: provision.Standby, Since: ago(60)}, false)
	wantText(t, out.String(), "leased to another Lifeboat called a, not this one, in term 2, renewed 3s ago")
}

func TestProvisionSettingsThatDoNotSuitTheMachineAreBadConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lifeboat.yaml")
	const text = "store: file://./state\nmetrics: ''\nprovision: {address: 198.19.78.3/24, interface: no-such0, shared_dir: ./unmounted}"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	code := Main([]string{"run", "--dry-run", "-c", path}, nil, &out, &out)
	wantText(t, fmt.Sprint(&out, "exit ", code), "provision.interface: ", "provision.shared_dir: there is no folder", "exit 2")
}
