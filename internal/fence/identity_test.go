package fence_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/fence"
)

type telling struct {
	*device
	id    fence.Identity
	takes time.Duration
}

func (d telling) Identify(ctx context.Context) (fence.Identity, error) {
	select {
	case <-time.After(d.takes):
		return d.id, nil
	case <-ctx.Done():
		return fence.Identity{}, ctx.Err()
	}
}

func TestIdentifyKeepsWhatTellsMachinesApart(t *testing.T) {
	bmc := telling{device: &device{name: "bmc"}, id: fence.Identity{
		UUID: "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", Serial: " S\x1b1\x00\x00", HostName: "C1.Example", BMCMAC: "00:00:00:00:00:00",
		MACs: []string{"02-00-00-00-00-0B", "", "junk", "02:00:00:00:00:0a", "02:00:00:00:00:0b"},
	}}
	got := chain(fence.Level{bmc}, fence.Level{&device{name: "pdu"}}).Identify(t.Context())
	if got[0].Identities[0].String() != "host name c1.example, serial S1, MAC 02:00:00:00:00:0a 02:00:00:00:00:0b" ||
		got[1].Device != "pdu" || got[1].Identities != nil || got[1].Err != nil || len(bmc.requests) > 0 {
		t.Fatalf("Identify = %+v", got)
	}
}

func TestIdentifyGivesWayToAFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := chain(fence.Level{telling{device: &device{name: "bmc"}, takes: time.Hour}})
		read := make(chan error)
		go func() { read <- c.Identify(t.Context())[0].Err }()
		synctest.Wait()
		began := time.Now()
		if _, err := c.Fence(t.Context()); err != nil || time.Since(began) > 0 {
			t.Errorf("Fence = %v after %s", err, time.Since(began))
		}
		wantError(t, <-read, "being fenced")
	})
}

func TestCompareIdentities(t *testing.T) {
	known := fence.Identity{UUID: "u", Serial: "s", HostName: "c1", MACs: []string{"a", "b"}}
	for name, tc := range map[string]struct {
		read            fence.Identity
		same, different bool
	}{
		"renamed, with new cards": {read: fence.Identity{UUID: "u", HostName: "c2", MACs: []string{"c"}}, same: true},
		"a new board":             {read: fence.Identity{UUID: "v", Serial: "s"}, different: true},
		"one card in common":      {read: fence.Identity{MACs: []string{"b", "c"}}, same: true},
		"no card in common":       {read: fence.Identity{HostName: "c1", MACs: []string{"c"}}, different: true},
		"nothing to compare":      {read: fence.Identity{BMCMAC: "m"}},
	} {
		if same, different := known.Compare(tc.read); same != tc.same || different != tc.different {
			t.Errorf("%s: same = %t, different = %t", name, same, different)
		}
	}
}
