package daemon

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/config"
)

func TestReloadRenewsTheCertificateAndNeverDropsTLS(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := free.Addr().String()
	must(t, free.Close())
	s := newSite(t)
	serving := func(files string) func() (config.Config, error) {
		s.configure(fmt.Sprintf("api: {listen: %q, %s}", address, files))
		return func() (config.Config, error) { return Load(filepath.Join(s.dir, "lifeboat.yaml")) }
	}
	files := func(c apitest.Certificate) string { return "cert_file: " + c.CertFile + ", key_file: " + c.KeyFile }
	wantAnswer := func(trust *tls.Config) {
		t.Helper()
		client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
		resp, err := client.Get("https://" + address + "/v1/status")
		must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusUnauthorized {
			t.Errorf("the socket's routes are open over TCP: %s", resp.Status)
		}
	}
	first, second := apitest.NewCertificate(t), apitest.NewCertificate(t)
	c, err := serving(files(first))()
	must(t, err)
	d, err := Start(t.Context(), Options{Config: c})
	must(t, err)
	t.Cleanup(func() { must(t, d.Wait()) })
	wantAnswer(first.Trust)

	_, err = d.Reload(t.Context(), serving(files(second)))
	must(t, err)
	wantAnswer(second.Trust)

	_, err = d.Reload(t.Context(), serving(""))
	must(t, err)
	wantAnswer(second.Trust)
	if warnings := fmt.Sprint(d.warnings()); !strings.Contains(warnings, "not yet in effect: api.cert_file") {
		t.Errorf("warnings: %s", warnings)
	}
}
