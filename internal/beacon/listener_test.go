package beacon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/when"
)

var (
	_  compute.Listener = (*Listener)(nil)
	ip                  = netip.MustParseAddr
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dns answers after a delay.
type dns struct {
	names map[string][]string
	addrs map[string]string
	delay time.Duration
	asked atomic.Int64
}

func (d *dns) LookupAddr(ctx context.Context, addr string) ([]string, error) {
	d.asked.Add(1)
	if !when.Sleep(ctx, d.delay) || d.names[addr] == nil {
		return nil, errors.New("no answer")
	}
	return d.names[addr], nil
}

func (d *dns) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	addr, err := netip.ParseAddr(d.addrs[host])
	return []netip.Addr{addr}, err
}

// rig is a listener with no sockets, on a fake clock.
type rig struct {
	*Listener
	t     *testing.T
	files KeyFiles
	dns   *dns
	log   strings.Builder
	began time.Time
}

func keyFiles(t *testing.T) KeyFiles {
	dir := t.TempDir()
	files := KeyFiles{filepath.Join(dir, "key"), filepath.Join(dir, "previous")}
	must(t, os.WriteFile(files.Current, []byte(hexA), 0o600))
	return files
}

func withRig(t *testing.T, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, files: keyFiles(t), dns: &dns{}, began: time.Now()}
		r.Listener = start(Config{Kdump: "on", Heartbeat: "on", Keys: r.files, Resolver: r.dns, Log: slog.New(slog.NewTextHandler(&r.log, nil))})
		defer r.Close()
		r.Expect(map[string][]netip.Addr{
			"c1.site": {ip("127.0.0.1"), ip("127.0.1.1"), ip("127.0.0.1"), ip("127.9.9.9"), ip("fe80::1")},
			"c2.site": {ip("::ffff:127.0.0.2"), ip("127.9.9.9")},
			"c3.east": nil, "c3.west": nil,
		})
		test(t, r)
	})
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) crash(source string) { r.kdump(crash, ip(source), time.Now()) }

func (r *rig) beat(k key, host string) { r.heartbeat(signed(k, time.Now().Unix(), host), time.Now()) }

func (r *rig) wantTaken(want ...string) {
	r.t.Helper()
	var got []string
	for _, p := range r.Take() {
		got = append(got, fmt.Sprintf("%s %s %s", p.At.Sub(r.began), p.Host, map[bool]Kind{true: Kdump, false: Heartbeat}[p.Kdump]))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("took %q, want %q", got, want)
	}
}

func (r *rig) wantCounts(kind Kind, want map[Result]uint64) {
	r.t.Helper()
	got := map[Result]uint64{}
	for c, n := range r.Counts() {
		if c.Kind == kind && n > 0 {
			got[c.Result] = n
		}
	}
	if !maps.Equal(got, want) {
		r.t.Errorf("counted %v, want %v", got, want)
	}
}

func TestKdumpSourceNamesTheHost(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.dns.names, r.dns.addrs = map[string][]string{"127.9.9.9": {"c1.site."}}, map[string]string{"c1.site.": "127.9.9.9"}
		r.crash("127.0.0.1")
		r.crash("fe80::1%eth1")
		r.crash("127.0.0.2")
		sleep(time.Second)
		r.crash("::ffff:127.0.1.1")
		sleep(time.Second)
		r.crash("127.9.9.9") // shared, whatever DNS says
		r.kdump([]byte("not a crash"), ip("127.0.0.2"), time.Now())
		r.kdump(nil, ip("127.0.0.77"), time.Now())
		sleep(time.Second)
		r.wantTaken("0s c2.site kdump", "1s c1.site kdump")
		r.wantTaken()
		if n := r.dns.asked.Load(); n != 0 {
			t.Errorf("DNS was asked %d times", n)
		}
		r.Expect(nil)
		r.crash("127.0.0.1")
		sleep(time.Second)
		r.wantTaken()
		r.wantCounts(Kdump, map[Result]uint64{Accepted: 4, Malformed: 2, UnknownSource: 2})
	})
}

func TestDNSMustAgreeBothWays(t *testing.T) {
	const source = "127.0.5.1"
	for name, c := range map[string]struct {
		names   []string
		forward string
		want    []string
	}{
		"full name":         {[]string{"C3.West."}, source, []string{"0s c3.west kdump"}},
		"another domain":    {[]string{"web.site.", "c1.storage.site."}, "::ffff:" + source, []string{"0s c1.site kdump"}},
		"leads elsewhere":   {[]string{"c1.site."}, "127.0.0.1", nil},
		"leads nowhere":     {[]string{"c1.site."}, "", nil},
		"not a host":        {[]string{"web.site."}, source, nil},
		"shared short name": {[]string{"c3.storage."}, source, nil},
		"two hosts":         {[]string{"c1.site.", "c2.site."}, source, nil},
		"no name":           {nil, source, nil},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(_ *testing.T, r *rig) {
				r.dns.delay, r.dns.names, r.dns.addrs = 3*time.Second, map[string][]string{source: c.names}, map[string]string{}
				for _, name := range c.names {
					r.dns.addrs[name] = c.forward
				}
				r.crash(source)
				sleep(4 * time.Second)
				r.wantTaken(c.want...)
			})
		})
	}
}

