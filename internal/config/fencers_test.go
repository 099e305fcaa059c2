package config

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"lifeboat/internal/fence"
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
	if text := fmt.Sprintf("%+v", Device{Password: "hunter"}); strings.Contains(text, "hunter") {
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
