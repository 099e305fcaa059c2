package openstack

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute/inventory"
)

func TestMeaningOfEachAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		handler  http.HandlerFunc
		text     string
		meanings []error
	}{
		"400":       {answer(400, `{"badRequest": {"code": 400, "message": "Still in use."}}`), "Nova answered 400 Bad Request: Still in use", []error{inventory.ErrRefused}},
		"409":       {answer(409, `{"conflictingRequest": {"message": "a\n\u001b[31mb"}}`), "Conflict: a [31mb", []error{inventory.ErrRefused}},
		"403":       {answer(403, `{"forbidden": {"message": "Policy."}}`), "the admin role", []error{inventory.ErrDenied}},
		"404":       {answer(404, `{"itemNotFound": {"message": "Gone."}}`), "Gone", []error{inventory.ErrNotFound}},
		"proxy 404": {answer(404, `{"message": "no route matched"}`), "not from Nova itself", nil},
		"406":       {answer(406, ``), "Zed or later", []error{inventory.ErrRefused}},
		"429":       {answer(429, ``), "rate limit", []error{inventory.ErrNotSent}},
		"500":       {answer(500, `{"computeFault": {"message": "`+strings.Repeat("x", 5000)+`"}}`), "x...; see its log", nil},
		"503":       {answer(503, `<html>`), "503 Service Unavailable", nil},
		"504":       {answer(504, `<html>`), "504 Gateway Timeout", nil},
		"redirect":  {http.RedirectHandler(novaPath+"/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, "compute_endpoint_override", nil},
		"hang-up":   {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "no answer from Nova", nil},
	} {
		t.Run(name, func(t *testing.T) {
			f, client := onWire(t)
			f.nova("/", c.handler)
			// The login leaves a used connection, on which net/http is most willing to try again.
			wantError(t, client.Evacuate(t.Context(), "s", ""), c.text, c.meanings...)
			equal(t, len(f.requests()), 1)
		})
	}
}

// overriding returns a client that logs in to f and finds Nova at another address.
func overriding(t *testing.T, f *fake, address string, config *tls.Config) *Client {
	l := f.login()
	l.routes[nova], l.tls = route{override: address}, config
	c, err := New(l, nil)
	must(t, err)
	return c
}

func TestNotSent(t *testing.T) {
	f, c := onWire(t)
	f.nova("/", ok(""))
	closed := httptest.NewServer(f)
	closed.Close()
	wantError(t, overriding(t, f, closed.URL, nil).Evacuate(t.Context(), "s", ""), "check that it runs", inventory.ErrNotSent)

	start(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, c.Evacuate(ctx, "s", ""), "canceled", inventory.ErrNotSent)
	equal(t, len(f.requests()), 1)
}

func TestTLS(t *testing.T) {
	f, _ := onWire(t)
	var protocol atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { protocol.Store(r.Proto) }))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	wantError(t, overriding(t, f, server.URL, nil).Evacuate(t.Context(), "s", ""), "set cacert", inventory.ErrNotSent)
	trusted := x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	start(t, overriding(t, f, server.URL, &tls.Config{RootCAs: trusted}))
	equal(t, protocol.Load(), "HTTP/1.1")
}

func TestCancelledAfterSendingMayHaveTakenEffect(t *testing.T) {
	f, c := onWire(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.nova("/", func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) })
	wantError(t, c.Evacuate(ctx, "s", ""), "canceled")
}

func TestEachCallEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := inMemory(t)
		f.nova("/servers/", hang)
		f.nova("/os-hypervisors/detail", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(700 * time.Millisecond) // so that no page ends just at the deadline
			ok(`{"hypervisors": [{}], "hypervisors_links": [{"rel": "next", "href": "?marker=x`+r.FormValue("marker")+`"}]}`)(w, r)
		})
		began := time.Now()
		wantError(t, c.Evacuate(t.Context(), "s", ""), "deadline exceeded")
		equal(t, time.Since(began), callTimeout)
		_, err := c.Hypervisors(t.Context())
		wantError(t, err, "deadline exceeded")
	})
}

func TestEndlessReplyIsCut(t *testing.T) {
	f, c := onWire(t)
	f.nova("/", func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	_, err := c.Services(t.Context())
	wantError(t, err, "over 64 MiB")
}

func TestStrangeReplyIsNoEmptyList(t *testing.T) {
	for _, body := range []string{"", "<html>", "null", "{}", `{"servers": 1}`, `{"servers": [], "servers_links": [{"rel": "next", "href": "/"}]}`} {
		f, c := inMemory(t)
		f.nova("/", ok(body))
		_, err := c.ServersOn(t.Context(), "h")
		wantError(t, err, "not what Nova sends")
	}
}

func TestConnectionsStayWarm(t *testing.T) {
	const parallel = 32
	f := newFake()
	var arrived sync.WaitGroup
	f.nova("/", func(http.ResponseWriter, *http.Request) { arrived.Done(); arrived.Wait() })
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(f)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	f.url = server.URL
	c := f.client(t, nil)

	batch := func() int32 {
		arrived.Add(parallel)
		atOnce(parallel, func() { start(t, c) })
		return opened.Swap(0)
	}
	batch()
	if again := batch(); again > parallel/8 {
		t.Errorf("the second batch opened %d connections", again)
	}
}
