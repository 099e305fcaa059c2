package config

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/dropin/instanceha/dialect"
	"lifeboat/internal/probe"
)

var update = flag.Bool("update", false, "rewrite the expected problems")

const testKey = "000102030405060708090a0b0c0d0e0f\n"

func TestMain(m *testing.M) {
	os.Setenv("XDG_STATE_HOME", "/state") // the defaults must not depend on the tester's home
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, dir, text string) Config {
	t.Helper()
	c, err := Load(write(t, dir, "lifeboat.yaml", text))
	must(t, err)
	return c
}

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/full.yaml")
	must(t, err)
	return string(data)
}

func TestEveryKeyHoweverTyped(t *testing.T) {
	dir, ip := t.TempDir(), netip.MustParseAddr
	ipmi := func(address string) Device {
		return Device{Agent: "ipmi", Address: address, Username: "admin", Password: "0123", Cipher: 17}
	}
	redfish := func(address, system string) Device {
		return Device{Agent: "redfish", Address: address, System: system, Username: "admin", Password: "no", Insecure: true, Timeout: 3 * time.Minute}
	}
	write(t, dir, "key", testKey)
	feed := ipmi("127.0.0.15:624")
	feed.Password, feed.Privilege = "1e3", "operator"
	want := Config{
		Store: "file://" + dir + "/state", Replicas: defaultReplicas(), Check: defaultCheck(), Socket: "/run/lb.sock", Log: Log{Level: slog.LevelDebug, JSON: true},
		Fencing: map[string][]Level{
			"c1": {{ipmi("127.0.0.11")}},
			"c2": {{redfish("127.0.0.12", "")}},
			"c3": {{redfish("127.0.0.13", "1")}, {ipmi("127.0.0.14"), feed}},
			"c4": {{{Agent: "bmh", Namespace: "metal", Name: "c4", Annotation: "ha", Address: "https://127.0.0.16:6443", Token: "abc.def"}}, {{Agent: "noop"}}},
		},
		Compute: &Compute{
			Cloud: "overcloud", Region: "two",
			Kdump:     &Kdump{Listen: "127.0.0.1:7510", Addresses: map[string][]netip.Addr{"c1": {ip("127.0.2.1")}}},
			Heartbeat: &Heartbeat{Listen: "[::1]:7511", KeyFile: dir + "/key", PreviousKeyFile: dir + "/previous"},
			Probe:     Probe{Method: probe.TCP, Port: 2222, Addresses: map[string][]netip.Addr{"c1": {ip("127.0.1.1"), ip("::1")}, "c2": {ip("127.0.1.2")}}},
			Policy: compute.Policy{
				Detect: detect.Policy{SilentFor: 3 * time.Second, UnsureFor: 90 * time.Minute, FenceReachableAfter: 10 * time.Minute, MaxDown: detect.Limit{N: 2},
					Heartbeats: detect.Heartbeats{Timeout: 50 * time.Second, CliffPercent: 30, CliffFor: 4 * time.Minute},
					Vital:      detect.Vital{Networks: []netip.Prefix{netip.MustParsePrefix("127.0.1.0/24"), netip.MustParsePrefix("fd00:2::/64")}, LostFor: 90 * time.Second}},
				Recover: recovery.Policy{WaitForReturn: 45 * time.Second, SteadyFor: time.Minute, KdumpWait: 70 * time.Second, Delay: 7 * time.Second,
					MaxFences: 6, FenceWindow: time.Hour, Spares: recovery.SparesByZone, SpareTarget: true, ForceEnable: true, RejoinOnly: true},
				Move: move.Policy{SharedStorage: []string{"ceph", "nfs"}, Tag: "ha", Parallel: 8, Attempts: 2, Timeout: 10 * time.Minute, LateRequests: 2 * time.Minute,
					MoveStopped: true, Stagger: 500 * time.Millisecond, PerHost: 4, Ordered: true,
					InPlace: true, Domains: move.Domains{From: move.DomainAggregates, Strict: true, VolumesStay: true},
					Select: move.Selection{Aggregates: true, Flavors: true, Images: true, Metadata: true, AllUntilTagged: true,
						Names: []string{"db-[0-9]", "*"}, SkipNames: []string{"test-*"}}},
				Dialect: dialect.InstanceHA(), RestartCrashed: true,
			},
		},
	}
	clean := sample(t)
	for name, text := range map[string]string{
		"clean":      clean,
		"windows":    "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"markers":    "# note\n---\n" + strings.ReplaceAll(clean, "\n", "  \n\n") + "---\n",
		"case":       strings.NewReplacer("agent: ipmi", "Agent: IPMI", "compute:", "COMPUTE:", "3s", "3S", "false", "No", "file:", "FILE:").Replace(clean),
		"quoted":     strings.NewReplacer("2222", `"2222"`, "17", "'17'", "true", `"true"`, "0123", `"0123"`).Replace(clean),
		"spaced out": strings.NewReplacer("1h30m", "1h 30m", "45s", "45 s").Replace(clean),
	} {
		if got := load(t, dir, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v %+v\nwant %+v %+v", name, got, got.Compute, want, want.Compute)
		}
	}
}

