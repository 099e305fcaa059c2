package check

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
)

// counted is a device that counts its logins.
type counted struct {
	fence.Device
	name   string
	err    error
	logins int
}

func (d *counted) String() string { return d.name }

func (d *counted) State(context.Context) (fence.Power, error) {
	if d.logins++; d.err != nil {
		return fence.Unknown, d.err
	}
	return fence.On, nil
}

func (d *counted) Identify(context.Context) (fence.Identity, error) {
	d.logins++
	return fence.Identity{Serial: d.name}, d.err
}

func TestDevicesAreAskedSparingly(t *testing.T) {
	for name, tt := range map[string]struct {
		loopErr, pduErr error
		// The logins after a day of checks, one each hour.
		bmc, pdu int
	}{
		"all is well":              {nil, nil, 1, 2},
		"the loop is refused":      {fence.ErrLogin, nil, 0, 0},
		"a later level refuses":    {nil, fence.ErrLogin, 0, 1},
		"a later level is unheard": {nil, errors.New("no answer"), 0, 24},
	} {
		synctest.Test(t, func(t *testing.T) {
			bmc, pdu := &counted{name: "bmc"}, &counted{name: "pdu", err: tt.pduErr}
			var h compute.HostOutlook
			reload := func() { h.Fencer = fence.NewChain([]fence.Level{{bmc}, {pdu}}, 0) }
			h.Name, h.Power.State, h.Power.Err = "c1", fence.On, tt.loopErr
			reload()
			var d Devices
			for range 24 {
				d.ask(t.Context(), []compute.HostOutlook{h}, 24*time.Hour)
				if failed := d.known["c1"].Level; !errors.Is(failed, tt.pduErr) {
					t.Errorf("%s: the later level says %v", name, failed)
				}
				time.Sleep(time.Hour)
			}
			if bmc.logins != tt.bmc || pdu.logins != tt.pdu {
				t.Errorf("%s: %d and %d logins, want %d and %d", name, bmc.logins, pdu.logins, tt.bmc, tt.pdu)
			}
			if d.ask(t.Context(), []compute.HostOutlook{h}, 0); errors.Is(tt.pduErr, fence.ErrLogin) && pdu.logins != tt.pdu {
				t.Errorf("%s: an operator's check repeated a refused login", name)
			}
			pdu.err, h.Power.Err = nil, nil
			reload()
			if read := d.ask(t.Context(), []compute.HostOutlook{h}, 24*time.Hour); len(read["c1"]) != 2 || d.known["c1"].Level != nil {
				t.Errorf("%s: after a reload: %+v, %+v", name, read, d.known)
			}
		})
	}
}
