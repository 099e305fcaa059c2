package instanceha

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/sim"
)

func (s *translation) said() string { return fmt.Sprint(s.Warnings) }

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in: %s", want, text)
		}
	}
	if strings.Contains(text, "hush") {
		t.Errorf("a secret is in: %s", text)
	}
}

func TestNumbersHaveInstanceHAsDefaultsAndRanges(t *testing.T) {
	p := newPod(t)
	k := new(keys)
	inSeconds := func(d *time.Duration) func() int { return func() int { return int(d.Seconds()) } }
	plain := func(n *int) func() int { return func() int { return *n } }
	for name, want := range map[string]struct {
		get                    func() int
		byDefault, least, most int
	}{
		"POLL": {inSeconds(&k.poll), 45, 15, 600}, "DELTA": {inSeconds(&k.delta), 30, 10, 300},
		"THRESHOLD": {plain(&k.threshold), 50, 0, 100}, "WORKERS": {plain(&k.workers), 4, 1, 100},
		"DELAY": {inSeconds(&k.delay), 0, 0, 300}, "KDUMP_TIMEOUT": {inSeconds(&k.kdumpTimeout), 30, 5, 300},
		"FENCING_TIMEOUT": {inSeconds(&k.fencingTimeout), 30, 5, 120}, "HASH_INTERVAL": {inSeconds(&k.hashInterval), 60, 30, 300},
		"HEARTBEAT_TIMEOUT": {inSeconds(&k.heartbeatTimeout), 120, 30, 600}, "HEARTBEAT_CLIFF_THRESHOLD": {plain(&k.cliffThreshold), 50, 10, 100},
		"HEARTBEAT_CLIFF_MAX_CYCLES": {plain(&k.cliffCycles), 3, 1, 20}, "MAX_HOSTS_PER_CYCLE": {plain(&k.hostsPerCycle), 10, 1, 200},
		"K8S_API_CHECK_INTERVAL": {inSeconds(&k.checkInterval), 15, 5, 120}, "EVACUATION_MAX_THREADS": {plain(&k.threads), 32, 1, 512},
		"EVACUATION_RETRIES": {plain(&k.retries), 5, 1, 20}, "EVACUATION_STAGGER": {inSeconds(&k.stagger), 0, 0, 60},
		"EVACUATION_TIMEOUT": {inSeconds(&k.evacuationTimeout), 300, 60, 3600},
	} {
		for text, n := range map[string]int{
			"-1": want.least, `"99999999999999999999"`: want.most, "1e999": want.most, fmt.Sprint(want.least, ".9"): want.least,
			"soon": want.byDefault, "30s": want.byDefault, "NaN": want.byDefault, "[1]": want.byDefault, "": want.byDefault,
		} {
			p.env["HEARTBEAT_HMAC_KEY_PATH"] = p.write("key", heartbeatKey)
			p.keys(name+": "+text, "CHECK_KDUMP: on", "CHECK_HEARTBEAT: on")
			// Every value in range must also pass the native rules.
			s, _, err := load(p.source())
			must(t, err)
			if *k = s.keys; want.get() != n {
				t.Errorf("%s: %s gives %d, want %d", name, text, want.get(), n)
			}
			contains(t, s.said(), "config.yaml:2: "+name+" ")
		}
	}
}

func TestSwitches(t *testing.T) {
	p := newPod(t)
	for text, want := range map[string]bool{
		`"true"`: true, "True": true, "1": true, `" YES "`: true, "on": true, "Enabled": true,
		`"false"`: false, "0": false, "off": false, "y": false, "ture": false,
	} {
		p.keys("DISABLED: "+text, "SHARED_STORAGE: all", "WATCHDOG_TIMEOUT: 60")
		s := p.translate()
		if got := s.Config.Compute.Policy.Recover.RejoinOnly; got != want || (len(s.Warnings) > 0) != (text == "y" || text == "ture") {
			t.Errorf("%s gives %t, and %s", text, got, s.said())
		}
	}
	p.keys("DISABLED: false")
	for text, want := range map[string]bool{"True": true, "true": false, "False": false} {
		if p.env["INSTANCEHA_DISABLED"] = text; p.translate().Config.Compute.Policy.Recover.RejoinOnly != want {
			t.Errorf("INSTANCEHA_DISABLED=%s does not give %t", text, want)
		}
	}
}

