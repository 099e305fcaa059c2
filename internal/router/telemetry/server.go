// Package telemetry hears VRRP states from IOS XR's gRPC dial-out.
package telemetry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/router"
)

// Method is the path of the call that a router makes.
const Method = "/mdt_dialout.gRPCMdtDialout/MdtDialout"

const (
	// A stream on change is silent for days, so only a ping tells that it lives.
	pingAfter   = 700 * time.Millisecond
	pingTimeout = time.Second
	// FrozenAfter is the longest that a frozen stream counts as live.
	FrozenAfter = 2 * time.Second
	// greetingTimeout is for a connection to begin HTTP/2.
	greetingTimeout = 5 * time.Second
	// logEvery spaces the lines about one kind of fault. Each fault is still counted.
	logEvery = time.Second
	maxPaths = 32
	// maxIdle bounds the connections that carry no call. The seat bounds the others.
	maxIdle = 32
)

// gRPC's status codes.
const (
	statusOK, statusExhausted, statusUnimplemented, statusUnavailable = "0", "8", "12", "14"
)

// Config says where routers dial in, and which may.
type Config struct {
	Listen string
	TLS    TLS
	// AllowedPeers, if not empty, holds every address that may report.
	AllowedPeers []netip.Prefix
}

// Server is a bound port.
type Server struct {
	config   Config
	listener net.Listener
	sink     router.Sink
	seat     *seat

	mu     sync.Mutex
	logged map[router.Kind]time.Time
	idle   []net.Conn // the oldest first
}

// Listen binds the port. Routers that dial before Run wait, and are not refused.
func Listen(c Config, sink router.Sink) (*Server, error) {
	l, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for telemetry: %w; stop what holds the port, or choose another", err)
	}
	s := &Server{config: c, sink: sink, seat: newSeat(sink), logged: map[router.Kind]time.Time{}}
	s.listener = guarded{l, s}
	if c.TLS.CertFile != "" {
		// Files are read for each connection, so a renewed certificate needs no reload.
		s.listener = tls.NewListener(s.listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.TLS.Load() }})
	}
	return s, nil
}

// Addr is the address that is bound.
func (s *Server) Addr() net.Addr { return s.listener.Addr() }

// Close releases the port, if Run has not.
func (s *Server) Close() { s.listener.Close() }

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler: http.HandlerFunc(s.serve), Protocols: &protocols, ErrorLog: log.New(connectionLog{s}, "", 0),
		ReadHeaderTimeout: greetingTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10, ConnState: s.track,
		HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingTimeout, MaxConcurrentStreams: 2 * maxStreams, MaxReadFrameSize: 16 << 10},
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	s.sink.Note(router.Event{Kind: router.Listening, Text: s.Addr().String()})
	if err := server.Serve(s.listener); ctx.Err() == nil {
		return fmt.Errorf("the telemetry listener failed: %w; start Lifeboat again", err)
	}
	return nil
}

// track closes the oldest idle connection, so that strays use up neither memory nor the
// descriptors that a failover needs, and never keep the router's new one out.
func (s *Server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = slices.DeleteFunc(s.idle, func(other net.Conn) bool { return other == conn })
	if state == http.StateNew || state == http.StateIdle {
		s.idle = append(s.idle, conn)
	}
	if len(s.idle) > maxIdle {
		go s.idle[0].Close() // TLS waits to say goodbye
		s.idle = slices.Delete(s.idle, 0, 1)
	}
}

// note keeps a flood of one fault from pushing other lines out of the log.
func (s *Server) note(e router.Event) {
	s.mu.Lock()
	if e.Repeat = e.Repeat || time.Since(s.logged[e.Kind]) < logEvery; !e.Repeat {
		s.logged[e.Kind] = time.Now()
	}
	s.mu.Unlock()
	s.sink.Note(e)
}

// connectionLog takes net/http's complaints, such as a failed TLS handshake.
type connectionLog struct{ *Server }

func (l connectionLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.Contains(text, "TLS handshake") {
		l.note(router.Event{Kind: router.Refused, Text: "a connection",
			Err: fmt.Errorf("%s; check router.tls against the router's `protocol grpc` line", router.Printable(text))})
	}
	return len(line), nil
}

func peerOf(address string) netip.Addr {
	peer, _ := netip.ParseAddrPort(address) // it is TCP
	return peer.Addr().Unmap().WithZone("")
}

// guarded closes connections from peers that are not allowed, before a byte is read.
type guarded struct {
	net.Listener
	server *Server
}

func (g guarded) Accept() (net.Conn, error) {
	for allowed := g.server.config.AllowedPeers; ; {
		conn, err := g.Listener.Accept()
		if err != nil || len(allowed) == 0 {
			return conn, err
		}
		peer := peerOf(conn.RemoteAddr().String())
		if slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(peer) }) {
			return conn, nil
		}
		g.server.note(router.Event{Kind: router.Refused, Text: peer.String(), Err: errors.New("it is not in router.allowed_peers; add it if it is the router")})
		conn.Close()
	}
}

// serve answers with headers alone, which gRPC takes for the end of a call.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	if r.Method != http.MethodPost || r.URL.Path != Method {
		w.Header().Set("Grpc-Status", statusUnimplemented)
		s.note(router.Event{Kind: router.Refused, Text: r.RemoteAddr, Err: fmt.Errorf("it calls %q; only IOS XR's dial-out is served", router.Printable(r.URL.Path))})
		return
	}
	st := &stream{source: router.Source{Name: r.RemoteAddr}, addr: peerOf(r.RemoteAddr)}
	st.ctx, st.end = context.WithCancelCause(context.Background())
	context.AfterFunc(st.ctx, func() { r.Body.Close() })
	s.seat.arrive(st)
	s.sink.Note(router.Event{Kind: router.Connected, Text: st.source.Name})

	err := s.hear(st, r.Body)
	if st.ctx.Err() != nil {
		err = context.Cause(st.ctx)
	}
	s.seat.leave(st)
	ending, status := router.Event{Kind: router.Disconnected, Text: st.source.Name, Err: err}, statusUnavailable
	if _, taken := errors.AsType[occupied](err); taken || errors.Is(err, errCrowded) {
		ending.Kind, status = router.Refused, statusExhausted
	} else if errors.Is(err, io.EOF) {
		ending.Err, status = nil, statusOK
	}
	s.sink.Note(ending)
	w.Header().Set("Grpc-Status", status)
}

func (s *Server) hear(st *stream, body io.Reader) error {
	skip := func(err error) { s.note(router.Event{Kind: router.Skipped, Text: st.source.Name, Err: err}) }
	paths := map[string]bool{}
	for in := (frames{stream: body}); ; {
		data, err := in.next()
		if _, bad := errors.AsType[badMessage](err); bad {
			skip(err)
			continue
		} else if err != nil {
			return err
		}
		m, err := decode(data)
		if err != nil {
			skip(err)
			continue
		}
		if !m.isVRRP() {
			path := router.Printable(m.path)
			repeat := paths[path] || len(paths) == maxPaths
			if !repeat {
				paths[path] = true
			}
			s.sink.Note(router.Event{Kind: router.OtherPath, Text: st.source.Name, Repeat: repeat,
				Err: fmt.Errorf("path %q is not VRRP's, and more on it will be dropped silently", path)})
			continue
		}
		if len(m.reports) > 0 {
			if err := s.seat.speak(st, m); err != nil {
				return err
			}
		}
		if m.badRows > 0 {
			skip(fmt.Errorf("%d of its rows had an unexpected structure: %w", m.badRows, m.badRow))
		}
	}
}
