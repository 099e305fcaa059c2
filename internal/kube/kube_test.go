package kube_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/kube"
)

var configMap = kube.Ref{Version: "v1", Resource: "configmaps", Namespace: "lab", Name: "one"}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("error = %v, want one with %q and no token", err, part)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// serve saves its files as an editor on Windows would.
func serve(t *testing.T, handler http.HandlerFunc) kube.Config {
	server, dir := httptest.NewTLSServer(handler), t.TempDir()
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return kube.Config{Server: server.URL + "/", TokenFile: write(t, filepath.Join(dir, "token"), "\uFEFFs3cret\r\n"),
		CAFile: write(t, filepath.Join(dir, "ca.crt"), "\uFEFF"+strings.ReplaceAll(string(ca), "\n", "\r\n"))}
}

func client(t *testing.T, cfg kube.Config) *kube.Client {
	t.Helper()
	c, err := kube.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestInCluster(t *testing.T) {
	const dir = "/var/run/secrets/kubernetes.io/serviceaccount/"
	for env, want := range map[[3]string]kube.Config{
		{"", "443", "/sa"}:      {},
		{"127.0.0.1", "", ""}:   {Server: "https://127.0.0.1:443", TokenFile: dir + "token", CAFile: dir + "ca.crt"},
		{"::1", "6443", "/sa/"}: {Server: "https://[::1]:6443", TokenFile: "/sa/token", CAFile: "/sa/ca.crt"},
	} {
		got, ok := kube.InCluster(func(name string) string {
			return map[string]string{"KUBERNETES_SERVICE_HOST": env[0], "KUBERNETES_SERVICE_PORT": env[1], "LIFEBOAT_SERVICE_ACCOUNT_DIR": env[2]}[name]
		})
		if got != want || ok != (want.Server != "") {
			t.Errorf("%q: %+v, %v", env, got, ok)
		}
	}
}

func TestBadConfig(t *testing.T) {
	dir := t.TempDir()
	for want, cfg := range map[string]kube.Config{
		"server is empty":           {},
		"holds credentials":         {Server: "https://u:s3cret@127.0.0.1"},
		"is not a URL":              {Server: "ftp://127.0.0.1"},
		"in the clear":              {Server: "http://api.invalid"},
		"token is empty":            {Server: "127.0.0.1"},
		"not one word":              {Token: "s3cret\nmore"},
		"token_file cannot be read": {TokenFile: filepath.Join(dir, "none")},
		"is over 1 MiB":             {TokenFile: write(t, filepath.Join(dir, "big"), strings.Repeat("a", 2<<20))},
		"holds no PEM":              {CAFile: write(t, filepath.Join(dir, "ca"), "text")},
	} {
		_, err := kube.New(cfg)
		wantError(t, err, want)
	}
}

func TestTokenRotates(t *testing.T) {
	got := make(chan string, 1)
	cfg := serve(t, func(w http.ResponseWriter, r *http.Request) {
		got <- r.URL.Path + " " + r.Header.Get("Authorization")
		fmt.Fprint(w, "{}")
	})
	wantToken := func(c *kube.Client, want string) {
		t.Helper()
		if err := c.Ping(t.Context()); err != nil {
			t.Fatal(err)
		}
		if sent := <-got; sent != "/version Bearer "+want {
			t.Errorf("sent %q, want the token %s", sent, want)
		}
	}
	c := client(t, cfg)
	wantToken(c, "s3cret")
	write(t, cfg.TokenFile, "next")
	wantToken(c, "next")
	cfg.Token = "given"
	wantToken(client(t, cfg), "given")
}

func TestBadReplies(t *testing.T) {
	for want, reply := range map[string]struct {
		status int
		body   string
	}{
		`grant the account the verb "get" on configmaps`: {http.StatusForbidden, ""},
		"the token is wrong":                             {http.StatusUnauthorized, ""},
		"redirects are not followed":                     {http.StatusTemporaryRedirect, ""},
		`("a\n***")`:                                     {http.StatusInternalServerError, `{"message":"a\ns3cret"}`},
		"not the JSON expected":                          {http.StatusOK, "<html>"},
		"over 3 MiB":                                     {http.StatusOK, strings.Repeat(" ", 4<<20) + "{}"},
	} {
		_, err := kube.Get[struct{}](t.Context(), client(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/api/v1/namespaces/lab/configmaps/one" {
				t.Errorf("asked for %s", r.URL.Path)
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(reply.status)
			fmt.Fprint(w, reply.body)
		})), configMap)
		wantError(t, err, want)
	}
}

func TestAnyAnswerUnder500IsReachable(t *testing.T) {
	for status, want := range map[int]bool{200: true, 307: true, 401: true, 403: true, 429: true, 500: false, 503: false} {
		err := client(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })).Ping(t.Context())
		if (err == nil) != want {
			t.Errorf("HTTP %d: %v", status, err)
		}
	}
}

func TestNothingIsSent(t *testing.T) {
	cfg := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	ref := configMap
	ref.Name = "../secrets"
	_, err := kube.Get[struct{}](t.Context(), client(t, cfg), ref)
	wantError(t, err, "is not valid")
	cfg.CAFile = ""
	wantError(t, client(t, cfg).Ping(t.Context()), "not trusted")
}

func TestCancelledWhileSilent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := client(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
		panic(http.ErrAbortHandler) // a return would be a reply
	}))
	if err := c.Ping(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Ping = %v", err)
	}
}

func TestLongEventIsCutAtACharacter(t *testing.T) {
	c := client(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		var e struct{ Message string }
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil || e.Message != strings.Repeat("€", 341) {
			t.Errorf("message of %d bytes, %v", len(e.Message), err)
		}
		fmt.Fprint(w, "{}")
	}))
	if err := c.CreateEvent(t.Context(), kube.Event{Namespace: "lab", Message: strings.Repeat("€", 1000)}); err != nil {
		t.Error(err)
	}
}

func TestOnlyATimeoutEndsAWatchQuietly(t *testing.T) {
	watch := func(code int) error {
		c := client(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"type":"ERROR","object":{"kind":"Status","code":%d}}`, code)
		}))
		return kube.Watch(t.Context(), c, configMap, func(*struct{}) bool {
			t.Error("an error was taken for the object")
			return true
		})
	}
	if err := watch(http.StatusGatewayTimeout); err != nil {
		t.Error(err)
	}
	wantError(t, watch(http.StatusGone), "broke off the watch of configmaps/one in namespace lab (code 410)")
}