func TestWhatIsPassedOverIsSaid(t *testing.T) {
	p := newPod(t)
	p.env["UDP_PORT"] = "70000"
	p.keys("POL: 20", "DELTA: 40", "delta: 50", "LOGLEVEL: loud", "SSL_CA_BUNDLE: /nonexistent", "CHECK_KDUMP: yes", "CHECK_HEARTBEAT: yes",
		`SKIP_SERVERS_WITH_NAME: ["a,b", {c: d}, 7]`, `EVACUABLE_TAG: ""`)
	s := p.translate()
	contains(t, s.said(), "POL is not a key", "also set on line 3", "so INFO is used", "SSL_CA_BUNDLE names a file that does not exist",
		"UDP_PORT is not a port", "heartbeats are not used", "not a name", "so evacuable is used", "SHARED_STORAGE is not set")
	c := s.Config.Compute
	if c.Policy.Detect.SilentFor != 50*time.Second || c.Kdump.Listen != "127.0.0.1:7410" || c.Heartbeat != nil || c.Policy.Detect.Heartbeats.Timeout != 0 ||
		c.Policy.Move.Tag != "evacuable" || !slices.Equal(c.Policy.Move.Select.SkipNames, []string{"a,b", "7"}) {
		t.Errorf("%+v", c)
	}
	p.write("config.yaml", "config:\n  POLL: 20\nDISABLED: true\n")
	contains(t, p.translate().said(), "config.yaml:3: this key is not under config")
	must(t, os.Remove(p.env[configPath]))
	must(t, os.Remove(p.env[fencingPath]))
	contains(t, p.translate().said(), "every key has its default", "no host is protected")
}

func TestFilesThatAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	for content, want := range map[string]string{
		"KEY:\n  a: b\n c: [hush\n":          "not valid YAML",
		"KEY:\n  passwd: *hush\n":            "names no anchor",
		"KEY: &a\n  <<: *a\n":                "nested more than",
		bomb:                                 "once aliases are expanded",
		strings.Repeat("#", maxFile+1):       "larger than the limit",
		"DISABLED: true\n":                   "there is no top-level",
		"KEY:\n  a: b\n\tc: d\n":             ":3: the line is indented with a tab",
		"KEY:\n  a:\u00a0b\n  c: d\n":        ":2: there is a no-break space",
		"hush\n":                             "there is no top-level",
		"KEY:\nDISABLED: true\n":             "keys follow it",
		"KEY:\n  DISABLED:hush\n":            "must hold keys and values",
		"KEY: {}\n---\nKEY: {}\n":            "a second YAML document",
		"KEY: {a: b}\nKEY: {DISABLED: on}\n": "is already on line 1",
	} {
		for name, key := range map[string]string{"config.yaml": "config", "fencing.yaml": "FencingConfig"} {
			p := newPod(t)
			p.write(name, strings.ReplaceAll(content, "KEY", key))
			_, err := translate(p.source(), "")
			contains(t, fmt.Sprint(err), name, want)
		}
	}
}

func TestFenceEntries(t *testing.T) {
	const login = "login: admin, passwd: hush, "
	ipmi := config.Device{Agent: "ipmi", Address: "127.0.0.1:623", Username: "admin", Password: "hush", Timeout: time.Minute}
	redfish := config.Device{Agent: "redfish", Address: "https://127.0.0.1:443", System: "System.Embedded.1", Username: "admin", Password: "hush", Timeout: time.Minute}
	bmh := config.Device{Agent: "bmh", Address: "https://127.0.0.1:1", Namespace: "metal", Name: "m0", Annotation: "iha", Token: "hush", Timeout: time.Minute}
	with := func(d config.Device, change func(*config.Device)) config.Device { change(&d); return d }
	at := func(d config.Device, address string) config.Device { d.Address = address; return d }
	p := newPod(t)
	for entry, want := range map[string]config.Device{
		login + `agent: ipmi, ipaddr: 127.0.0.1, ipport: "623"`:                     ipmi,
		login + `agent: fence_ipmilan, ipaddr: 127.0.0.1, ipport: 623`:              ipmi,
		login + `Agent: " My-IPMI ", IPADDR: 127.0.0.1, lanplus: true`:              ipmi,
		login + `agent: ipmi, ipaddr: "::1", ipport: 6230`:                          at(ipmi, "[::1]:6230"),
		login + `agent: ipmi, ipaddr: 127.0.0.1, timeout: 900`:                      with(ipmi, func(d *config.Device) { d.Timeout = 10 * time.Minute }),
		`login: 7, passwd: 0123, agent: ipmi, ipaddr: 127.0.0.1`:                    with(ipmi, func(d *config.Device) { d.Username, d.Password = "7", "0123" }),
		`<<: {login: admin, passwd: x}, passwd: " a ", agent: ipmi, ipaddr: "::1" `: with(ipmi, func(d *config.Device) { d.Address, d.Password = "[::1]:623", " a " }),
		login + `agent: redfish, ipaddr: 127.0.0.1`:                                 redfish,
		login + `agent: fence_redfish, ipaddr: "[::1]", ipport: 8443, tls: true`:    at(redfish, "https://[::1]:8443"),
		login + `agent: redfish, ipaddr: 127.0.0.1, ipport: 8000`:                   at(redfish, "http://127.0.0.1:8000"),
		login + `agent: redfish, ipaddr: 127.0.0.1, tls: "False", uuid: 1`:          with(redfish, func(d *config.Device) { d.Address, d.System = "http://127.0.0.1:443", "1" }),
		`agent: bmh, host: m0, namespace: metal, token: "hush\n"`:                   bmh,
		`agent: fence_metal3, host: m0, namespace: metal, token: hush`:              bmh,
		`agent: noop`: {Agent: "noop"},
	} {
		p.write("fencing.yaml", "\uFEFFFencingConfig:\r\n  c1.example.org: {"+entry+"}\r\n")
		s, err := translate(p.source(), bmh.Address)
		must(t, err)
		if got := s.Config.Fencing["c1"]; !reflect.DeepEqual(got, []config.Level{{want}}) {
			t.Errorf("%s gives %+v, and %s", entry, got, s.said())
		}
	}
}

