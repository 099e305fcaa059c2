package bmh

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/kube"
)

// start returns the chain of a process that has just started.
func start(t *testing.T, api kube.Config, name string) *fence.Chain {
	t.Helper()
	d, err := New(Config{Kube: api, Namespace: "lab", Name: name})
	if err != nil {
		t.Fatal(err)
	}
	return fence.NewChain([]fence.Level{{d}}, 0)
}

func (f *fake) start(t *testing.T) *fence.Chain {
	return start(t, kube.Config{Server: "127.0.0.1", Token: "t", Transport: f}, "c1")
}

func wantPower(t *testing.T, c *fence.Chain, want fence.Power, reason string) {
	t.Helper()
	power, err := c.Read(t.Context(), 0)
	if power != want || reason == "" && err != nil {
		t.Fatalf("Read = %s, %v; want %s", power, err, want)
	}
	if reason != "" {
		wantError(t, err, reason)
	}
}

func wantFenced(t *testing.T, c *fence.Chain, o object) {
	t.Helper()
	_, err := c.Fence(t.Context())
	if h := o.get(); err != nil || *h.Status.PoweredOn || h.Spec.Online || h.Metadata.Annotations["reboot.metal3.io/lifeboat"] != `{"mode":"hard"}` {
		t.Fatalf("Fence = %v with %+v", err, h)
	}
}

func wantUnproven(t *testing.T, c *fence.Chain, reason string) {
	t.Helper()
	_, err := c.Fence(t.Context())
	wantError(t, err, reason)
}

func wantPoweredOn(t *testing.T, c *fence.Chain, o object) {
	t.Helper()
	err := c.PowerOn(t.Context(), 0)
	if h := o.get(); err != nil || !*h.Status.PoweredOn || !h.Spec.Online || len(h.Metadata.Annotations) > 0 {
		t.Fatalf("PowerOn = %v with %+v", err, h)
	}
}

func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func TestFence(t *testing.T) {
	bubble(t, "a slow operator, and a restart at each step", func(t *testing.T) {
		f := newFake()
		operate(t, f, 70*time.Second)
		wantPower(t, f.start(t), fence.On, "")
		wantFenced(t, f.start(t), f)
		time.Sleep(24 * time.Hour)
		wantPower(t, f.start(t), fence.Off, "")
		wantFenced(t, f.start(t), f)
		if f.patches != 1 {
			t.Errorf("%d patches, want one", f.patches)
		}
		wantPoweredOn(t, f.start(t), f)
	})
	bubble(t, "the operator is dead, then falls to work after a restart", func(t *testing.T) {
		f := newFake()
		wantUnproven(t, f.start(t), "still reads unknown")
		wantPower(t, f.start(t), fence.Unknown, "a power-off is pending")
		reconcile(f)
		wantFenced(t, f.start(t), f)
	})
	bubble(t, "a power-on withdraws a request that was never carried out", func(t *testing.T) {
		f := newFake()
		c := f.start(t)
		wantUnproven(t, c, "still reads unknown")
		wantPoweredOn(t, c, f)
	})
	bubble(t, "a power loss", func(t *testing.T) {
		f := newFake()
		c := f.start(t)
		wantPower(t, c, fence.On, "")
		time.Sleep(time.Minute)
		f.edit(fallen)
		wantPower(t, c, fence.Off, "")
		wantFenced(t, c, f)
		time.Sleep(time.Hour)
		wantPower(t, f.start(t), fence.Off, "")
	})
	bubble(t, "the spec changes between read and patch", func(t *testing.T) {
		f := newFake()
		f.beforePatch = func() { f.edit(`{"spec":{"description":"new"}}`) }
		operate(t, f, time.Second)
		wantFenced(t, f.start(t), f)
	})
}

