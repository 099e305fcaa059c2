package config

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

func wantRoundTrip(t *testing.T, dir string, c Config) {
	t.Helper()
	text := string(Marshal(c))
	if got, err := Load(write(t, dir, "printed.yaml", text)); err != nil || !reflect.DeepEqual(got, c) {
		t.Fatalf("%s\nloads as %+v, %v\nwant %+v", text, got, err, c)
	}
}

func TestMarshalKeepsEveryKey(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "key", testKey)
	c := load(t, dir, sample(t))
	for _, levels := range c.Fencing {
		for _, level := range levels {
			for i := range level {
				if d := &level[i]; d.Password != "" {
					d.Password, d.PasswordFile = "", write(t, dir, "password-"+string(d.Password), "p")
				} else if d.Token != "" {
					d.Token, d.TokenFile = "", write(t, dir, "token", "t")
				}
			}
		}
	}
	wantRoundTrip(t, dir, c)
}

// Whatever is folded into fence_defaults, no device may inherit what it did not have.
func TestMarshalKeepsAnyMixOfDevices(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	a, b, program := write(t, dir, "a", "a"), write(t, dir, "b: #", "b"), pdu(t, dir, "")
	c := load(t, dir, "compute:")
	for range 300 {
		c.Fencing = map[string][]Level{}
		for n := range 1 + random.IntN(6) {
			d := Device{Agent: pick("ipmi", "ipmi", "redfish", "redfish", "bmh", "noop", program), Timeout: time.Duration(random.IntN(2)) * time.Minute}
			address := pick("127.0.0.", "::1:") + strconv.Itoa(n+1)
			switch d.Agent {
			case "noop":
			case "bmh":
				d.Address, d.Namespace, d.Name, d.TokenFile, d.Annotation = "127.0.0.1", pick("a", "1"), strconv.Itoa(n), pick(a, b), pick("", "true")
			default:
				d.Address, d.Username, d.PasswordFile = address, pick("admin", "admin", "null", "*x", "0123"), pick(a, a, b, "")
				d.Insecure = d.Agent == "redfish" && random.IntN(3) > 0
			}
			host := pick("c1", "007", "null")
			if levels := c.Fencing[host]; len(levels) > 0 && random.IntN(2) == 0 {
				levels[0] = append(levels[0], d)
			} else {
				c.Fencing[host] = append(levels, Level{d})
			}
		}
		wantRoundTrip(t, dir, c)
	}
}

func TestMarshalIsTidyAndHoldsNoSecret(t *testing.T) {
	dir := t.TempDir()
	program := pdu(t, dir, "")
	got := string(Marshal(load(t, dir, `
metrics: 127.0.0.1:9750
fencing:
  c1: {agent: ipmi, address: 127.0.0.1, username: admin, password: hunter}
  c2: {agent: ipmi, address: 127.0.0.2, username: admin, password: hunter, timeout: 60s}
  c3: {agent: bmh, address: 127.0.0.3, namespace: metal, name: c3, token: hunter3}
  c4: {agent: `+program+`, address: 127.0.0.4, username: admin, password: hunter4, options: {community: hunter}}
  c5: {agent: ipmi, address: 127.0.0.5, username: admin, password: hunter}
compute: {kdump: {wait: 90s}, detect: {silent_for: 20s, unsure_for: 3600s}, recover: {rejoin: true}}`)))
	want := `fence_defaults:
  agent: ipmi
  username: admin
  password_file: password-1 # create this file, with the password in it
fencing:
  c1: 127.0.0.1
  c2: {address: 127.0.0.2, timeout: 1m}
  c3:
    agent: bmh
    address: 127.0.0.3
    namespace: metal
    name: c3
    token_file: token-2 # create this file, with the token in it
  c4:
    agent: ` + program + `
    address: 127.0.0.4
    password_file: password-3 # create this file, with the password in it
    options:
      community: ~ # fill in
  c5: 127.0.0.5
compute:
  kdump: {}
  detect:
    unsure_for: 1h
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	_, err := Load(write(t, dir, "printed.yaml", got))
	for _, gap := range []string{"password-1", "token-2", "password-3", "options.community"} {
		if err == nil || !strings.Contains(err.Error(), gap) {
			t.Errorf("Load does not ask for %s: %v", gap, err)
		}
	}
}