func TestABadEntryCostsOnlyItsHost(t *testing.T) {
	const ipmi = "agent: ipmi, login: admin, "
	p := newPod(t)
	for entry, want := range map[string]string{
		"{agent: fence_noop}":       "agent must be",
		"{agent: ipmi-noop}":        "agent must be",
		"{agent: hush}":             "agent must be",
		"hush":                      "must hold keys and values",
		"":                          "agent is missing",
		"{agent: bmh, token: hush}": "namespace is missing or empty; host is missing",
		"{" + ipmi + "ipaddr: 127.0.0.2, passwd:hush}":                              "passwd is missing",
		"{" + ipmi + "ipaddr: 127.0.0.2, passwd: !hush x}":                          "passwd must be plain text",
		"{" + ipmi + `ipaddr: 127.0.0.2, passwd: "hush\n"}`:                         "on one line",
		"{" + ipmi + "ipaddr: 127.0.0.2, passwd: hush, ipport: hush}":               "ipport must be",
		"{" + ipmi + `ipaddr: "a:hush@127.0.0.2", passwd: hush}`:                    "ipaddr must be",
		"{" + ipmi + "ipaddr: 127.0.0.2, passwd: hush, ipaddr: 127.0.0.3}":          "ipaddr is on both",
		"{" + ipmi + "ipaddr: 127.0.0.2, passwd: hush-hush-hush-hush-hush}":         "longer than",
		"{agent: redfish, login: a, passwd: hush, ipaddr: 127.0.0.2, tls: perhaps}": "tls must be",
	} {
		p.write("fencing.yaml", "FencingConfig:\n  bad: "+entry+"\n  good: {agent: noop}\n")
		s, _, err := load(p.source())
		must(t, err)
		contains(t, s.said(), "bad", "is not protected", want)
		if len(s.Config.Fencing) != 1 || s.Config.Fencing["good"] == nil {
			t.Errorf("%s leaves %v", entry, s.Config.Fencing)
		}
	}
}

func TestDomainsAreKeptOnlyToTellHostsApart(t *testing.T) {
	p := newPod(t)
	p.write("fencing.yaml", "FencingConfig:\n  c1.east: {agent: noop}\n  c2.east: {agent: noop}\n  c2.west: {agent: broken}\n")
	if got := p.translate().Config.Fencing; len(got) != 2 || got["c1"] == nil || got["c2.east"] == nil {
		t.Error(got)
	}
}

func TestNamesThatDifferOnlyInCaseAreRefused(t *testing.T) {
	p := newPod(t)
	p.write("fencing.yaml", "FencingConfig:\n  c1: {agent: noop}\n  C1: {agent: noop}\n  C1: {agent: noop}\n  c2: {agent: broken}\n  c2: {agent: noop}\n")
	s := p.translate()
	contains(t, s.said(), "C1 is not protected: line 2 has the same name", "c2 also has an entry on line 5")
	if got := s.Config.Fencing; len(got) != 1 || got["c2"] == nil {
		t.Error(got)
	}
}

