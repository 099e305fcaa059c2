package ipmi_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/bougou/go-ipmi/pkg/types"

	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/permit"
)

func TestNoCommandFollowsALoginThatOutlastedThePermit(t *testing.T) {
	r := newRig(t, "127.0.0.1")
	var loggedIn, ended atomic.Bool
	r.set(func(reply []byte) [][]byte {
		// The reply after RAKP 4 grants the privilege, and the command comes next.
		ended.Store(loggedIn.Load())
		if is(reply, types.PayloadTypeRAKPMessage4) {
			loggedIn.Store(true)
		}
		return [][]byte{reply}
	})
	err := newDevice(t, ipmi.Config{Address: r.address}).Off(permit.With(t.Context(), func() error {
		if ended.Load() {
			return errors.New("the lease ran out")
		}
		return nil
	}))
	r.wantNoSession(t)
	if err == nil || !r.powered() {
		t.Errorf("Off = %v with power %v", err, r.powered())
	}
}
