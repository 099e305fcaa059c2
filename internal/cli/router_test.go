package cli

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"lifeboat/internal/reason"
	"lifeboat/internal/router"
)

func TestRouterStatusPutsTroubleFirst(t *testing.T) {
	held := router.ActionStatus{Action: "10.0.2.100 to device 1", Phase: router.Held, Here: true, Checked: ago(3)}
	denied := router.ActionStatus{Action: "pl-01 in rtb-01 to device 1", Phase: router.Writing, Holder: "eni-0b1", Checked: ago(1),
		Trouble: reason.New("write-failed", "EC2 said no").Fix("allow it")}
	var out bytes.Buffer
	printRouterStatus(&out, router.Status{At: now, DryRun: true, Unlisted: []string{"Hu0:9"}, Sessions: []router.SessionStatus{
		{Name: "Hu0:1", State: router.Master, Since: ago(70), Actions: []router.ActionStatus{held, denied}},
		{Name: "VI_1", State: router.Unknown, Since: ago(5), Trouble: reason.New("unreported", "not reported"), Actions: []router.ActionStatus{{Action: "x", Phase: router.Idle}}},
	}}, false)
	const want = `Router: 1 master, 0 backup, 1 unknown, DRY RUN: nothing is moved
Warning: Hu0:1: EC2 said no
  Remedy: allow it
Warning: VI_1: not reported
Reported, but in no group: Hu0:9

SESSION  STATE    FOR    MOVES                        PHASE    CLOUD SHOWS IT
Hu0:1    master   1m10s  pl-01 in rtb-01 to device 1  writing  at eni-0b1, 1s ago
VI_1     unknown  5s     x                            idle     unknown
Hu0:1    master   1m10s  10.0.2.100 to device 1       held     here, 3s ago
`
	if out.String() != want {
		t.Errorf("got\n%s", &out)
	}
}

func TestXRdIsCalledByItsOwnNames(t *testing.T) {
	for _, line := range []string{"/bin/xrd-ha-app -v", "python3 -m ha_app -v"} {
		if got := Args(strings.Fields(line)); !slices.Equal(got, []string{"as", "xrd-ha-app", "-v"}) {
			t.Errorf("%s means %q", line, got)
		}
	}
}
