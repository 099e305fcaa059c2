// Package apitest is a compute role with set answers, for testing what lies in front of it.
package apitest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// Compute implements api.Compute. Set its fields before serving it.
type Compute struct {
	View    compute.Status
	History []recovery.Incident
	// Refuse holds the blockers of each host. Force overrides them.
	Refuse map[string][]reason.Reason
	// Stuck is a host whose power never leaves on.
	Stuck          string
	Dead, NotReady error
	// Plans holds the plan for each subject.
	Plans map[string]maintenance.Plan
	// Course is the states of the one job. Each read moves on to the next, and the last stays.
	Course       []maintenance.Job
	ServerGroups []groups.Report

	mu    sync.Mutex
	calls []string
}

// SocketPath returns a path short enough for a socket, which one under t.TempDir may not be.
func SocketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "lb")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// Serve puts the real API in front of c until stop is called.
func Serve(c api.Compute, socket string) (stop func(), err error) {
	l, err := api.Listen(socket)
	if err != nil {
		return nil, err
	}
	s := api.NewServer(api.Roles{Compute: api.ComputeRoutes(c)}.Handler())
	var wg sync.WaitGroup
	wg.Go(func() { _ = s.Serve(l) })
	return func() { s.Close(); wg.Wait() }, nil
}

// Calls returns one line for each command that got through.
func (c *Compute) Calls() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

func (c *Compute) act(host string, force bool, format string, args ...any) error {
	if err := reason.Refuse(c.Refuse[host]...); err != nil && !force {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, fmt.Sprintf(format, args...))
	return nil
}

func (c *Compute) Live() error  { return c.Dead }
func (c *Compute) Ready() error { return c.NotReady }

func (c *Compute) Status(context.Context) (compute.Status, error) { return c.View, nil }

func (c *Compute) Incidents(_ context.Context, past int) ([]recovery.Incident, error) {
	return slices.DeleteFunc(slices.Clone(c.History), func(i recovery.Incident) bool {
		if i.Closed.IsZero() {
			return false
		}
		past--
		return past < 0
	}), nil
}

func (c *Compute) Pause(_ context.Context, host string, d time.Duration, by string) (compute.Pause, error) {
	p := compute.Pause{Host: host, By: by, At: c.View.At}
	if d > 0 {
		p.Until = p.At.Add(d)
	}
	return p, c.act(host, false, "pause host=%s for=%s by=%s", host, d, by)
}

func (c *Compute) Resume(_ context.Context, host, by string) error {
	return c.act(host, false, "resume host=%s by=%s", host, by)
}

func (c *Compute) Recover(_ context.Context, host string, force bool, by string) (recovery.Incident, error) {
	return recovery.Incident{ID: "new", Host: host, Phase: recovery.Fencing},
		c.act(host, force, "recover host=%s force=%t by=%s", host, force, by)
}

func (c *Compute) ConfirmOff(_ context.Context, host, domain, by string) (hosts []string, err error) {
	for _, h := range c.View.Hosts {
		if h.Name == host || domain != "" && h.Zone == domain {
			hosts = append(hosts, h.Name)
		}
	}
	return hosts, c.act(host, false, "confirm-off host=%s domain=%s by=%s", host, domain, by)
}

func (c *Compute) Power(_ context.Context, host string, req compute.PowerRequest, force bool, by string) (fence.Power, error) {
	power := fence.On
	if req == compute.PowerOff && host != c.Stuck {
		power = fence.Off
	}
	return power, c.act(host, force, "power host=%s %s force=%t by=%s", host, req, force, by)
}
