package telemetry

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	dialout "github.com/cisco-ie/nx-telemetry-proto/mdt_dialout"
	cisco "github.com/cisco-ie/nx-telemetry-proto/telemetry_bis"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"lifeboat/internal/router"
	"lifeboat/internal/router/routertest"
)

func serve(t *testing.T, c Config) (string, *routertest.Sink) {
	t.Parallel()
	c.Listen = "127.0.0.1:0"
	sink := routertest.NewSink(t)
	s, err := Listen(c, sink)
	if err != nil {
		t.Fatal(err)
	}
	routertest.Run(t, s.Run)
	return s.Addr().String(), sink
}

// xr is a real gRPC client. Frozen, it sends nothing and keeps its connection.
type xr struct {
	dialout.GRPCMdtDialout_MdtDialoutClient
	t      *testing.T
	frozen atomic.Bool
}

type freezable struct {
	net.Conn
	frozen *atomic.Bool
}

func (f freezable) Write(p []byte) (int, error) {
	if f.frozen.Load() {
		return len(p), nil
	}
	return f.Conn.Write(p)
}

func tryDial(t *testing.T, address string, security credentials.TransportCredentials) (*xr, error) {
	r := &xr{t: t}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security),
		grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) {
			conn, err := net.Dial("tcp", address)
			return freezable{conn, &r.frozen}, err
		}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	r.GRPCMdtDialout_MdtDialoutClient, err = dialout.NewGRPCMdtDialoutClient(conn).MdtDialout(t.Context())
	return r, err
}

func dial(t *testing.T, address string) *xr {
	r, err := tryDial(t, address, insecure.NewCredentials())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *xr) send(data []byte) *xr {
	if err := r.Send(&dialout.MdtDialoutArgs{Data: data}); err != nil {
		r.t.Fatal(err)
	}
	return r
}

func (r *xr) say(name, state string) *xr {
	return r.send(gpb(name, PathIPv4, sessionRow("Hu0", 1, "state-"+state)))
}

func (r *xr) wantEnd(want codes.Code) {
	r.t.Helper()
	if _, err := r.Recv(); status.Code(err) != want {
		r.t.Errorf("the stream ended with %v, want %s", err, want)
	}
}

func TestTheStreamOutlivesBadMessagesAndSilence(t *testing.T) {
	address, sink := serve(t, Config{})
	r := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	r.send([]byte("\xffgarbage")).send(make([]byte, maxMessage+1)).send(gpb("xr", "other")).send(gpb("xr", "other"))
	time.Sleep(greetingTimeout + pingAfter)
	r.say("xr", "master")
	sink.Want("Hu0:1 master")
	if skipped, other := sink.Noted(router.Skipped), sink.Noted(router.OtherPath); len(skipped) != 2 || len(other) != 2 || other[0].Repeat || !other[1].Repeat {
		t.Errorf("noted %v and %v", skipped, other)
	}
	if err := r.CloseSend(); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Recv(); err == nil || err.Error() != "EOF" {
		t.Errorf("a closed stream ended with %v", err)
	}
	sink.Want("lost")
}

func TestAFrozenStreamIsLost(t *testing.T) {
	address, sink := serve(t, Config{})
	r := dial(t, address).say("xr", "master")
	sink.Want("Hu0:1 master")
	r.frozen.Store(true)
	sink.Want("lost")
	if pingAfter+pingTimeout >= FrozenAfter {
		t.Error("the pings are too slow for FrozenAfter")
	}
}

func TestAReconnectReplacesTheOldStreamThoughItLives(t *testing.T) {
	address, sink := serve(t, Config{})
	old := dial(t, address).say("xr", "master")
	sink.Want("Hu0:1 master")
	fresh := dial(t, address).say("xr", "backup")
	sink.Want("lost", "Hu0:1 backup")
	old.wantEnd(codes.Unavailable)
	fresh.say("xr", "master")
	sink.Want("Hu0:1 master")
}

func TestARenamedRouterGetsTheSeatOfItsFrozenStream(t *testing.T) {
	address, sink := serve(t, Config{})
	old := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	old.frozen.Store(true)
	time.Sleep(pingAfter)
	dial(t, address).say("renamed", "master")
	sink.Want("lost", "Hu0:1 master")
}

