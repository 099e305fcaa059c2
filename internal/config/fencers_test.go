package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

func TestPasswordFileLosesOnlyItsLineEnding(t *testing.T) {
	const refused = ""
	for _, c := range [][2]string{
		{"abc", "abc"}, {"abc\n", "abc"}, {"\uFEFFabc\r\n", "abc"}, {" a b \t\n", " a b \t"}, {`"abc"`, `"abc"`},
		{"", refused}, {"\n", refused}, {"abc\n\n", refused}, {"a\nb", refused}, {"\xff\xfea\x00", refused},
	} {
		text, want := c[0], c[1]
		var b builder
		got := b.password("k", Device{PasswordFile: write(t, t.TempDir(), "p", text)})
		if len(b.Problems) > 0 {
			got = refused
		}
		if got != want || got == "" && len(b.Problems) == 0 {
			t.Errorf("%q gives %q, %v; want %q", text, got, b.Problems, want)
		}
	}
}

func TestSecretIsNotPrinted(t *testing.T) {
	if text := fmt.Sprintf("%+v", Device{Password: "hunter", Token: "hunter", Options: Options{"community": "hunter"}}); strings.Contains(text, "hunter") {
		t.Error(text)
	}
}

func TestDistinctHostsAndSystemsAreAccepted(t *testing.T) {
	fencers, problems := load(t, t.TempDir(), `
fence_defaults: {agent: redfish, username: u, password: p}
fencing:
  c1.east: {address: 127.0.0.1, system: a}
  c1.west: {address: 127.0.0.1, system: b}
  c2: [127.0.0.2, {agent: ipmi, address: 127.0.0.2}]
compute:`).Fencers()
	if len(fencers) != 3 || !strings.Contains(fencers["c2"].String(), "then ipmi 127.0.0.2:623") {
		t.Errorf("got %v, %v", fencers, problems)
	}
}

// The device's own password_file and ca_file must displace the defaults' password and insecure.
func TestFilesReachTheBMC(t *testing.T) {
	bmc := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "from file" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"PowerState": "On"}`)
	}))
	bmc.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	bmc.Config.ErrorLog = log.New(io.Discard, "", 0)
	bmc.StartTLS()
	defer bmc.Close()

	dir := t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(bmc.TLS.Certificates[0].PrivateKey)
	must(t, err)
	write(t, dir, "cert.pem", "\uFEFF"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bmc.Certificate().Raw})))
	write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	write(t, dir, "password", "from file\n")
	for keys, want := range map[string]fence.Power{
		"password_file: password, cert_file: cert.pem, key_file: key.pem, ca_file: cert.pem": fence.On,
		"password_file: password, cert_file: cert.pem, key_file: key.pem":                    fence.On,
		"password_file: password, cert_file: cert.pem, key_file: key.pem, insecure: false":   fence.Unknown,
		"password_file: password":                fence.Unknown,
		"cert_file: cert.pem, key_file: key.pem": fence.Unknown,
	} {
		fencers, _ := load(t, dir, fmt.Sprintf("compute:\nfence_defaults: {agent: redfish, username: u, password: other, insecure: true}\n"+
			"fencing: {c1: {address: %q, system: s, %s}}", bmc.URL, keys)).Fencers()
		if got, err := fencers["c1"].Read(t.Context(), 0); got != want {
			t.Errorf("with %s: %s, %v; want %s", keys, got, err, want)
		}
	}
}

// pdu returns an agent that reads on only for the given input, and else off.
func pdu(t *testing.T, dir, input string) string {
	path := write(t, dir, "fence_PDU", fmt.Sprintf(
		"#!/bin/sh\nif [ \"$(sort | xargs)\" = '%s' ]; then echo 'Status: ON'; else echo 'Status: OFF'; exit 2; fi\n", input))
	must(t, os.Chmod(path, 0o700))
	return path
}

func TestKeysReachAnAgent(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "password", "secret\n")
	fencers, _ := load(t, dir, fmt.Sprintf(`
