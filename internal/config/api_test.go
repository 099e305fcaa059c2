package config

import (
	"fmt"
	"strings"
	"testing"

	"lifeboat/internal/api/apitest"
)

// wantVerdict loads a file, which must be valid if want is empty, and else have that in its one problem.
func wantVerdict(t *testing.T, dir, text, want string) {
	t.Helper()
	c, err := Load(write(t, dir, "lifeboat.yaml", text))
	switch {
	case want == "" && err == nil:
		wantRoundTrip(t, dir, c)
	case want == "", err == nil, !strings.Contains(err.Error(), want), strings.Contains(err.Error(), "\n"), strings.Contains(err.Error(), "hunter"):
		t.Errorf("%s\ngives %v\nwant %q", text, err, want)
	}
}

func TestTokensStayOffTheNetworkInClear(t *testing.T) {
	cert := apitest.NewCertificate(t)
	pair := fmt.Sprintf("cert_file: %s, key_file: %s", cert.CertFile, cert.KeyFile)
	for section, want := range map[string]string{
		`listen: ""`:                                   "",
		`listen: "127.0.0.1:9751"`:                     "",
		`listen: "[::1]:9751"`:                         "",
		`listen: "localhost:9751"`:                     "",
		`listen: ":9751", plain_http: true`:            "",
		`listen: ":9751", ` + pair:                     "",
		`listen: ":9751"`:                              "in clear",
		`listen: "0.0.0.0:9751"`:                       "in clear",
		`listen: "localhost.example.org:9751"`:         "in clear",
		`listen: 9751`:                                 "write HOST:PORT",
		`listen: ":9751", plain_http: true, ` + pair:   "keep one of the two",
		`listen: ":9751", cert_file: ` + cert.CertFile: "api.cert_file: needs key_file",
		`listen: ":9751", ` + pair + ".gone":           "api.key_file: cannot read",
	} {
		wantVerdict(t, t.TempDir(), "compute:\napi: {"+section+"}", want)
	}
}

func TestTheAPINeedsAWayInAndAPortOfItsOwn(t *testing.T) {
	const router = "router: {groups: [{interface: eth0, vrid: 1, actions: [{aws_vip: {device_index: 1, address: 10.0.2.100}}]}]}\n"
	for text, want := range map[string]string{
		router + `api: {listen: "127.0.0.1:9443"}`:                                  "set api.token_file",
		router + `api: {listen: "127.0.0.1:9443", token_file: tokens}`:              "",
		router + `api: {listen: "127.0.0.1:9443", token_file: gone}`:                "api.token_file: cannot read",
		"compute:\nstore: etcd://127.0.0.1:2379/x\napi: {listen: '127.0.0.1:9751'}": "the port of replicas.listen",
	} {
		dir := t.TempDir()
		write(t, dir, "tokens", "ann full lb_hunter2hunter2hunter2hunter2")
		wantVerdict(t, dir, text, want)
	}
}
