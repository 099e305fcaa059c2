// Package aws moves addresses and routes in EC2. It speaks EC2's Query protocol
// itself, and takes only credentials, metadata and signing from the SDK.
package aws

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"lifeboat/internal/router"
)

const (
	patience = time.Second
	// spareConnections serve reads, and the calls that supersede others.
	spareConnections = 4
	maxConnections   = 128
)

// Config is what differs from the SDK's environment and the instance's metadata.
type Config struct {
	Endpoint   string
	Region     string
	InstanceID string
	// MetadataTimeout bounds one query of the instance's metadata. Zero means 2 s.
	MetadataTimeout time.Duration
	// AlwaysAskMetadata reads the instance's identity in spite of AWS_EC2_METADATA_DISABLED.
	AlwaysAskMetadata bool
	// Credentials, if set, stands in for the SDK's whole environment, which is then never read.
	Credentials sdk.CredentialsProvider
	// Dialer, if set, stands in for the network.
	Dialer Dialer
}

// Dialer opens connections, as a *net.Dialer does.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Cloud implements router.Cloud.
type Cloud struct {
	config      Config
	connections int
	signer      *v4.Signer
	keys        keyring

	locating chan struct{} // held while place is being found
	place    atomic.Pointer[place]
	located  chan struct{} // closed once it is

	mu sync.Mutex
	// What reads have shown, so that a write need not ask.
	devices map[int]networkInterface
	holders map[netip.Addr]string // of IPv6 addresses
}

// New does no I/O. It will keep a connection warm for each call that the actions can need at once.
func New(c Config, actions []router.Action) *Cloud {
	calls := map[string]bool{}
	for _, a := range actions {
		if t := a.Traits(); t.Batch != "" {
			calls[t.Batch] = true
		} else {
			calls[t.Resource] = true
		}
	}
	cloud := &Cloud{
		config: c, connections: min(len(calls)+spareConnections, maxConnections), signer: v4.NewSigner(),
		locating: make(chan struct{}, 1), located: make(chan struct{}), holders: map[netip.Addr]string{},
	}
	cloud.keys = keyring{fetch: cloud.fetchCredentials, turn: make(chan struct{}, 1)}
	return cloud
}

// Patience implements router.Cloud.
func (*Cloud) Patience() time.Duration { return patience }

// KeepWarm implements router.Cloud. It begins once a read has found the endpoint.
func (c *Cloud) KeepWarm(ctx context.Context) {
	select {
	case <-c.located:
		var renewing sync.WaitGroup
		renewing.Go(func() { c.keys.keepFresh(ctx) })
		c.place.Load().pool.keepWarm(ctx)
		renewing.Wait()
	case <-ctx.Done():
		if p := c.place.Load(); p != nil {
			p.pool.close()
		}
	}
}

// take waits for a turn, which the caller gives back by receiving from it.
func take(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
