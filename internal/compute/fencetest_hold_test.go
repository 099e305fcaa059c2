package compute_test

import (
	"strings"
	"testing"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/sim"
	"lifeboat/internal/sim/bmc"
)

// wantHeld reads every device as a check does.
func (b *bench) wantHeld(want string) {
	b.Helper()
	readings := map[string][]fence.Reading{}
	for host, f := range b.settings().Fencers {
		readings[host] = f.(compute.Identifier).Identify(b.ctx)
	}
	_, err := b.Pin(b.ctx, readings, b.neighbours)
	b.must(err)
	time.Sleep(time.Minute)
	status, err := b.Status(b.ctx)
	b.must(err)
	var held []string
	for _, host := range []string{"c1", "c2", "c3", "c4"} {
		for _, h := range status.Hosts {
			if h.Name == host && !h.Protected {
				held = append(held, host)
			}
		}
	}
	if got := strings.Join(held, " "); got != want {
		b.Fatalf("held: %q, want %q", got, want)
	}
}

func (b *bench) serials(serials string) {
	for i, serial := range strings.Fields(serials) {
		b.bmc("c" + string(rune('1'+i))).SetIdentity(bmc.Identity{SerialNumber: serial})
	}
}

func TestWhatHoldsAHost(t *testing.T) {
	for serials, want := range map[string]string{"A B C D": "", "A B A D": "c1 c3", "X X X X": "", "X X X D": "", "X X": ""} {
		onBench(t, serials, nil, func(b *bench) { b.serials(serials); b.wantHeld(want) })
	}
	onBench(t, "a name or a change does not", nil, func(b *bench) {
		b.serials("A B C D")
		b.wantHeld("")
		b.bmc("c1").SetIdentity(bmc.Identity{SerialNumber: "E", HostName: "c3"})
		b.wantHeld("")
		changed := b.pin("c1", 1).Changed
		b.serials("A")
		if b.wantHeld(""); changed.IsZero() || !b.pin("c1", 1).Changed.IsZero() {
			b.Fatalf("changed: %v, and once it is back: %v", changed, b.pin("c1", 1).Changed)
		}
	})
}

func TestAnotherHostsMACHoldsUntilTrusted(t *testing.T) {
	onBench(t, "", nil, func(b *bench) {
		b.bmc("c3").SetIdentity(bmc.Identity{MACs: []string{mac}})
		b.answers("c4")
		b.wantHeld("c3")
		b.kill()
		b.start()
		clear(b.macs)
		time.Sleep(time.Minute)
		b.wantHeld("c3")
		b.answers("c4")
		b.must(b.world.Hang("c3"))
		if time.Sleep(10 * time.Minute); len(b.events("power-off")) > 0 {
			b.Fatal("the device was used")
		}
		_, err := b.Power(b.ctx, "c3", compute.PowerTrust, false, "ann")
		b.must(err)
		if b.wantHeld(""); len(b.events("power-off")) != 1 {
			b.Fatalf("after trust: %v", b.world.Events())
		}
	})
}

func TestASharedDeviceHoldsUntilMendedOrProved(t *testing.T) {
	onBench(t, "", func(b *bench) { b.entries["c2"] = []string{sim.BMCURL("c1")} }, func(b *bench) {
		b.serials("A B C D")
		b.wantHeld("c1 c2")
		b.entries["c2"] = []string{sim.BMCURL("c2")}
		b.must(b.Reload(b.ctx, b.settings()))
		b.wantHeld("c1")
		b.must(b.begin("c1", 1))
		b.end(compute.Own, "proved")
		b.wantHeld("")
	})
}