fence_defaults: {agent: %s, address: 127.0.0.1, username: u, password_file: password, options: {plug: 1, snmp_version: 2c}}
fencing:
  c1: {}
  c2: {options: {Plug: 02}}
  c3: {agent: noop}
  c4: {agent: noop}
compute:`, pdu(t, dir, "action=status ip=127.0.0.1 password=secret plug=02 snmp_version=2c username=u"))).Fencers()
	for host, want := range map[string]fence.Power{"c1": fence.Off, "c2": fence.On, "c3": fence.Unknown} {
		if got, err := fencers[host].Read(t.Context(), 0); got != want || err != nil {
			t.Errorf("%s reads %s, %v; want %s", host, got, err, want)
		}
	}
}

func TestKeysReachTheCluster(t *testing.T) {
	requests := make(chan string, 100)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Header.Get("Authorization") + " " + r.URL.Path
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	dir := t.TempDir()
	write(t, dir, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	write(t, dir, "token", "pod\n")
	write(t, dir, "other", "file\n")
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	t.Setenv("LIFEBOAT_SERVICE_ACCOUNT_DIR", dir)
	const file = "compute:\nfence_defaults: {agent: bmh, namespace: metal}\nfencing: {c1: {name: node, %s}}"
	named := "ca_file: ca.crt, address: " + server.Listener.Addr().String()
	for keys, want := range map[string]string{"": "pod", "token: own": "own", "token_file: other": "file", named + ", token: own": "own"} {
		fencers, _ := load(t, dir, fmt.Sprintf(file, keys)).Fencers()
		_, err := fencers["c1"].Read(t.Context(), 0)
		if len(requests) != 1 || <-requests != "Bearer "+want+" /apis/metal3.io/v1alpha1/namespaces/metal/baremetalhosts/node" {
			t.Errorf("with %q, want one request with the token %q: %v", keys, want, err)
		}
	}
	if _, err := Load(write(t, dir, "f", fmt.Sprintf(file, named))); err == nil || !strings.Contains(err.Error(), "c1.token") {
		t.Errorf("a named server must not get the pod's token: %v", err)
	}
}

func TestUsableKeepsTheOtherHosts(t *testing.T) {
	c := load(t, t.TempDir(), "compute:")
	bmc := func(address string) []Level {
		return []Level{{{Agent: "ipmi", Address: address, Username: "u", Password: "hunter"}}}
	}
	c.Fencing = map[string][]Level{
		"a-good": bmc("127.0.0.1"), "z-good": bmc("127.0.0.2"),
		"plain":   {{{Agent: "redfish", Address: "http://127.0.0.7:8000", Username: "u"}}},
		"bad":     bmc("127.0.0.256"),
		"shared1": bmc("127.0.0.3"), "shared2": bmc("127.0.0.3:623"), "shared3": bmc("127.0.0.3"),
		"twin": bmc("127.0.0.4"), "twin.example": bmc("127.0.0.5"),
		"file":  {{{Agent: "ipmi", Address: "127.0.0.6", Username: "u", PasswordFile: t.TempDir()}}},
		"empty": nil,
	}
	usable, warnings := c.Usable()
	fencers, problems := usable.Fencers()
	if got := slices.Sorted(maps.Keys(fencers)); !slices.Equal(got, []string{"a-good", "plain", "z-good"}) || len(c.Fencing) != 11 {
		t.Errorf("kept %q, and left the original %d entries: %v", got, len(c.Fencing), problems)
	}
	want := [][2]string{
		{"bad", `(address: "127.0.0.256" is neither`}, {"empty", "(has no device"}, {"file", "(password_file: cannot read"},
		{"shared1", "device of shared2"}, {"shared2", "device of shared1"}, {"shared3", "device of shared1"},
		{"twin", "same host as twin.example"}, {"twin.example", "same host as twin"},
	}
	if !slices.EqualFunc(warnings, want, func(w reason.Reason, want [2]string) bool {
		return strings.HasPrefix(w.Text, `"`+want[0]+`" is not protected`) && strings.Contains(w.Text, want[1]) && !strings.Contains(w.Text, "hunter")
	}) {
		t.Errorf("warnings = %q", warnings)
	}
}
