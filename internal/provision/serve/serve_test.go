package serve

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// tree is a shared folder as Ironic fills it, reached through a link as a mount often is.
func tree(t *testing.T) http.Handler {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shared := filepath.Join(t.TempDir(), "shared")
	must(os.Symlink(t.TempDir(), shared))
	handler := Handler(shared, slog.New(slog.DiscardHandler))
	if got := get(handler, http.MethodGet, "/boot.ipxe", nil).Code; got != http.StatusNotFound {
		t.Fatalf("with no tree yet: %d", got)
	}
	for name, content := range map[string]string{
		"html/boot.ipxe": "#!ipxe", "html/tmp/node/disk": "0123456789", "html/node/config": "config", "html/esp.efi": "MZ",
		"html/.htpasswd": "secret", "html/.hidden/kernel": "kernel", "html-private/key": "secret", "log/ironic.log": "secret",
	} {
		must(os.MkdirAll(filepath.Dir(filepath.Join(shared, name)), 0o755))
		must(os.WriteFile(filepath.Join(shared, name), []byte(content), 0o644))
	}
	for name, target := range map[string]string{
		"agent_image": shared + "/html/tmp/node/disk", "relative": "node/config", "folder": "node", "kernel": ".hidden/kernel",
		"round": "../html/boot.ipxe", "log": "../log/ironic.log", "up": "..", "sibling": shared + "/html-private/key", "dangling": "absent",
	} {
		must(os.Symlink(target, filepath.Join(shared, "html", name)))
	}
	must(syscall.Mkfifo(filepath.Join(shared, "html/pipe"), 0o644))
	return handler
}

func get(h http.Handler, method, path string, header http.Header) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
	r.Header = header
	h.ServeHTTP(w, r)
	return w
}

func TestOnlyTheTreeIsServed(t *testing.T) {
	h := tree(t)
	for path, want := range map[string]string{
		"/boot.ipxe": "#!ipxe", "//boot.ipxe?mac=1": "#!ipxe", "/round": "#!ipxe", "/agent_image": "0123456789",
		"/relative": "config", "/folder/config": "config", "/kernel": "kernel",
	} {
		if w := get(h, http.MethodGet, path, nil); w.Code != http.StatusOK || w.Body.String() != want {
			t.Errorf("%s: %d %q, want %q", path, w.Code, w.Body, want)
		}
	}
	for status, paths := range map[int][]string{
		http.StatusForbidden: {"/log", "/up/log/ironic.log", "/sibling"},
		http.StatusNotFound: {
			"/", "/node/", "/pipe", "/dangling", "/.htpasswd", "/boot.ipxe/x", "/a%00b", "/" + strings.Repeat("n", 300),
			"/../html-private/key", "/%2e%2e/html-private/key", "/..%2fhtml-private%2fkey",
		},
	} {
		for _, path := range paths {
			if w := get(h, http.MethodGet, path, nil); w.Code != status || w.Body.String() != http.StatusText(status)+"\n" {
				t.Errorf("%s: %d %q, want %d", path, w.Code, w.Body, status)
			}
		}
	}
	if got := get(h, http.MethodPut, "/boot.ipxe", nil).Code; got != http.StatusMethodNotAllowed {
		t.Errorf("PUT: %d", got)
	}
}

func TestRangesAndConditions(t *testing.T) {
	h := tree(t)
	head := get(h, http.MethodHead, "/agent_image", nil)
	if head.Body.Len() != 0 || head.Header().Get("Content-Length") != "10" {
		t.Errorf("HEAD: %v %q", head.Header(), head.Body)
	}
	etag := head.Header().Get("ETag")
	for _, c := range []struct {
		header http.Header
		status int
		body   string
	}{
		{http.Header{"Range": {"bytes=2-4"}}, http.StatusPartialContent, "234"},
		{http.Header{"Range": {"bytes=7-"}, "If-Range": {etag}}, http.StatusPartialContent, "789"},
		{http.Header{"Range": {"bytes=7-"}, "If-Range": {`"old"`}}, http.StatusOK, "0123456789"},
		{http.Header{"If-None-Match": {etag}}, http.StatusNotModified, ""},
	} {
		if w := get(h, http.MethodGet, "/agent_image", c.header); w.Code != c.status || w.Body.String() != c.body {
			t.Errorf("%v: %d %q, want %d %q", c.header, w.Code, w.Body, c.status, c.body)
		}
	}
	if got := get(h, http.MethodGet, "/esp.efi", nil).Header().Get("Content-Type"); got != "application/efi" {
		t.Errorf("an EFI program is served as %s", got)
	}
}
