package provision

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"lifeboat/internal/lease"
	"lifeboat/internal/provision/serve"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

// certificateAge is how soon a renewed certificate is in use.
const certificateAge = time.Minute

// web listens on the address from the start, so that a successor answers as soon as it has it.
type web struct {
	server *http.Server
	urls   []string
	term   atomic.Pointer[lease.Term]
	failed atomic.Pointer[error]
	conns  sync.Map // of net.Conn
}

func openWeb(s Settings, log *slog.Logger) (*web, error) {
	w := &web{}
	files, secure := serve.Handler(s.SharedDir, log), s.HTTP.CertFile != ""
	w.server = &http.Server{
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug), ConnState: w.track,
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			folder, _, _ := strings.Cut(path.Clean("/" + r.URL.Path)[1:], "/")
			switch {
			case secure && r.TLS == nil && (folder == "redfish" || folder == "ilo"): // Ironic's virtual media carry tokens
				http.Error(rw, "virtual media are served only over TLS", http.StatusForbidden)
			case !w.holds():
				http.Error(rw, "this node does not hold the address", http.StatusServiceUnavailable)
			default:
				files.ServeHTTP(rw, r)
			}
		}),
	}
	err := w.listen("http", netip.AddrPortFrom(s.Address.Addr(), uint16(s.HTTP.Port)), nil)
	if err == nil && secure {
		c := &certificate{certFile: s.HTTP.CertFile, keyFile: s.HTTP.KeyFile}
		err = w.listen("https", netip.AddrPortFrom(s.Address.Addr(), uint16(s.HTTP.TLSPort)), &tls.Config{GetCertificate: c.get})
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// holds waits a moment for the job, which starts just after the address is announced.
func (w *web) holds() bool {
	for range 100 {
		if term := w.term.Load(); term != nil {
			return term.Check() == nil
		}
		time.Sleep(time.Millisecond)
	}
	return false
}

func (w *web) listen(scheme string, at netip.AddrPort, secure *tls.Config) error {
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) (err error) {
		const freebind = 15 // IP_FREEBIND, which binds an address that is not here yet, IPv6 too
		return errors.Join(c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, freebind, 1) }), err)
	}}
	config.SetMultipathTCP(false)
	l, err := config.Listen(context.Background(), "tcp", at.String())
	if errors.Is(err, unix.EACCES) {
		return fmt.Errorf("cannot serve the images: %w; grant CAP_NET_BIND_SERVICE, as the unit lifeboat-provision does, or choose a port above 1023 under provision.http", err)
	} else if err != nil {
		return fmt.Errorf("cannot serve the images: %w; choose a free port under provision.http, or set serve to false if another program serves them", err)
	}
	if secure != nil {
		l = tls.NewListener(l, secure)
	}
	w.urls = append(w.urls, fmt.Sprintf("%s://%s", scheme, at))
	go func() { w.failed.Store(new(w.server.Serve(l))) }()
	return nil
}

func (w *web) Close() error { return w.server.Close() }

func (w *web) track(c net.Conn, state http.ConnState) {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	switch state {
	case http.StateNew:
		w.conns.Store(c, nil)
	case http.StateClosed:
		w.conns.Delete(c)
	}
}

func (w *web) job() job {
	run := func(ctx context.Context, term *lease.Term, show func(func(*Service))) {
		w.term.Store(term)
		for ; ctx.Err() == nil; when.Sleep(ctx, retrySetUp) {
			show(func(s *Service) {
				s.Up, s.Detail = true, strings.Join(w.urls, ", ")
				if err := w.failed.Load(); err != nil {
					s.Up, s.Problem = false, reason.New(codeServiceFailed, "the web server ended: %v", *err).Fix("restart Lifeboat")
				}
			})
		}
		w.term.Store(nil)
		// A reset, while this node can still send one, spares a client in mid-download its whole timeout.
		for c := range w.conns.Range {
			conn := c.(*net.TCPConn)
			_ = conn.SetLinger(0)
			go conn.Close() // it waits for a sendfile, which may be stuck with the folder
		}
		for waited := 0; waited < 20 && !w.idle(); waited++ {
			time.Sleep(time.Millisecond)
		}
	}
	return job{kind: "http", name: "http", spec: "fixed", stage: stageHTTP, grace: 50 * time.Millisecond, run: run}
}

func (w *web) idle() bool {
	for range w.conns.Range {
		return false
	}
	return true
}

// certificate follows its files, and keeps the last good pair while they are being replaced.
type certificate struct {
	certFile, keyFile string

	mu   sync.Mutex
	pair *tls.Certificate
	read time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > certificateAge {
		pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
		if err == nil {
			c.pair, c.read = &pair, time.Now()
		} else if c.pair == nil {
			return nil, err
		}
	}
	return c.pair, nil
}
