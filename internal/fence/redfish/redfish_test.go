package redfish_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/sim/bmc"
)

func TestIdentity(t *testing.T) {
	for _, tc := range []struct{ address, system, want string }{
		{"BMC.example", "", "bmc.example"},
		{" HTTPS://bmc.example:443/redfish/v1/ ", "", "bmc.example"},
		{"bmc.example:8443", "1", "bmc.example:8443/1"},
		{"http://bmc.example/redfish/v1/Systems/System.Embedded.1/", "", "bmc.example/System.Embedded.1"},
		{"bmc.example/redfish/v1/Systems/1", "1", "bmc.example/1"},
		{"bmc.example", "/redfish/v1/Systems/1", "bmc.example/1"},
		{"0::1", "", "::1"},
		{"https://[::1]:8000/", "a b", "[::1]:8000/a%20b"},
	} {
		if got := newDevice(t, redfish.Config{Address: tc.address, System: tc.system}).Identity(); got != tc.want {
			t.Errorf("%q and %q: identity %q, want %q", tc.address, tc.system, got, tc.want)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]redfish.Config{
		"address is empty":       {},
		"holds credentials":      {Address: "https://root:" + password + "@bmc"},
		"or a query":             {Address: "bmc/?password=" + password},
		"neither https nor http": {Address: "ftp://bmc"},
		"bad port":               {Address: "https://bmc:99999"},
		"unknown path":           {Address: "bmc/redfish/v1/Managers/1"},
		"remove one":             {Address: "bmc/redfish/v1/Systems/1", System: "2"},
		"is not an id":           {Address: "bmc", System: "../Managers"},
		"username is empty":      {Address: "bmc"},
		"colon":                  {Address: "bmc", Username: "a:b"},
	} {
		_, err := redfish.New(cfg)
		wantError(t, err, want)
	}
}

func TestOnlyOffIsOff(t *testing.T) {
	for _, state := range []string{`"PoweringOff"`, `"PoweringOn"`, `"Paused"`, `null`, `""`, `0`} {
		wire := &memory{handler: answer(http.StatusOK, `{"PowerState":`+state+`}`)}
		d := newDevice(t, redfish.Config{Address: "localhost", System: "1", Transport: wire})
		if power, _ := d.State(t.Context()); power != fence.Unknown {
			t.Errorf("%s reads %s", state, power)
		}
	}
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func resetAt(target string) http.HandlerFunc {
	return answer(http.StatusOK, fmt.Sprintf(`{"Actions":{"#ComputerSystem.Reset":{"target":%q}}}`, target))
}

func TestRepliesThatStopACommand(t *testing.T) {
	for name, tc := range map[string]struct {
		system  string
		handler http.Handler
		want    string
	}{
		"two systems":      {"", answer(200, `{"Members":[{"@odata.id":"/s/a"},{"@odata.id":"/s/b"}]}`), `several systems ("a, b"); set system`},
		"a second page":    {"", answer(200, `{"Members":[{"@odata.id":"/s/a"}],"Members@odata.nextLink":"/p2"}`), "several systems"},
		"no system":        {"", answer(200, `{"Members":[]}`), "lists no system"},
		"system elsewhere": {"", answer(200, `{"Members":[{"@odata.id":"//127.0.0.2/s"}]}`), "not at its address"},
		"another host":     {"1", resetAt("https://127.0.0.2/reset"), "not at its address"},
		"another port":     {"1", resetAt("https://localhost:444/reset"), "not at its address"},
		"another scheme":   {"1", resetAt("http://localhost:443/reset"), "not at its address"},
		"no action":        {"1", answer(200, `{}`), "no reset action"},
		"redirect":         {"1", http.RedirectHandler("https://127.0.0.2/", http.StatusTemporaryRedirect), "redirects are not followed"},
		"a login page":     {"1", answer(200, "<html>"), "not Redfish JSON"},
		"too large":        {"1", answer(200, strings.Repeat(" ", 2<<20)), "over 1 MiB"},
		"not found":        {"1", answer(404, ""), "Redfish is enabled"},
		"out of sessions":  {"1", answer(503, `{"error":{"@Message.ExtendedInfo":[{"MessageId":"RAC0218"}]}}`), `("RAC0218"); the BMC is busy`},
		"unruly text":      {"1", answer(500, `{"error":{"message":"a\n\u001b[2J `+password+strings.Repeat("x", 9999)+`"}}`), `"a\n\x1b[2J ***xx`},
	} {
		t.Run(name, func(t *testing.T) {
			wire := &memory{handler: tc.handler}
			err := newDevice(t, redfish.Config{Address: "localhost", System: tc.system, Transport: wire}).Off(t.Context())
			if wantError(t, err, tc.want); wire.requests.Load() != 1 || len(err.Error()) > 400 {
				t.Errorf("%d requests and an error of %d bytes", wire.requests.Load(), len(err.Error()))
			}
		})
	}
}

func TestAbsoluteTargetOnTheSameOrigin(t *testing.T) {
	wire := &memory{handler: resetAt("https://LOCALHOST:443/reset")}
	if err := newDevice(t, redfish.Config{Address: "localhost", System: "1", Transport: wire}).Off(t.Context()); err != nil || wire.posts.Load() != 1 {
		t.Fatalf("Off = %v after %d commands", err, wire.posts.Load())
	}
}

func TestFinalSlashIsKept(t *testing.T) {
	mux := http.NewServeMux() // which redirects the path without it
	mux.Handle("/redfish/v1/Systems/1/", answer(200, `{"PowerState":"On"}`))
	d := newDevice(t, redfish.Config{Address: "localhost/redfish/v1/Systems/1/", Transport: &memory{handler: mux}})
	if power, err := d.State(t.Context()); power != fence.On {
		t.Fatalf("State = %s, %v", power, err)
	}
}

func TestLinksAreRelearned(t *testing.T) {
	r := newRig(t, bmc.Quirks{Vendor: "idrac"})
	if _, err := r.device.State(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.bmc.Set(bmc.Quirks{Vendor: "openbmc"})
	wantError(t, r.device.Off(t.Context()), "404")
	r.fence(t)
}

// issue returns a certificate for 127.0.0.1 from ca, or with a nil ca an authority.
func issue(t *testing.T, ca *tls.Certificate, life time.Duration) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(life), IsCA: ca == nil, BasicConstraintsValid: true,
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, public, ca.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func TestTLS(t *testing.T) {
	ca, pool := issue(t, nil, time.Hour), x509.NewCertPool()
	pool.AddCert(ca.Leaf)
	good := []tls.Certificate{issue(t, &ca, time.Hour)}
	plain := &tls.Config{Certificates: good}
	mutual := &tls.Config{Certificates: good, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	// Under TLS 1.3 the alert races with the reset that follows it.
	mutual12 := mutual.Clone()
	mutual12.MaxVersion = tls.VersionTLS12
	for name, tc := range map[string]struct {
		server, client *tls.Config
		want           string
	}{
		"private CA":            {plain, &tls.Config{RootCAs: pool}, ""},
		"unknown CA":            {plain, nil, "set ca_file"},
		"insecure":              {plain, &tls.Config{InsecureSkipVerify: true}, ""},
		"another name":          {plain, &tls.Config{RootCAs: pool, ServerName: "other"}, "for this address"},
		"expired":               {&tls.Config{Certificates: []tls.Certificate{issue(t, &ca, -time.Minute)}}, &tls.Config{RootCAs: pool}, "expired"},
		"client certificate":    {mutual, &tls.Config{RootCAs: pool, Certificates: good}, ""},
		"no client certificate": {mutual12, &tls.Config{RootCAs: pool}, "cert_file and key_file"},
		"plain HTTP":            {nil, nil, "http://"},
	} {
		t.Run(name, func(t *testing.T) {
			m := &machine{}
			server := httptest.NewUnstartedServer(bmc.New(m, username, password))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			if server.TLS = tc.server; tc.server != nil {
				server.StartTLS()
			} else {
				server.Start()
			}
			defer server.Close()
			err := newDevice(t, redfish.Config{Address: server.Listener.Addr().String(), TLS: tc.client}).Off(t.Context())
			if tc.want != "" {
				wantError(t, err, tc.want)
			} else if err != nil || m.Powered() {
				t.Fatalf("Off = %v with power %v", err, m.Powered())
			}
		})
	}
}