func TestDefaults(t *testing.T) {
	want := Default()
	want.Compute = DefaultCompute()
	for _, text := range []string{
		"compute:",
		"compute: {}\nfencing:\nfence_defaults:\nlog:",
		"compute: {shared_storage: [], detect: {fence_reachable_after: never, max_down: 50 %}, recover: {wait_for_return: 0}}",
	} {
		got := load(t, t.TempDir(), text)
		if len(got.Fencing) == 0 {
			got.Fencing = nil
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v %+v", text, got, got.Compute)
		}
	}
}

func TestEachSwitchSetsOnlyItsField(t *testing.T) {
	for text, set := range map[string]func(*compute.Policy){
		"select: {aggregates: true}":       func(p *compute.Policy) { p.Move.Select.Aggregates = true },
		"select: {flavors: true}":          func(p *compute.Policy) { p.Move.Select.Flavors = true },
		"select: {images: true}":           func(p *compute.Policy) { p.Move.Select.Images = true },
		"select: {metadata: true}":         func(p *compute.Policy) { p.Move.Select.Metadata = true },
		"select: {all_until_tagged: true}": func(p *compute.Policy) { p.Move.Select.AllUntilTagged = true },
		"recover: {stopped: move}":         func(p *compute.Policy) { p.Move.MoveStopped = true },
		"recover: {ordered: true}":         func(p *compute.Policy) { p.Move.Ordered = true },
		"recover: {force_enable: true}":    func(p *compute.Policy) { p.Recover.ForceEnable = true },
		"recover: {rejoin_only: true}":     func(p *compute.Policy) { p.Recover.RejoinOnly = true },
		"recover: {rejoin: false}":         func(p *compute.Policy) { p.Recover.Rejoin = false },
		"recover: {spare_target: true}":    func(p *compute.Policy) { p.Recover.SpareTarget = true },
		"recover: {spares: aggregate}":     func(p *compute.Policy) { p.Recover.Spares = recovery.SparesByAggregate },
		"detect: {max_down: 0%}":           func(p *compute.Policy) { p.Detect.MaxDown.N = 0 },
		"detect: {unsure_for: 20s}":        func(p *compute.Policy) { p.Detect.UnsureFor = p.Detect.SilentFor },
		"kdump: {}":                        func(p *compute.Policy) { p.Recover.KdumpWait = 90 * time.Second },
		"heartbeat: {key_file: /KEY}":      func(p *compute.Policy) { p.Detect.Heartbeats.Timeout = 2 * time.Minute },
	} {
		dir, want := t.TempDir(), compute.DefaultPolicy()
		set(&want)
		c := load(t, dir, "compute:\n  "+strings.Replace(text, "/KEY", write(t, dir, "key", testKey), 1))
		if !reflect.DeepEqual(c.Compute.Policy, want) {
			t.Errorf("%s gives %+v", text, c.Compute.Policy)
		}
		if k, h := c.Compute.Kdump, c.Compute.Heartbeat; k != nil && k.Listen != ":7410" || h != nil && h.Listen != ":7411" {
			t.Errorf("%s listens on %+v %+v", text, k, h)
		}
		wantRoundTrip(t, dir, c)
	}
}

func TestOnlyTheFileIsHeldToWhatTheDaemonMakesSafe(t *testing.T) {
	c := load(t, t.TempDir(), "compute:")
	d := &c.Compute.Policy.Detect
	d.SilentFor, d.UnsureFor, d.Heartbeats.Timeout = 10*time.Second, 10*time.Second, time.Minute
	c.Compute.Heartbeat = &Heartbeat{Listen: ":7411"}
	must(t, c.Validate().Err())
	_, err := Load(write(t, t.TempDir(), "f", string(Marshal(c))))
	if ps, _ := errors.AsType[Problems](err); len(ps) != 2 {
		t.Errorf("want silent_for and key_file refused, got:\n%v", err)
	}
}

