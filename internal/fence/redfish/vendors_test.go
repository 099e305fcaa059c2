package redfish_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/sim/bmc"
)

const username, password = "admin", "s3cret-pw"

type machine struct{ off atomic.Bool }

func (m *machine) Powered() bool    { return !m.off.Load() }
func (m *machine) SetPower(on bool) { m.off.Store(!on) }

// memory carries requests to a handler without a network.
type memory struct {
	handler         http.Handler
	dead            bool
	requests, posts atomic.Int32
}

func (m *memory) RoundTrip(r *http.Request) (*http.Response, error) {
	m.requests.Add(1)
	if r.Method == http.MethodPost {
		m.posts.Add(1)
	}
	if m.dead {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	m.handler.ServeHTTP(w, r)
	return w.Result(), nil
}

func newDevice(t *testing.T, cfg redfish.Config) *redfish.Device {
	t.Helper()
	if cfg.Username == "" {
		cfg.Username, cfg.Password = username, password
	}
	d, err := redfish.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), password) {
			t.Fatalf("error = %v, want one with %q and no password", err, part)
		}
	}
}

type rig struct {
	machine
	bmc    *bmc.BMC
	wire   *memory
	device *redfish.Device
	chain  *fence.Chain
}

func newRig(t *testing.T, q bmc.Quirks) *rig {
	r := &rig{}
	r.bmc = bmc.New(&r.machine, username, password)
	r.bmc.Set(q)
	r.wire = &memory{handler: r.bmc}
	r.device = newDevice(t, redfish.Config{Address: "localhost", Transport: r.wire})
	r.chain = fence.NewChain([]fence.Level{{r.device}}, fence.DefaultTimeout)
	return r
}

func (r *rig) fence(t *testing.T) {
	t.Helper()
	if _, err := r.chain.Fence(t.Context()); err != nil || r.Powered() {
		t.Fatalf("Fence = %v with power %v", err, r.Powered())
	}
}

func (r *rig) powerOn(t *testing.T) {
	t.Helper()
	if err := r.chain.PowerOn(t.Context(), 0); err != nil || !r.Powered() {
		t.Fatalf("PowerOn = %v with power %v", err, r.Powered())
	}
}

func eachVendor(t *testing.T, q bmc.Quirks, test func(*testing.T, *rig)) {
	for _, q.Vendor = range bmc.Vendors() {
		t.Run("vendor="+q.Vendor, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newRig(t, q)) })
		})
	}
}

func TestOffOnAndOffAgain(t *testing.T) {
	eachVendor(t, bmc.Quirks{}, func(t *testing.T, r *rig) {
		if power, err := r.chain.Read(t.Context(), 0); power != fence.On {
			t.Fatalf("Read = %s, %v", power, err)
		}
		r.wire.requests.Store(0)
		r.fence(t)
		if n := r.wire.requests.Load(); n != 3 {
			t.Errorf("a fence took %d requests, want a read, a command and a read", n)
		}
		r.powerOn(t)
		r.fence(t)
	})
}

func TestAlreadyOff(t *testing.T) {
	for _, status := range []int{0, http.StatusBadRequest, http.StatusConflict} {
		eachVendor(t, bmc.Quirks{RefuseOff: status}, func(t *testing.T, r *rig) {
			r.SetPower(false)
			if r.fence(t); r.wire.posts.Load() != 1 {
				t.Errorf("sent off %d times, want once", r.wire.posts.Load())
			}
		})
	}
}

func TestRefusedWhileOn(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusConflict} {
		eachVendor(t, bmc.Quirks{RefuseOff: status}, func(t *testing.T, r *rig) {
			_, err := r.chain.Fence(t.Context())
			wantError(t, err, "power reads on", "refused ForceOff with HTTP 40", "power state")
		})
	}
}

func TestSlowToShowOff(t *testing.T) {
	eachVendor(t, bmc.Quirks{OffDelay: 45 * time.Second}, func(t *testing.T, r *rig) {
		began := time.Now()
		r.fence(t)
		if took := time.Since(began); took > 46*time.Second || r.wire.posts.Load() != 1 {
			t.Errorf("took %s and %d commands", took, r.wire.posts.Load())
		}
	})
}

func TestOnRefusedJustAfterOff(t *testing.T) {
	eachVendor(t, bmc.Quirks{RefuseOnFor: 20 * time.Second, OnDelay: 10 * time.Second}, func(t *testing.T, r *rig) {
		r.fence(t)
		began := time.Now()
		r.powerOn(t)
		if took := time.Since(began); took < 30*time.Second || took > 40*time.Second {
			t.Errorf("came on after %s, want soon after 30s", took)
		}
	})
}

func TestBMCDiedWithItsHost(t *testing.T) {
	eachVendor(t, bmc.Quirks{}, func(t *testing.T, r *rig) {
		r.SetPower(false)
		r.wire.dead = true
		began := time.Now()
		_, err := r.chain.Fence(t.Context())
		if wantError(t, err, "no answer in time"); time.Since(began) > 30*time.Second {
			t.Errorf("gave up only after %s", time.Since(began))
		}
		feed := newRig(t, bmc.Quirks{})
		proof, err := fence.NewChain([]fence.Level{{r.device}, {feed.device}}, 0).Fence(t.Context())
		if err != nil || proof.Level != 1 || feed.Powered() {
			t.Fatalf("with a second level: %+v, %v", proof, err)
		}
	})
}

func TestETagWhenDemanded(t *testing.T) {
	eachVendor(t, bmc.Quirks{}, func(t *testing.T, r *rig) {
		// A BMC cannot both demand and reject it.
		vendor := strings.TrimPrefix(t.Name(), "TestETagWhenDemanded/vendor=")
		r.bmc.Set(bmc.Quirks{Vendor: vendor, RequireETag: vendor != "idrac10"})
		r.fence(t)
		r.powerOn(t)
	})
}

func TestNoSessionIsLeft(t *testing.T) {
	eachVendor(t, bmc.Quirks{SessionSlots: 8, OffDelay: time.Minute}, func(t *testing.T, r *rig) {
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := r.chain.Fence(ctx)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("a cancelled Fence = %v", err)
			}
		}
		if r.fence(t); r.bmc.OpenSessions() != 0 {
			t.Errorf("%d sessions are open", r.bmc.OpenSessions())
		}
	})
}

func TestMissingPowerStateIsNoProof(t *testing.T) {
	eachVendor(t, bmc.Quirks{HidePower: true}, func(t *testing.T, r *rig) {
		_, err := r.chain.Fence(t.Context())
		wantError(t, err, "reads unknown")
	})
}

func TestRefusalInATask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, bmc.Quirks{Vendor: "tsm", RefuseOnFor: time.Hour})
		r.fence(t)
		wantError(t, r.chain.PowerOn(t.Context(), 0), "its task failed", "ActionParameterValueConflict")
	})
}

func TestWrongPassword(t *testing.T) {
	wire := &memory{handler: bmc.New(&machine{}, username, "another")}
	d := newDevice(t, redfish.Config{Address: "localhost", Transport: wire})
	_, err := fence.NewChain([]fence.Level{{d}}, 0).Fence(t.Context())
	if wantError(t, err, "correct the username and password"); !errors.Is(err, fence.ErrLogin) || wire.requests.Load() != 1 {
		t.Fatalf("Fence = %v after %d requests, want ErrLogin after one", err, wire.requests.Load())
	}
}
