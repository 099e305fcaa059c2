package cli

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/audit"
)

func TestCommandsOverTheNetwork(t *testing.T) {
	const full, readOnly = "lb_hunter2-full-000000000000000000", "lb_hunter2-read-000000000000000000"
	tokens, _ := api.ParseTokens([]byte("ann full " + full + "\nwall read-only " + readOnly))
	quiet, cloud := slog.New(slog.DiscardHandler), troubled()
	server := httptest.NewUnstartedServer(api.Front{
		Roles: api.Roles{Compute: api.ComputeRoutes(cloud), Audit: audit.New(nil, "ctl-1", quiet)},
		Gate:  api.NewGate(nil, quiet), Tokens: func() api.Tokens { return tokens }, Page: http.NotFoundHandler(),
	}.Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	t.Chdir(t.TempDir())
	for name, data := range map[string][]byte{
		"ca":    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		"token": []byte("\uFEFF" + full + "\r\n\r\n"),
		"line":  []byte("ann full " + full),
	} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	there := " --api " + server.URL + "/ --api-ca-file ca"
	for _, c := range []struct {
		token, args string
		code        int
		want        string
	}{
		{readOnly, "status" + there, exitOK, "Leader ctl-1"},
		{readOnly, "pause c1 --yes" + there, exitFailure, "this token is read-only"},
		{readOnly, "records export" + there, exitFailure, "this token is read-only"},
		{readOnly, "pause c2 --yes --api-token-file token" + there, exitOK, "c2"},
		{readOnly, "audit" + there, exitOK, `done     POST /v1/pause {"host":"c2"`},
		{readOnly, "audit" + there, exitOK, "wall (token)"},
		{full + "x", "status" + there, exitFailure, "unknown or expired"},
		{"", "records export" + there, exitUsage, "--api needs a token"},
		{"", "status --api-token-file line" + there, exitUsage, "holds more than a token"},
		{"", "status --api-token-file " + full + there, exitUsage, "name a file that holds the token"},
		{full, "status --api " + server.URL, exitFailure, "--api-ca-file"},
		{full, "records export --api " + gone.URL, exitFailure, "nothing was sent to " + gone.URL},
		{full, "status --api " + gone.URL + "/#token=" + full, exitUsage, "must hold no login"},
		{full, "check -c new.yaml" + there, exitUsage, "not the file's"},
		{full, "rehearse c1 -c new.yaml" + there, exitUsage, "not the file's"},
		{full, "status --api=", exitUsage, "is not a web address"},
		{full, "status --api-token-file token", exitUsage, "need --api URL"},
		{full, "records import token" + there, exitUsage, "asks no daemon"},
		{full, "run" + there, exitUsage, "asks no daemon"},
	} {
		t.Setenv(tokenVariable, c.token)
		var out bytes.Buffer
		code := Main(strings.Fields(c.args), strings.NewReader(""), &out, &out)
		if code != c.code || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), "hunter") {
			t.Errorf("%s: exit %d, want %d and %q:\n%s", c.args, code, c.code, c.want, &out)
		}
	}
	if calls := cloud.Calls(); len(calls) != 1 || !strings.Contains(calls[0], "ann (token)") {
		t.Errorf("calls: %q", calls)
	}
}