func TestDefaultPaths(t *testing.T) {
	for _, c := range []struct {
		uid                                 int
		home, state, runtime, store, socket string
	}{
		{7, "/h", "", "/run/lifeboat", "file:///var/lib/lifeboat", "/run/lifeboat/lifeboat.sock"},
		{0, "/root", "/s", "", "file:///var/lib/lifeboat", "/run/lifeboat/lifeboat.sock"},
		{7, "/h", "", "/run/other", "file:///h/.local/state/lifeboat", "/h/.local/state/lifeboat/lifeboat.sock"},
		{7, "/h", "/s", "", "file:///s/lifeboat", "/s/lifeboat/lifeboat.sock"},
		{7, "", "", "", "", ""},
	} {
		env := map[string]string{"HOME": c.home, "XDG_STATE_HOME": c.state, "RUNTIME_DIRECTORY": c.runtime}
		if store, socket := defaultPaths(c.uid, func(k string) string { return env[k] }); store != c.store || socket != c.socket {
			t.Errorf("%+v: got %s and %s", c, store, socket)
		}
	}
}

func TestProblems(t *testing.T) {
	const path = "testdata/problems.txtar"
	archive, err := txtar.ParseFile(path)
	must(t, err)
	dir := t.TempDir()
	for i := 0; i < len(archive.Files); i += 2 {
		in, want := archive.Files[i], &archive.Files[i+1]
		_, err := Load(write(t, dir, in.Name, string(in.Data)))
		if _, ok := errors.AsType[Problems](err); !ok {
			t.Fatalf("%s: error = %v, want Problems", in.Name, err)
		}
		got := strings.ReplaceAll(err.Error(), dir+"/", "") + "\n"
		if strings.Contains(got, "hunter") {
			t.Errorf("%s gives away a secret:\n%s", in.Name, got)
		}
		if *update {
			want.Data = []byte(got)
		} else if got != string(want.Data) {
			t.Errorf("%s:\n%s\nwant:\n%s", in.Name, got, want.Data)
		}
	}
	if *update {
		must(t, os.WriteFile(path, txtar.Format(archive), 0o644))
	}
}

func TestUnusableFile(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		filepath.Join(dir, "absent"): "no such file",
		dir:                          "not a regular file",
		write(t, dir, "large", strings.Repeat("#", maxFileSize+1)):                   "limit of 4 MiB",
		write(t, dir, "deep", "a: "+strings.Repeat("[", 40)+strings.Repeat("]", 40)): "more than 32 deep",
		write(t, dir, "latin1", "compute: {tag: caf\xe9}"):                           "save the file as UTF-8",
	} {
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", path, err, want)
		}
	}
}

func TestClosedWorkingDirectoryIsNamed(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("no folder is closed to root")
	}
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.Chmod(dir, 0); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(Find()); err == nil || !strings.Contains(err.Error(), "working directory") {
		t.Errorf("got %v, want the working directory named", err)
	}
}

func TestLargeCloudFitsTheLimits(t *testing.T) {
	var text strings.Builder
	text.WriteString("compute:\nfencing:\n  c: &bmc {agent: ipmi, address: 127.1.0.0, username: admin, password: x}\n")
	for i := range 5000 {
		fmt.Fprintf(&text, "  compute-%d.example.org:\n    <<: *bmc\n    address: 127.0.%d.%d\n", i, i/256, i%256)
	}
	if got := len(load(t, t.TempDir(), text.String()).Fencing); got != 5001 {
		t.Errorf("%d hosts", got)
	}
}

func TestSocketIgnoresTheRestOfTheFile(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"socket: /a.sock\nbogus: 1\nfencing: {c1: {password_file: missing}}": "/a.sock",
		"compute: [\r\nsocket: '/a.sock' # here\r\n\tx":                      "/a.sock",
		"{compute: 3, Socket: /a.sock}":                                      "/a.sock",
		"socket: ../../../../../../../../a.sock":                             "/a.sock",
		"compute: [\n# socket: /a.sock":                                      Default().Socket,
		"":                                                                   Default().Socket,
		"socket: [a]":                                                        "",
		"socket: /a\nsocket: /b":                                             "",
		"socket:/a.sock":                                                     "",
		"{socket: /a.sock, compute: [}":                                      "",
	} {
		if got, err := Socket(write(t, dir, "f", text)); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
	if got, err := Socket(""); got != Default().Socket || err != nil {
		t.Errorf("no file gives %q, %v", got, err)
	}
}

// FuzzParse stops short of Validate, which would open the files that an input names.
func FuzzParse(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/problems.txtar")
	must(f, err)
	f.Add([]byte(sample(f)))
	for i := 0; i < len(archive.Files); i += 2 {
		f.Add(archive.Files[i].Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d := newDecoder("f", "/")
		if root := d.document(data); root != nil {
			d.config(*root)
		} else if len(d.problems) == 0 {
			t.Error("refused without a problem")
		}
		for _, p := range d.problems {
			if p.Cause == "" || p.Remedy == "" || p.Line < 1 || strings.ContainsAny(p.String(), "\n\x1b") {
				t.Errorf("malformed problem %#v", p)
			}
		}
	})
}
