package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
	"lifeboat/internal/router/telemetry/xrtest"
)

// routerPair is an EC2 fake that the SDK's whole environment points at.
type routerPair struct {
	*ec2test.EC2
	t *testing.T
}

func newRouterPair(t *testing.T, o ec2test.Options) routerPair {
	return routerPair{routertest.ServeEC2(t, o), t}
}

func (p routerPair) awaitAt(eni string, resources ...string) {
	p.t.Helper()
	routertest.Await(p.t, fmt.Sprint(resources, " at ", eni), func() bool {
		return !slices.ContainsFunc(resources, func(r string) bool { return p.Holder(r) != eni })
	})
}

// routerNode is a daemon and the router beside it.
type routerNode struct {
	*Daemon
	t       *testing.T
	file    string
	address string
	xr      *xrtest.Router
}

// portLog picks the telemetry's address out of the log.
type portLog struct {
	slog.Handler
	listening chan string
}

func (portLog) Enabled(context.Context, slog.Level) bool { return true }

func (n portLog) Handle(ctx context.Context, _ slog.Record) error {
	if e, _ := router.Logged(ctx); e.Kind == router.Listening {
		n.listening <- e.Text
	}
	return nil
}

const (
	movesVIP = "{aws_vip: {device_index: 1, address: 10.0.2.100}}"
	theVIP   = "10.0.2.100"
)

func vrrp(vrid int) router.SessionID { return router.SessionID{Interface: "Hu0", VRID: vrid} }

// configure gives each action a session, numbered from 1.
func (n *routerNode) configure(keys string, actions ...string) {
	text := "socket: s\nmetrics: \"\"\nrouter:\n  listen: 127.0.0.1:0\n  " + strings.ReplaceAll(keys, "; ", "\n  ") + "\n  groups:\n"
	for i, action := range actions {
		text += fmt.Sprintf("  - {interface: Hu0, vrid: %d, actions: [%s]}\n", i+1, action)
	}
	must(n.t, os.WriteFile(n.file, []byte(text), 0o600))
}

func (n *routerNode) load() (config.Config, error) { return Load(n.file) }

func (p routerPair) try(keys string, actions ...string) (*routerNode, error) {
	dir, err := os.MkdirTemp("", "router") // a test's own folder is too long for a socket
	must(p.t, err)
	p.t.Cleanup(func() { os.RemoveAll(dir) })
	n, log := &routerNode{t: p.t, file: filepath.Join(dir, "lifeboat.yaml")}, portLog{slog.DiscardHandler, make(chan string, 1)}
	n.configure(keys, actions...)
	c, err := n.load()
	must(p.t, err)
	if n.Daemon, err = Start(p.t.Context(), Options{Config: c, Log: slog.New(log)}); err != nil {
		return nil, err
	}
	p.t.Cleanup(func() { must(p.t, n.Wait()) })
	n.address = <-log.listening
	n.dial()
	return n, nil
}

func (p routerPair) start(keys string, actions ...string) *routerNode {
	n, err := p.try(keys, actions...)
	must(p.t, err)
	return n
}

func (n *routerNode) dial() {
	var err error
	n.xr, err = xrtest.Dial(n.t.Context(), n.address, "xr")
	must(n.t, err)
	n.t.Cleanup(n.xr.Close)
}

// say returns once the daemon has read the message.
func (n *routerNode) say(state router.State, sessions ...router.SessionID) {
	n.t.Helper()
	must(n.t, n.xr.Report(state, sessions...))
	routertest.Await(n.t, "the state "+string(state), func() bool {
		s, _ := n.routes.Router.Status(n.t.Context())
		return s.Sessions[sessions[0].VRID-1].State == state
	})
}

func (n *routerNode) awaitOutcome(want string) {
	n.t.Helper()
	routertest.Await(n.t, "the outcome "+want, func() bool {
		all, _ := n.routes.Router.Incidents(n.t.Context())
		return len(all) > 0 && all[0].Outcome == want
	})
}

func TestRouterSurvivesOneFaultAtGoActive(t *testing.T) {
	for name, fault := range map[string]ec2test.Fault{"throttle": ec2test.Throttled, "500": ec2test.Internal, "no answer": ec2test.Hang} {
		t.Run(name, func(t *testing.T) {
			p := newRouterPair(t, ec2test.Options{Throttle: true, Lag: 100 * time.Millisecond})
			p.Give(theVIP, ec2test.InterfaceB)
			n := p.start("check_every: 1h", movesVIP)
			p.Fail("AssignPrivateIpAddresses", fault)
			n.say(router.Master, vrrp(1))
			n.awaitOutcome("moved")
			if p.Holder(theVIP) != ec2test.InterfaceA || len(p.Writes()) < 2 {
				t.Errorf("holder %q after %d writes", p.Holder(theVIP), len(p.Writes()))
			}
		})
	}
}

func manyRoutes(n int) (actions, destinations []string, sessions []router.SessionID) {
	for i := range n {
		destinations, sessions = append(destinations, fmt.Sprintf("10.%d.0.0/16", 100+i)), append(sessions, vrrp(i+1))
		actions = append(actions, fmt.Sprintf("{aws_route: {route_table: %s, destination: %s, device_index: 1}}", ec2test.Table, destinations[i]))
	}
	return actions, destinations, sessions
}

