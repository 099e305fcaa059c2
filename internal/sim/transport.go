package sim

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"time"
)

// The login of the controller, for Keystone and for every fence device.
const (
	Username = "admin"
	Password = "simulated-password"
	Project  = "admin"
	// TenantName is a second user, and its project. It has the same password and is no admin.
	TenantName = "demo"
)

const (
	cloudHost = "cloud.invalid"
	// AuthPath is where Handler serves Keystone.
	AuthPath = "/identity/v3"
	// AuthURL is Keystone's address on Transport.
	AuthURL = "http://" + cloudHost + AuthPath
)

// BMCURL is the address of a host's BMC on Transport.
func BMCURL(host string) string { return "http://" + kindBMC + "-" + host + ".invalid" }

// PDUURL is the address of a host's PDU on Transport.
func PDUURL(host string) string { return "http://" + kindPDU + "-" + host + ".invalid" }

var errClosed = errors.New("the simulated cloud is closed")

// hangUp drops the connection without an answer.
func hangUp() { panic(http.ErrAbortHandler) }

// admit holds a request for as long as its server hangs. A write stays in line
// after its caller has gone, as it would in a frozen process's socket.
func (w *World) admit(r *http.Request, health func() Health) {
	var gone <-chan struct{}
	if r.Method == http.MethodGet {
		gone = r.Context().Done()
	}
	for {
		leave := w.enter()
		state, mended := health(), w.mended
		leave()
		if state == Down || w.isClosed() {
			hangUp()
		}
		if state == Up {
			return
		}
		select {
		case <-mended:
		case <-w.closed:
		case <-gone:
			hangUp()
		}
	}
}

// BMCHandler serves a host's BMC under /redfish/v1.
func (w *World) BMCHandler(host string) (http.Handler, error) { return w.deviceHandler(kindBMC, host) }

// PDUHandler serves a host's PDU outlet under /redfish/v1.
func (w *World) PDUHandler(host string) (http.Handler, error) { return w.deviceHandler(kindPDU, host) }

func (w *World) deviceHandler(kind, host string) (http.Handler, error) {
	d, err := w.device(kind, host)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *device) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	d.w.admit(r, d.reach)
	if r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/Actions/") {
		// Noted here because an "off" to a host that is off never reaches the machine.
		leave := d.w.enter()
		d.target.commanded = true
		leave()
	}
	d.redfish.ServeHTTP(rw, r)
}

// Transport reaches the APIs at AuthURL and the devices at BMCURL and PDUURL,
// in memory. It knows no other address. A request that has been sent takes
// effect even if its context ends.
func (w *World) Transport() http.RoundTripper { return transport{w, w.Handler()} }

type (
	lateKey struct{}
	sentKey struct{}
)

// Late makes a request on Transport spend d in the network.
func Late(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, lateKey{}, d)
}

type transport struct {
	w    *World
	apis http.Handler
}

func (t transport) dial(r *http.Request) (http.Handler, error) {
	defer t.w.enter()()
	name := r.URL.Hostname()
	handler, health := t.apis, t.w.parts[partAt(r.URL.Path)]
	if name != cloudHost {
		kind, rest, _ := strings.Cut(name, "-")
		host, ours := strings.CutSuffix(rest, ".invalid")
		d, err := t.w.findDevice(kind, host)
		if !ours || err != nil || d.kind != kind {
			return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
		}
		handler, health = d, d.reach()
	}
	if health == Down || t.w.isClosed() {
		return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	return handler, nil
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	var err error
	if r.Body != nil {
		body, err = io.ReadAll(r.Body)
		_ = r.Body.Close()
	}
	handler, dialErr := t.dial(r)
	if err := cmp.Or(err, r.Context().Err(), dialErr); err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}

	arrived := func() {}
	if d, ok := handler.(*device); ok && r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/Actions/") {
		arrived = d.judge(!bytes.Contains(body, []byte("Off")))
	}
	late, _ := r.Context().Value(lateKey{}).(time.Duration)
	served := r.Clone(context.WithValue(r.Context(), sentKey{}, t.w.opt.now()))
	served.Body, served.Host = io.NopCloser(bytes.NewReader(body)), cmp.Or(r.Host, r.URL.Host)
	answer := make(chan *http.Response, 1)
	go func() {
		defer close(answer)
		defer func() {
			if p := recover(); p != nil && p != any(http.ErrAbortHandler) {
				panic(p)
			}
		}()
		t.w.sleep(late)
		arrived()
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, served)
		answer <- recorder.Result()
	}()
	select {
	case resp := <-answer:
		if resp == nil {
			return nil, cmp.Or(r.Context().Err(), fmt.Errorf("%s hung up: %w", r.URL.Host, io.EOF))
		}
		resp.Request = r
		return resp, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}
