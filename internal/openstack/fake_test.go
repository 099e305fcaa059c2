package openstack

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
)

var (
	_ compute.Cloud    = (*Client)(nil)
	_ compute.Migrator = (*Client)(nil)
)

const (
	password = "hunter2"
	novaPath = "/compute/v2.1/project-id"
)

// fake is a Keystone that hands out token-1, token-2 and so on, beside whatever a test serves.
type fake struct {
	*http.ServeMux
	url    string
	logins atomic.Int32
	// trouble, when set, answers logins instead.
	trouble atomic.Pointer[http.HandlerFunc]
	// maxVersion is Nova's. Empty hides the version document.
	maxVersion string

	mu   sync.Mutex
	seen []string // requests other than logins and the version document
}

func newFake() *fake {
	f := &fake{ServeMux: http.NewServeMux(), url: "http://127.0.0.1:1", maxVersion: "2.93"}
	f.HandleFunc("POST /identity/v3/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		n := f.logins.Add(1)
		if trouble := f.trouble.Load(); trouble != nil {
			(*trouble)(w, r)
			return
		}
		w.Header().Set("X-Subject-Token", fmt.Sprint("token-", n))
		w.WriteHeader(http.StatusCreated)
		// Keystone's clock is decades from ours.
		fmt.Fprintf(w, `{"token": {"user": {"id": "us"}, "issued_at": "1980-01-01T00:00:00.000000Z", "expires_at": "1980-01-01T01:00:00.000000Z", "catalog": [
			{"type": "compute", "endpoints": [
				{"interface": "internal", "region": "one", "url": "%[1]s/wrong"},
				{"interface": "public", "region": "one", "url": "%[1]s%[2]s"}]},
			{"type": "placement", "endpoints": [{"interface": "public", "region": "one", "url": "%[1]s/placement/"}]},
			{"type": "image", "endpoints": [{"interface": "public", "region": "one", "url": "%[1]s/image"}]}]}}`, f.url, novaPath)
	})
	f.HandleFunc("GET /compute/v2.1/{$}", func(w http.ResponseWriter, r *http.Request) {
		if f.maxVersion == "" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"version": {"id": "v2.1", "min_version": "2.1", "version": %q}}`, f.maxVersion)
	})
	return f
}

// onWire serves a fake on loopback, for a client with the production transport.
func onWire(t *testing.T) (*fake, *Client) {
	f := newFake()
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f, f.client(t, nil)
}

// inMemory is for synctest.
func inMemory(t *testing.T) (*fake, *Client) {
	f := newFake()
	return f, f.client(t, f)
}

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if r.Body == nil {
		r.Body = http.NoBody
	}
	recorder := httptest.NewRecorder()
	f.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (f *fake) login() Login { return PasswordLogin(f.url+"/identity", "admin", password, "admin") }

func (f *fake) client(t *testing.T, transport http.RoundTripper) *Client {
	t.Helper()
	c, err := New(f.login(), transport)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// serve handles a path, and notes each request as "METHOD URI [MICROVERSION] BODY".
func (f *fake) serve(path string, handler http.HandlerFunc) {
	f.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		line := fmt.Sprintf("%s %s [%s] %s", r.Method, strings.TrimPrefix(r.URL.RequestURI(), novaPath), r.Header.Get("OpenStack-API-Version"), body)
		f.mu.Lock()
		f.seen = append(f.seen, strings.TrimSpace(line))
		f.mu.Unlock()
		handler(w, r)
	})
}

func (f *fake) nova(path string, handler http.HandlerFunc) { f.serve(novaPath+path, handler) }

func (f *fake) requests() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *fake) breakKeystone(handler http.HandlerFunc) { f.trouble.Store(&handler) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func ok(body string) http.HandlerFunc { return answer(http.StatusOK, body) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

var meanings = []error{inventory.ErrNotFound, inventory.ErrRefused, inventory.ErrDenied, inventory.ErrNotSent}

// wantError checks an error's text, and that it has these meanings and no others.
func wantError(t *testing.T, err error, text string, want ...error) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %q", text)
	}
	if !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), password) {
		t.Errorf("got %q, want %q in it and no password", err, text)
	}
	for _, meaning := range meanings {
		if got := errors.Is(err, meaning); got != errors.Is(errors.Join(want...), meaning) {
			t.Errorf("errors.Is(%q, %q) = %t", err, meaning, got)
		}
	}
}

// equal compares by text, so that a nil slice equals an empty one.
func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("\n got %s\nwant %s", g, w)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