func TestStraysDoNotUnseatTheRouter(t *testing.T) {
	address, sink := serve(t, Config{})
	r := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	for range 2 * maxStreams {
		dial(t, address).send([]byte("\xffgarbage")).send(gpb("xr", "other"))
	}
	routertest.Await(t, "the oldest strays to be turned away", func() bool { return len(sink.Noted(router.Refused)) == maxStreams })
	dial(t, address).say("the other router", "master").wantEnd(codes.ResourceExhausted)
	r.say("xr", "initial")
	sink.Want("Hu0:1 backup")
}

func TestEachSubscriptionHasAStream(t *testing.T) {
	address, sink := serve(t, Config{})
	r := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	dial(t, address).send(marshal(&cisco.Telemetry{NodeId: &cisco.Telemetry_NodeIdStr{NodeIdStr: "xr"}, EncodingPath: PathIPv6,
		Subscription: &cisco.Telemetry_SubscriptionIdStr{SubscriptionIdStr: "six"}, DataGpbkv: []*node{sessionRow("Hu0", 1, "state-master")}}))
	sink.Want("Hu0:1/ipv6 master")
	r.say("xr", "master")
	sink.Want("Hu0:1 master")
}

func TestAllowedPeers(t *testing.T) {
	for allowed, heard := range map[string]bool{"127.0.0.0/8": true, "127.0.0.2/32": false} {
		t.Run(allowed, func(t *testing.T) {
			address, sink := serve(t, Config{AllowedPeers: []netip.Prefix{netip.MustParsePrefix(allowed)}})
			r, err := tryDial(t, address, insecure.NewCredentials())
			if heard && err == nil {
				r.say("xr", "master")
				sink.Want("Hu0:1 master")
			} else if refused := sink.Noted(router.Refused); heard || err == nil || len(refused) == 0 || !strings.Contains(refused[0].String(), "allowed_peers") {
				t.Errorf("dial: %v, noted %v", err, refused)
			}
		})
	}
}

// selfSigned returns a certificate for 127.0.0.1 that is its own CA, and a file with it and its key.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path := filepath.Join(t.TempDir(), "pem")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	pair, _ := tls.X509KeyPair(text, text)
	return pair, path
}

func TestTLSWithClientCertificates(t *testing.T) {
	server, serverFile := selfSigned(t)
	client, clientFile := selfSigned(t)
	stranger, _ := selfSigned(t)
	address, sink := serve(t, Config{TLS: TLS{CertFile: serverFile, KeyFile: serverFile, ClientCAFile: clientFile}})
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	with := func(own ...tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: own})
	}
	for name, security := range map[string]credentials.TransportCredentials{"plain text": insecure.NewCredentials(), "no certificate": with(), "a stranger's": with(stranger)} {
		if _, err := tryDial(t, address, security); err == nil {
			t.Errorf("a client with %s got a stream", name)
		}
	}
	routertest.Await(t, "the refusals to be noted", func() bool { return len(sink.Noted(router.Refused)) >= 3 })
	r, err := tryDial(t, address, with(client))
	if err != nil {
		t.Fatal(err)
	}
	r.say("xr", "master")
	sink.Want("Hu0:1 master")
}

func TestAnOldStreamThatSpeaksLateDoesNotReplaceTheNewOne(t *testing.T) {
	address, sink := serve(t, Config{})
	old := dial(t, address)
	routertest.Await(t, "the old stream", func() bool { return len(sink.Noted(router.Connected)) == 1 })
	fresh := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	old.say("xr", "master")
	routertest.Await(t, "a stream to end", func() bool { return len(sink.Noted(router.Disconnected)) == 1 })
	fresh.say("xr", "initial")
	sink.Want("Hu0:1 backup")
}

func TestIdleConnectionsAreBoundedAndKeepNoRouterOut(t *testing.T) {
	address, sink := serve(t, Config{})
	r := dial(t, address).say("xr", "backup")
	sink.Want("Hu0:1 backup")
	const strays = 100
	var closed atomic.Int64
	for range strays {
		// Each answers pings, and makes no call.
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		conn.Connect()
		routertest.Await(t, "a stray to connect", func() bool { return conn.GetState() == connectivity.Ready })
		go func() {
			conn.WaitForStateChange(t.Context(), connectivity.Ready)
			closed.Add(1)
		}()
	}
	routertest.Await(t, "the oldest strays to be closed", func() bool { return closed.Load() >= strays/2 })
	r.say("xr", "master")
	sink.Want("Hu0:1 master")
	dial(t, address).say("xr", "backup")
	sink.Want("lost", "Hu0:1 backup")
}