func TestListenAddresses(t *testing.T) {
	p := newPod(t)
	p.keys("CHECK_KDUMP: true", "CHECK_HEARTBEAT: true")
	p.env["HEARTBEAT_HMAC_KEY_PATH"], p.env["HEARTBEAT_HMAC_KEY_PREVIOUS_PATH"] = p.write("key", heartbeatKey), p.write("previous", "")
	p.env["HEARTBEAT_PORT"] = "7500"
	for bind, want := range map[string]string{
		"":               ":8080 :7410 :7500",
		"127.0.0.2":      "127.0.0.2:8080 127.0.0.2:7410 127.0.0.2:7500",
		"127.0.0.2:8081": "127.0.0.2:8081 127.0.0.2:7410 127.0.0.2:7500",
		"::1":            "[::1]:8080 [::1]:7410 [::1]:7500",
		"[::1]:81":       "[::1]:81 [::1]:7410 [::1]:7500",
	} {
		p.env["LIFEBOAT_BIND"] = bind
		s := p.translate()
		if got := s.http + " " + s.Config.Compute.Kdump.Listen + " " + s.Config.Compute.Heartbeat.Listen; got != want {
			t.Errorf("%q gives %s", bind, got)
		}
	}
	p.env["LIFEBOAT_BIND"] = "8081"
	_, err := translate(p.source(), "")
	contains(t, fmt.Sprint(err), "LIFEBOAT_BIND: is not an address")
}

func TestLogin(t *testing.T) {
	p := newPod(t)
	p.env["OS_USERNAME"], p.env["OS_REGION_NAME"] = "someone", "elsewhere"
	login := func() string {
		s, l, err := load(p.source())
		must(t, err)
		return fmt.Sprint(l, " in ", s.Config.Compute.Region, s.said())
	}
	contains(t, login(), `user "admin" on project "admin"`, "in regionOne")
	p.env["AC_ENABLED"] = "True"
	p.write("AC_ID", " the-id\n")
	p.write("AC_SECRET", "\n")
	contains(t, login(), `user "admin"`, "so the password is used")
	p.write("AC_SECRET", "hush\n")
	must(t, os.Remove(p.env[securePath]))
	contains(t, login(), `application credential "the-id" (`)
	p.env["AC_ENABLED"] = "true"
	_, _, err := load(p.source())
	contains(t, fmt.Sprintln(err), "has no password; set auth.password in clouds.yaml or secure.yaml\n")
}

func TestARecoveryByApplicationCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newTrial(t)
		r.env["AC_ENABLED"] = "True"
		r.write("AC_ID", "the-id\n")
		r.write("AC_SECRET", "hush\n")
		// The simulated Keystone knows only passwords, so the one right request is traded for one.
		r.keystone = func(req *http.Request) {
			if req.Method != http.MethodPost {
				return
			}
			// Keystone refuses a credential that comes with a scope.
			const want = `{"auth":{"identity":{"application_credential":{"id":"the-id","secret":"hush"},"methods":["application_credential"]}}}`
			if body, _ := io.ReadAll(req.Body); string(body) != want {
				t.Errorf("logged in with %s", body)
			}
			req.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(
				`{"auth":{"identity":{"password":{"user":{"name":%q,"password":%q}}},"scope":{"project":{"name":%[1]q}}}}`, sim.Username, sim.Password)))
		}
		if got := crash(r); got != "evacuate 0s" || r.logged("hush") > 0 {
			t.Errorf("%s, and the secret is in the log %d times", got, r.logged("hush"))
		}
	})
}

func TestEachRegionHasAPrivateFolder(t *testing.T) {
	p := newPod(t)
	t.Setenv("TMPDIR", p.dir)
	delete(p.env, StateVariable)
	seen := map[string]bool{}
	for _, region := range []string{"one", "../one", "__one", strings.Repeat("r", 200) + "1", strings.Repeat("r", 200) + "2"} {
		dir := stateDir(p.source(), region)
		must(t, prepareState(dir))
		if info, _ := os.Stat(dir); seen[dir] || filepath.Dir(dir) != userDir() || info.Mode().Perm() != 0o700 {
			t.Errorf("%s is in %s, with mode %s", region, dir, info.Mode())
		}
		seen[dir] = true
	}
	must(t, os.RemoveAll(userDir()))
	must(t, os.Symlink(p.dir, userDir()))
	contains(t, fmt.Sprint(prepareState(stateDir(p.source(), "one"))), "is not a folder of this user's", StateVariable)
}