func TestRouterMovesMoreRoutesThanEC2AllowsAtOnce(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{Throttle: true})
	actions, destinations, sessions := manyRoutes(56)
	for _, d := range destinations {
		p.Give(d, ec2test.InterfaceB)
	}
	p.start("check_every: 1h", actions...).say(router.Master, sessions...)
	p.awaitAt(ec2test.InterfaceA, destinations...)
	if n := len(p.Writes()); n > len(actions)+20 {
		t.Errorf("%d writes for %d routes", n, len(actions))
	}
}

func TestRouterDropsQueuedCallsWhenItBecomesBackup(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	actions, destinations, sessions := manyRoutes(40)
	a, b := p.start("check_every: 1h", actions...), p.start("check_every: 1h; aws: {instance_id: i-0b}", actions...)
	p.Fail("ReplaceRoute", slices.Repeat([]ec2test.Fault{ec2test.Throttled}, len(actions))...)
	a.say(router.Master, sessions...)
	routertest.Await(t, "the first calls", func() bool { return len(p.Writes()) >= len(actions) })
	a.say(router.Backup, sessions...)
	a.awaitOutcome("abandoned")
	b.say(router.Master, sessions...)
	p.awaitAt(ec2test.InterfaceB, destinations...)
	before := len(p.Writes())
	time.Sleep(time.Second) // five turns of the queue
	for _, w := range p.Writes()[before:] {
		if w.Form.Get("NetworkInterfaceId") == ec2test.InterfaceA {
			t.Errorf("the backup sent %v", w.Form)
		}
	}
}

func TestRouterTakesBackWhatABriefMasterTook(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{Throttle: true})
	const both = movesVIP + ", {aws_vip: {device_index: 1, address: '2001:db8:2::100'}}"
	a, b := p.start("check_every: 1s", both), p.start("aws: {instance_id: i-0b}", both)
	a.say(router.Master, vrrp(1))
	a.awaitOutcome("moved")
	b.say(router.Master, vrrp(1))
	p.awaitAt(ec2test.InterfaceB, theVIP, "2001:db8:2::100")
	b.say(router.Backup, vrrp(1))
	p.awaitAt(ec2test.InterfaceA, theVIP, "2001:db8:2::100")
	a.awaitOutcome("repaired")
}

func TestRouterReconnectsPastItsOldStreamAndSendsGarbage(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	n := p.start("check_every: 1h", movesVIP)
	n.say(router.Backup, vrrp(1))
	n.dial()
	must(t, n.xr.Send(xrtest.Frame([]byte("\xffgarbage"))))
	n.say(router.Master, vrrp(1))
	p.awaitAt(ec2test.InterfaceA, theVIP)
}

func TestRouterRenewsCredentialsThatExpireAtTheFailover(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	n := p.start("check_every: 1h", movesVIP)
	routertest.Await(t, "the first check", func() bool { return n.routes.Router.Ready() == nil })
	p.ExpireCredentials()
	n.say(router.Master, vrrp(1))
	p.awaitAt(ec2test.InterfaceA, theVIP)
	if w := p.Writes(); len(w) != 2 || w[0].Key == w[1].Key {
		t.Errorf("writes: %+v", w)
	}
}

func TestRouterMovesTheGoodAddressesOfABatch(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	n := p.start("", movesVIP, "{aws_vip: {device_index: 1, address: 10.9.9.9}}", "{aws_vip: {device_index: 1, address: 10.0.2.101}}")
	n.say(router.Master, vrrp(1), vrrp(2), vrrp(3))
	p.awaitAt(ec2test.InterfaceA, theVIP, "10.0.2.101")
	routertest.Await(t, "readiness to name the bad one", func() bool { return strings.Contains(fmt.Sprint(n.routes.Router.Ready()), "10.9.9.9") })
}

func TestRouterRefusesAnUnknownResourceButOutlastsAnOutage(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	_, err := p.try("", "{aws_vip: {device_index: 5, address: 10.0.2.100}}")
	if _, invalid := errors.AsType[config.Problems](err); !invalid || !strings.Contains(err.Error(), "correct device_index") {
		t.Errorf("an unknown device gave %v", err)
	}
	p.Fail("DescribeInstances", ec2test.Internal, ec2test.Denied, ec2test.Internal)
	p.start("", movesVIP).say(router.Master, vrrp(1))
	p.awaitAt(ec2test.InterfaceA, theVIP)
}

func TestRouterReloadKeepsTheStream(t *testing.T) {
	p := newRouterPair(t, ec2test.Options{})
	n := p.start("", movesVIP)
	n.say(router.Master, vrrp(1), vrrp(2))
	n.configure("", movesVIP, "{aws_vip: {device_index: 5, address: 10.0.2.101}}")
	if _, err := n.Reload(t.Context(), n.load); err == nil {
		t.Error("a reload took an unknown device")
	}
	n.configure("allowed_peers: 127.0.0.1", movesVIP, "{aws_vip: {device_index: 1, address: 10.0.2.101}}")
	_, err := n.Reload(t.Context(), n.load)
	must(t, err)
	p.awaitAt(ec2test.InterfaceA, theVIP, "10.0.2.101")
	if w := n.warnings(); len(w) != 1 || !strings.Contains(w[0].Text, "router.allowed_peers") {
		t.Errorf("warnings: %v", w)
	}
}