func TestDNSAnswersAreKeptForAWhile(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const source = "127.0.5.1"
		crashAfter := func(wait time.Duration, wantAsked int64) {
			t.Helper()
			sleep(wait)
			r.crash(source)
			r.crash(source)
			sleep(time.Second)
			if got := r.dns.asked.Load(); got != wantAsked {
				t.Errorf("at %s DNS had been asked %d times, want %d", time.Since(r.began), got, wantAsked)
			}
		}
		crashAfter(0, 1)
		crashAfter(0, 1)
		r.dns.names, r.dns.addrs = map[string][]string{source: {"c1."}}, map[string]string{"c1.": source}
		crashAfter(8*time.Second, 2)
		crashAfter(time.Minute, 2)
		crashAfter(keepFound, 3)
		r.wantCounts(Kdump, map[Result]uint64{Accepted: 6, UnknownSource: 4})
	})
}

func TestSlowDNSDoesNotTurnTimeBack(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.dns.delay, r.dns.names, r.dns.addrs = 3*time.Second, map[string][]string{"127.0.5.1": {"c1."}}, map[string]string{"c1.": "127.0.5.1"}
		r.crash("127.0.5.1")
		sleep(time.Second)
		r.crash("127.0.0.1")
		r.wantTaken("1s c1.site kdump")
		sleep(time.Minute)
		r.wantTaken()
	})
}

func TestFloodOfSourcesIsBoundedAndSilent(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const seconds, each = 60, 2000
		for second := range seconds {
			for i := range each {
				r.kdump(crash, netip.AddrFrom4([4]byte{127, byte(100 + second), byte(i >> 8), byte(i)}), time.Now())
			}
			r.crash("127.0.0.2")
			r.wantTaken(fmt.Sprintf("%s c2.site kdump", time.Since(r.began)))
			sleep(time.Second)
			r.mu.Lock()
			n := len(r.asking) + len(r.resolved)
			r.mu.Unlock()
			if n > 500 {
				t.Fatalf("%d sources are remembered", n)
			}
		}
		if n := r.dns.asked.Load(); n > 16*(seconds+1) {
			t.Errorf("DNS was asked %d times in %d s", n, seconds)
		}
		sleep(time.Minute)
		c := r.Counts()
		if flood := c[Counter{Kdump, Flood}]; flood == 0 || flood+c[Counter{Kdump, UnknownSource}] != seconds*each || r.log.Len() > 0 {
			t.Errorf("counted %v, and logged %q", c, r.log.String())
		}
	})
}

func TestReplayNeverCounts(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		ahead := signed(keyA, time.Now().Unix()+60, "c1")
		r.heartbeat(ahead, time.Now())
		r.beat(keyA, "C1")
		r.beat(keyA, "c2")
		r.wantTaken("0s c1 heartbeat", "0s c2 heartbeat")
		for range 400 {
			sleep(time.Second)
			r.heartbeat(ahead, time.Now())
		}
		r.wantTaken()
		r.wantCounts(Heartbeat, map[Result]uint64{Accepted: 2, Replayed: 181, Stale: 220})
	})
}

func TestFloodOfSignedNamesLeavesRoomForHosts(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range maxSenders + 100 {
			r.beat(keyA, fmt.Sprint("c1.junk", i))
		}
		r.Take()
		for _, host := range []string{"c1", "c2.site", "new"} {
			r.beat(keyA, host)
		}
		r.wantTaken("0s c1 heartbeat", "0s c2.site heartbeat")
		r.wantCounts(Heartbeat, map[Result]uint64{Accepted: maxSenders + 2, Flood: 101})
		sleep(5 * time.Minute)
		r.beat(keyA, "new")
		r.wantTaken("5m0s new heartbeat")
	})
}

func TestKeysRotateWithoutARestart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const absent = "-"
		for _, step := range []struct{ current, previous, verify, warning string }{
			{hexA, absent, "A", ""},
			{"\uFEFF " + strings.ToUpper(hexB[:8]+" "+hexB[8:]) + "\r\n\r\n", hexA + "\n", "AB", ""},
			{"hunter" + hexC, hexA, "AB", "key is not pairs of hex"},
			{absent, absent, "AB", "no such file"},
			{"\n", "", "AB", "holds no key"},
			{hexC, "c0c0", "ABC", "previous holds 2 bytes"},
			{strings.Repeat(hexC, 100), "", "AB", "at most 4096 bytes"},
			{hexC, hexB, "BC", ""},
			{hexC, "\n", "C", ""},
		} {
			for path, text := range map[string]string{r.files.Current: step.current, r.files.Previous: step.previous} {
				if os.Remove(path); text != absent {
					must(t, os.WriteFile(path, []byte(text), 0o600))
				}
			}
			sleep(30 * time.Second)
			r.beat(keyA, "A")
			r.beat(keyB, "B")
			r.beat(keyC, "C")
			verify := ""
			for _, p := range r.Take() {
				verify += strings.ToUpper(p.Host)
			}
			if w := r.Warning(); verify != step.verify || w.IsZero() != (step.warning == "") || !strings.Contains(w.Text, step.warning) {
				t.Errorf("%.70q: keys %s verify, with the warning %q", step, verify, w)
			}
		}
		if log := r.log.String(); strings.Count(log, "\n") != 6 || strings.Contains(log, "hunter") || strings.Contains(log, "c0c0") {
			t.Errorf("want one line for each change, and no key:\n%s", log)
		}
	})
}

func TestNoKeyDropsEveryHeartbeat(t *testing.T) {
	l := start(Config{Heartbeat: "on"})
	defer l.Close()
	l.heartbeat(signed(nil, time.Now().Unix(), "c1"), time.Now())
	if got := l.Take(); len(got) > 0 || l.Warning().Text != "no key file is named, so every heartbeat is dropped" {
		t.Errorf("took %v, with the warning %q", got, l.Warning())
	}
}
