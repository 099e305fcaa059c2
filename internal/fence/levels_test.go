package fence_test

import (
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/noop"
)

func TestLevelTimeouts(t *testing.T) {
	bubble(t, "each level has its slowest device's", func(t *testing.T) {
		deaf := func(name string, timeout time.Duration) fence.Device {
			return fence.WithTimeout(&device{name: name, deaf: true}, timeout)
		}
		began := time.Now()
		_, err := fence.NewChain([]fence.Level{{deaf("a", 5*time.Second)}, {deaf("b", time.Second), deaf("c", 5*time.Minute)}, {deaf("d", 0)}}, 30*time.Second).Fence(t.Context())
		wantError(t, err, "a: accepted power-off, but power still reads on after 5s", "b: accepted power-off, but power still reads on after 5m0s", "after 30s")
		if took := time.Since(began); took != 5*time.Minute+35*time.Second {
			t.Errorf("took %s", took)
		}
	})
	bubble(t, "a device keeps its kind", func(t *testing.T) {
		if proof, err := chain(fence.Level{fence.WithTimeout(noop.New(), time.Second)}).Fence(t.Context()); err != nil || !proof.Assumed {
			t.Errorf("Fence = %+v, %v", proof, err)
		}
	})
}

func TestPowerOnRestoresLaterLevels(t *testing.T) {
	bubble(t, "a feed that a failed fence left off", func(t *testing.T) {
		bmc, a := &device{name: "bmc", fault: always(errSilent)}, &device{name: "a"}
		levels := []fence.Level{{bmc}, {a, &device{name: "b", fault: always(errSilent)}}}
		if _, err := chain(levels...).Fence(t.Context()); err == nil || !a.off.Load() {
			t.Fatalf("Fence = %v with a off = %v", err, a.off.Load())
		}
		bmc.fault = nil
		proof, err := chain(levels...).Fence(t.Context())
		if err != nil || proof.Level != 0 {
			t.Fatalf("Fence = %+v, %v", proof, err)
		}
		began := time.Now()
		if err := chain(levels...).PowerOn(t.Context(), 0); err != nil || a.off.Load() || bmc.off.Load() || time.Since(began) > time.Second {
			t.Fatalf("PowerOn = %v after %s, with a off = %v", err, time.Since(began), a.off.Load())
		}
	})
	bubble(t, "the BMC that it feeds may boot", func(t *testing.T) {
		pdu, began := switchedOff(&device{name: "pdu", fault: failing("read", 1, 1, errSilent)}), time.Now()
		bmc := switchedOff(&device{name: "bmc", fault: func(string, int) error {
			if pdu.off.Load() || time.Since(began) < time.Minute {
				return errSilent
			}
			return nil
		}})
		if err := chain(fence.Level{bmc}, fence.Level{pdu}).PowerOn(t.Context(), 0); err != nil || bmc.off.Load() {
			t.Fatalf("PowerOn = %v", err)
		}
	})
	bubble(t, "one that stays off is reported, and the host still starts", func(t *testing.T) {
		bmc, pdu := switchedOff(&device{name: "bmc"}), switchedOff(&device{name: "pdu", fault: failing("on", 1, 999, errRefused)})
		err := chain(fence.Level{bmc}, fence.Level{pdu}).PowerOn(t.Context(), 0)
		if wantError(t, err, "level 2: power reads off: pdu: refused"); bmc.off.Load() {
			t.Error("the host is still off")
		}
	})
}

func TestBlindDevice(t *testing.T) {
	bubble(t, "proves at once, and is never a witness", func(t *testing.T) {
		c, began := chain(fence.Level{noop.New()}), time.Now()
		unknown := func(when string) {
			if power, err := c.Read(t.Context(), 0); power != fence.Unknown || err != nil {
				t.Errorf("%s: Read = %s, %v", when, power, err)
			}
		}
		unknown("at first")
		if proof, err := c.Fence(t.Context()); err != nil || proof != (fence.Proof{Device: "noop", Assumed: true}) {
			t.Errorf("Fence = %+v, %v", proof, err)
		}
		unknown("after a fence")
		for _, c := range []*fence.Chain{c, chain(fence.Level{noop.New()})} { // and as after a restart
			if err := c.PowerOn(t.Context(), 0); err != nil || time.Since(began) > 0 {
				t.Errorf("PowerOn = %v after %s", err, time.Since(began))
			}
		}
		unknown("after a power-on")
	})
	bubble(t, "leaves the word to a real device beside it", func(t *testing.T) {
		pdu := &device{name: "pdu", fault: failing("on", 1, 2, errRefused)}
		c := chain(fence.Level{noop.New(), pdu})
		proof, err := c.Fence(t.Context())
		if power, _ := c.Read(t.Context(), 0); err != nil || proof.Assumed || power != fence.Off {
			t.Fatalf("Fence = %+v, %v, and it reads %s", proof, err, power)
		}
		if err := c.PowerOn(t.Context(), 0); err != nil || pdu.off.Load() {
			t.Fatalf("PowerOn = %v", err)
		}
	})
}

type latch struct{ *device }

func (latch) Latch() {}

func TestWithdraw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bmc, metal3 := &device{name: "bmc", fault: always(errSilent)}, &device{name: "bmh", fault: failing("on", 1, 1000, errRefused)}
		if err := chain(fence.Level{bmc}).Withdraw(t.Context()); err != nil || len(bmc.requests) > 0 {
			t.Errorf("a plain BMC got %v, and Withdraw = %v", bmc.requests, err)
		}
		wantError(t, chain(fence.Level{latch{metal3}}).Withdraw(t.Context()), "refused")
		metal3 = &device{name: "bmh"}
		if err := chain(fence.Level{latch{metal3}}).Withdraw(t.Context()); err != nil || metal3.count("on") != 1 {
			t.Errorf("a latch that reads on got %v, and Withdraw = %v", metal3.requests, err)
		}
	})
}
