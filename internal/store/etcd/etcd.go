// Package etcd keeps leases and records under one prefix of an etcd cluster.
package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"lifeboat/internal/fence/dial"
	"lifeboat/internal/store"
	"lifeboat/internal/store/journal"
)

const (
	callTimeout    = 5 * time.Second
	connectTimeout = 3 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	Endpoints          []string // HOST:PORT
	Prefix             string   // starts with a slash, and ends without one
	TLS                *tls.Config
	Username, Password string
}

// Store implements store.Backend.
type Store struct {
	*journal.Journal
	cfg Config

	turn   chan struct{} // guards client
	client *clientv3.Client
}

// New does no I/O, so a replica can start while etcd is down.
func New(cfg Config) *Store {
	s := &Store{cfg: cfg, turn: make(chan struct{}, 1)}
	s.Journal = journal.New(objects{s, cfg.Prefix + "/records/"}, s)
	return s
}

func (s *Store) String() string {
	return "etcd://" + strings.Join(slices.Sorted(slices.Values(s.cfg.Endpoints)), ",") + s.cfg.Prefix
}

// Close ends the connections.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.client != nil {
		_ = s.client.Close() // reports only its own cancellation
	}
	return nil
}

func (s *Store) connect(ctx context.Context) (*clientv3.Client, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.client != nil {
		return s.client, nil
	}
	// The client outlives the call that makes it, but its login must not.
	life, end := context.WithCancel(context.Background())
	keep := context.AfterFunc(ctx, end)
	client, err := clientv3.New(clientv3.Config{
		Context: life, Endpoints: s.cfg.Endpoints, TLS: s.cfg.TLS, Username: s.cfg.Username, Password: s.cfg.Password,
		Logger: zap.NewNop(), MaxUnaryRetries: 3, DialOptions: dialOptions(),
		// gRPC's shortest period. It takes a silent member out of the rotation.
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 2 * time.Second,
	})
	if !keep() && err == nil {
		client.Close()
		return nil, ctx.Err()
	}
	s.client = client
	return client, err
}

func dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dial.New(connectTimeout).DialContext(ctx, "tcp", address)
		}),
		// By default gRPC waits up to two minutes before it notices that an outage is over.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: connectTimeout,
		}),
		// Waiting for a connection would turn a refused certificate into a mere timeout.
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			return invoke(ctx, method, request, reply, conn, append(slices.Clip(options), grpc.WaitForReady(false))...)
		}),
	}
}

func call[T any](parent context.Context, s *Store, f func(context.Context, *clientv3.Client) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(parent, callTimeout)
	defer cancel()
	client, err := s.connect(ctx)
	if err == nil {
		// A member that is cut off from the others says so at once.
		answer, err = f(clientv3.WithRequireLeader(ctx), client)
	}
	return answer, s.explain(err)
}

var grpcNoise = strings.NewReplacer("connection error: desc = ", "", "transport: ", "", "Error while dialing: ", "")

func (s *Store) explain(err error) error {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	remedy := "check etcd's log"
	switch {
	case err == nil || is(context.Canceled):
		return err
	case is(rpctypes.ErrAuthFailed, rpctypes.ErrUserEmpty, rpctypes.ErrInvalidAuthToken):
		remedy = "correct username and password_file under store_login"
	case is(rpctypes.ErrPermissionDenied):
		remedy = "grant the user readwrite on the prefix " + s.cfg.Prefix + "/"
	case is(rpctypes.ErrNoSpace):
		remedy = "compact and defragment etcd, disarm its alarm, and run it with --auto-compaction-retention"
	case is(rpctypes.ErrNoLeader):
		remedy = "bring back a majority of etcd's members"
	case is(context.DeadlineExceeded), status.Code(err) == codes.Unavailable:
		remedy = "check that etcd runs, the network to it, and ca_file and cert_file under store_login if it uses TLS"
	}
	if rpc, ok := status.FromError(err); ok {
		err = errors.New(grpcNoise.Replace(rpc.Message()))
	}
	return fmt.Errorf("store %s: %w; %s", s, err, remedy)
}

// objects implements journal.Objects.
type objects struct {
	*Store
	prefix string
}

func (o objects) get(ctx context.Context, name string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return call(ctx, o.Store, func(ctx context.Context, c *clientv3.Client) (*clientv3.GetResponse, error) {
		return c.Get(ctx, o.prefix+name, options...)
	})
}

func (o objects) Get(ctx context.Context, name string) ([]byte, string, error) {
	found, err := o.get(ctx, name)
	if err != nil {
		return nil, "", err
	}
	data, revision := valueOf(found)
	return data, revision, nil
}

func valueOf(found *clientv3.GetResponse) (data []byte, revision string) {
	if len(found.Kvs) == 0 {
		return nil, ""
	}
	return found.Kvs[0].Value, strconv.FormatInt(found.Kvs[0].ModRevision, 10)
}

func (o objects) Put(ctx context.Context, name string, data []byte, revision string) (string, error) {
	want, err := strconv.ParseInt(cmp.Or(revision, "0"), 10, 64)
	if err != nil {
		return "", store.ErrConflict
	}
	key := o.prefix + name
	done, err := call(ctx, o.Store, func(ctx context.Context, c *clientv3.Client) (*clientv3.TxnResponse, error) {
		return c.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", want)).Then(clientv3.OpPut(key, string(data))).Commit()
	})
	if err != nil {
		return "", err
	}
	if !done.Succeeded {
		return "", store.ErrConflict
	}
	return strconv.FormatInt(done.Header.Revision, 10), nil
}

func (o objects) Delete(ctx context.Context, name string) error {
	_, err := call(ctx, o.Store, func(ctx context.Context, c *clientv3.Client) (*clientv3.DeleteResponse, error) {
		return c.Delete(ctx, o.prefix+name)
	})
	return err
}

func (o objects) Names(ctx context.Context) ([]string, error) {
	found, err := o.get(ctx, "", clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	names := make([]string, len(found.Kvs))
	for i, kv := range found.Kvs {
		names[i] = strings.TrimPrefix(string(kv.Key), o.prefix)
	}
	return names, nil
}
