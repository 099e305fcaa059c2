// Package demo fails over between two simulated routers. Each has a real engine,
// telemetry listener and EC2 client, which talk to a simulated EC2 on loopback.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry"
	"lifeboat/internal/router/telemetry/xrtest"
)

// Latency is how long the simulated EC2 takes over each call.
const Latency = 50 * time.Millisecond

const destination = "192.0.2.0/24"

var (
	session = router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 1}
	actions = []router.Action{
		aws.VIP{Address: ec2test.VIP(0), DeviceIndex: 1},
		aws.VIP{Address: netip.MustParseAddr("2001:db8:2::100"), DeviceIndex: 1},
		aws.Route{Table: ec2test.Table, Destination: destination, Target: aws.Interface{DeviceIndex: 1}},
	}
)

// Run makes router A master, calls ready with B's view, then kills A. EC2 fails one
// of B's calls. It returns B's record and view once EC2 itself has everything at B.
func Run(ctx context.Context, ready func(router.Status)) (role.Incident, router.Status, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the demo did not finish in time"))
	ec2 := ec2test.New(ec2test.Options{Latency: Latency, Throttle: true})
	server := httptest.NewServer(ec2)
	defer server.Close()
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	a, err := start(ctx, &running, server.URL, ec2test.InstanceA)
	if err == nil {
		err = a.become(ctx, router.Master, router.Held)
	}
	var b *node
	if err == nil {
		b, err = start(ctx, &running, server.URL, ec2test.InstanceB)
	}
	if err == nil {
		err = b.become(ctx, router.Backup, router.Idle)
	}
	if err != nil {
		return role.Incident{}, router.Status{}, err
	}
	ready(b.Status())

	a.xr.Close()
	ec2.Fail("ReplaceRoute", ec2test.Internal)
	if err := b.become(ctx, router.Master, router.Held); err != nil {
		return role.Incident{}, router.Status{}, err
	}
	for _, resource := range []string{actions[0].Traits().Resource, actions[1].Traits().Resource, destination} {
		if holder := ec2.Holder(resource); holder != ec2test.InterfaceB {
			err = errors.Join(err, fmt.Errorf("the simulated EC2 has %s at %q", resource, holder))
		}
	}
	return b.Incidents()[0], b.Status(), err
}

// node is a router and the Lifeboat beside it.
type node struct {
	*router.Engine
	xr *xrtest.Router
}

func start(ctx context.Context, running *sync.WaitGroup, endpoint, instance string) (*node, error) {
	n := &node{Engine: router.New(false)}
	running.Go(func() {
		<-ctx.Done()
		n.Stop()
	})
	cloud := aws.New(aws.Config{Endpoint: endpoint, Region: ec2test.Region, InstanceID: instance,
		Credentials: credentials.NewStaticCredentialsProvider("demo", "demo", "")}, actions)
	n.Configure(router.Setup{Groups: []router.Group{{Session: session, Actions: actions}}, Clouds: map[string]router.Cloud{aws.Name: cloud}, CheckEvery: 10 * time.Second})
	listener, err := telemetry.Listen(telemetry.Config{Listen: "127.0.0.1:0"}, n)
	if err != nil {
		return nil, err
	}
	running.Go(func() { _ = listener.Run(ctx) }) // if it fails, so does become
	n.xr, err = xrtest.Dial(ctx, listener.Addr().String(), instance)
	return n, err
}

// become reports a state, and waits until every action has been checked and is in a phase.
func (n *node) become(ctx context.Context, state router.State, phase router.Phase) error {
	if err := n.xr.Report(state, session); err != nil {
		return err
	}
	for {
		s := n.Status().Sessions[0]
		done := s.State == state
		for _, a := range s.Actions {
			done = done && a.Phase == phase && !a.Checked.IsZero()
		}
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