func TestStaleFalseProvesNothing(t *testing.T) {
	const stale = "may be stale"
	bubble(t, "false from the start, however often it is fenced", func(t *testing.T) {
		f := newFake(fallen)
		wantPower(t, f.start(t), fence.Unknown, stale)
		for range 2 {
			wantUnproven(t, f.start(t), stale)
		}
	})
	bubble(t, "a fall long ago", func(t *testing.T) {
		f := newFake()
		c := f.start(t)
		wantPower(t, c, fence.On, "")
		f.edit(fallen)
		time.Sleep(fallCounts)
		wantPower(t, c, fence.Unknown, stale)
		wantUnproven(t, c, stale)
	})
	bubble(t, "a fall across a pause", func(t *testing.T) {
		f := newFake()
		c := f.start(t)
		wantPower(t, c, fence.On, "")
		f.edit(`{"metadata":{"annotations":{"baremetalhost.metal3.io/paused":""}},"status":{"poweredOn":false}}`)
		wantPower(t, c, fence.Unknown, "paused")
		f.edit(`{"metadata":{"annotations":null}}`)
		wantUnproven(t, c, stale)
	})
	bubble(t, "the operator stops during a power-on", func(t *testing.T) {
		f := newFake()
		c := f.start(t)
		time.AfterFunc(time.Second, func() { reconcile(f) })
		wantFenced(t, c, f)
		time.AfterFunc(10*time.Second, func() { wantUnproven(t, c, stale) })
		wantError(t, c.PowerOn(t.Context(), 0), "being fenced")
		time.Sleep(time.Hour)
	})
	bubble(t, "a record left from an earlier fence", func(t *testing.T) {
		f := newFake()
		time.AfterFunc(time.Second, func() { reconcile(f) })
		wantFenced(t, f.start(t), f)
		f.edit(`{"spec":{"online":true}}`)
		f.edit(`{"spec":{"online":false}}`)
		wantUnproven(t, f.start(t), stale)
	})
	bubble(t, "a fall without the right to hold the host off", func(t *testing.T) {
		f := newFake()
		f.readOnly = true
		time.AfterFunc(time.Second, func() { f.edit(fallen) })
		wantUnproven(t, f.start(t), `the verb "patch"`)
	})
}

func TestRefusedStates(t *testing.T) {
	for reason, edit := range map[string]string{
		"io/detached":                   `{"metadata":{"annotations":{"baremetalhost.metal3.io/detached":""}}}`,
		"io/paused":                     `{"metadata":{"annotations":{"baremetalhost.metal3.io/paused":""}}}`,
		"disablePowerOff":               `{"spec":{"disablePowerOff":true}}`,
		"error: power management error": `{"status":{"operationalStatus":"error","errorType":"power management error"}}`,
		"operationalStatus":             `{"status":{"operationalStatus":null}}`,
		`state is "available"`:          `{"status":{"provisioning":{"state":"available"}}}`,
		"no status;":                    `{"status":null}`,
		"no status.poweredOn":           `{"status":{"poweredOn":null}}`,
	} {
		bubble(t, reason, func(t *testing.T) {
			f := newFake(edit)
			if wantUnproven(t, f.start(t), reason); f.patches > 0 {
				t.Error("a request was left in wait")
			}
			f = newFake(`{"status":{"provisioning":{"state":"externally provisioned"}}}`)
			time.AfterFunc(time.Second, func() { reconcile(f) })
			c := f.start(t)
			wantFenced(t, c, f)
			f.edit(edit)
			wantPower(t, c, fence.Unknown, reason)
		})
	}
}

func TestOthersHolds(t *testing.T) {
	bubble(t, "InstanceHA's is no proof, and is undone", func(t *testing.T) {
		f := newFake(theirFence, fallen)
		operate(t, f, time.Minute)
		wantUnproven(t, f.start(t), "may be stale")
		wantPoweredOn(t, f.start(t), f)
	})
	bubble(t, "anyone else's stays", func(t *testing.T) {
		f := newFake(theirFence, fallen, `{"metadata":{"annotations":{"reboot.metal3.io/admin":""}}}`)
		wantError(t, f.start(t).PowerOn(t.Context(), 0), "reboot.metal3.io/admin")
		if left := slices.Collect(maps.Keys(f.get().Metadata.Annotations)); !slices.Equal(left, []string{"reboot.metal3.io/admin"}) {
			t.Errorf("left %v", left)
		}
	})
}

func TestConfig(t *testing.T) {
	api := kube.Config{Server: "127.0.0.1", Token: "t"}
	for want, cfg := range map[string]Config{
		"server is empty":  {Namespace: "lab", Name: "c1"},
		`namespace ""`:     {Kube: api, Name: "c1"},
		"name is empty":    {Kube: api, Namespace: "lab"},
		`name "c1/status"`: {Kube: api, Namespace: "lab", Name: "c1/status"},
		`key "a/b"`:        {Kube: api, Namespace: "lab", Name: "c1", Key: "a/b"},
	} {
		_, err := New(cfg)
		wantError(t, err, want)
	}
	api.Server = "https://127.0.0.1:443/"
	d, err := New(Config{Kube: api, Namespace: " Lab", Name: "C1\r\n", Key: "iha"})
	if err != nil || d.String() != "bmh lab/c1" || d.Identity() != "bmh:c1:lab@127.0.0.1" || d.annotation != "reboot.metal3.io/iha" {
		t.Errorf("New = %+v, %v", d, err)
	}
}
