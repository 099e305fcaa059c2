// Package imagestest makes agent archives, and a server on loopback that offers them well or badly.
package imagestest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Entry is a member of an archive: a file, unless Type says otherwise.
type Entry struct {
	Name, Content string
	Type          byte
	Link          string
}

// Archive returns a .tar.gz.
func Archive(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var out bytes.Buffer
	zip := gzip.NewWriter(&out)
	w := tar.NewWriter(zip)
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, e := range entries {
		must(w.WriteHeader(&tar.Header{Name: e.Name, Typeflag: e.Type, Linkname: e.Link, Size: int64(len(e.Content)), Mode: 0o4600}))
		_, err := w.Write([]byte(e.Content))
		must(err)
	}
	must(w.Close())
	must(zip.Close())
	return out.Bytes()
}

// Agent returns an archive of about 256 KiB whose kernel is the text version, and whose initramfs starts with it.
func Agent(t testing.TB, stem, version string) []byte {
	t.Helper()
	noise := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(version))).Read(noise)
	return Archive(t, Entry{Name: stem + ".kernel", Content: version}, Entry{Name: stem + ".initramfs", Content: version + string(noise)})
}

// Sum returns what sha256sum prints.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Fault answers one request in place of the origin, which it may call as serve.
type Fault func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// Origin serves one file at every path, with ranges and conditions.
type Origin struct {
	*httptest.Server

	mu       sync.Mutex
	content  []byte
	etag     string
	modified time.Time
	faults   []Fault
	requests int
	sent     int
}

// NewOrigin serves content with the ETag "v1" until the test ends.
func NewOrigin(t testing.TB, content []byte) *Origin {
	o := &Origin{content: content, etag: `"v1"`, modified: time.Unix(1_700_000_000, 0)}
	o.Server = httptest.NewServer(o)
	t.Cleanup(func() {
		o.CloseClientConnections()
		o.Close()
	})
	return o
}

// Set publishes a new version. The ETag may be empty.
func (o *Origin) Set(content []byte, etag string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.content, o.etag, o.modified = content, etag, o.modified.Add(time.Hour)
}

// Fail sets the answers to the next requests, one each.
func (o *Origin) Fail(faults ...Fault) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.faults = faults
}

// Count returns the number of requests, and of the file's bytes sent, so far.
func (o *Origin) Count() (requests, sent int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.requests, o.sent
}

func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	o.requests++
	content, etag, modified := o.content, o.etag, o.modified
	var fault Fault
	if len(o.faults) > 0 {
		fault, o.faults = o.faults[0], o.faults[1:]
	}
	o.mu.Unlock()
	serve := func(w http.ResponseWriter, r *http.Request) {
		if etag != "" {
			w.Header().Set("ETag", etag)
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", modified, bytes.NewReader(content))
	}
	if fault == nil {
		serve(counter{w, o}, r)
	} else {
		fault(counter{w, o}, r, serve)
	}
}

type counter struct {
	http.ResponseWriter
	origin *Origin
}

func (c counter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c counter) Write(p []byte) (int, error) {
	c.origin.mu.Lock()
	c.origin.sent += len(p)
	c.origin.mu.Unlock()
	return c.ResponseWriter.Write(p)
}

// Status answers with no body.
func Status(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(code) }
}

// Redirect answers 302.
func Redirect(to string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
	}
}

// Cut drops the connection after n bytes of the body.
func Cut(n int) Fault {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(&pausing{w, n, func() { panic(http.ErrAbortHandler) }}, r)
	}
}

// Stall waits after n bytes of the body, until release is closed or the client leaves.
func Stall(n int, release <-chan struct{}) Fault {
	return func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		serve(&pausing{w, n, func() {
			select {
			case <-release:
			case <-r.Context().Done():
				panic(http.ErrAbortHandler)
			}
		}}, r)
	}
}

type pausing struct {
	http.ResponseWriter
	left  int
	pause func()
}

func (p *pausing) Write(b []byte) (int, error) {
	head := p.left
	if p.left -= len(b); head < 0 || p.left >= 0 {
		return p.ResponseWriter.Write(b)
	}
	_, _ = p.ResponseWriter.Write(b[:head])
	_ = http.NewResponseController(p.ResponseWriter).Flush()
	p.pause()
	n, err := p.ResponseWriter.Write(b[head:])
	return head + n, err
}
