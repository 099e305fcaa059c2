// Package compute is the loop that recovers failed compute hosts: observe, decide, record, act.
package compute

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
	"lifeboat/internal/store"
)

// Options are fixed for a controller's life, except for Settings.
type Options struct {
	Settings Settings
	Store    store.Store
	Self     Self
	// DryRun decides and records, but changes nothing in the cloud or on a BMC.
	DryRun bool
	Log    *slog.Logger
	// Notify, if set, is called on the loop after each event is recorded. It must not block.
	Notify func(Event)
}

// Controller runs the loop. Its methods are safe to call at once. A request
// that is turned down returns a *reason.Refusal. Hosts may be named short or in full.
type Controller struct{}

var errUnbuilt = errors.New("not built yet")

// New loads the stored records.
func New(ctx context.Context, o Options) (*Controller, error) { return nil, errUnbuilt }

// Run works until ctx ends, and returns when all its goroutines have. What is unfinished stays resumable.
func (c *Controller) Run(ctx context.Context) {}

// Reload replaces the settings.
func (c *Controller) Reload(ctx context.Context, s Settings) error { return errUnbuilt }

// Live fails when the loop has hung. It never blocks.
func (c *Controller) Live() error { return errUnbuilt }

// Ready fails when Nova or the store does not answer. It never blocks.
func (c *Controller) Ready() error { return errUnbuilt }

// Status returns the present view.
func (c *Controller) Status(ctx context.Context) (Status, error) { return Status{}, errUnbuilt }

// Incidents returns the open incidents and the history, newest first.
func (c *Controller) Incidents(ctx context.Context) ([]recovery.Incident, error) {
	return nil, errUnbuilt
}

// Pause leaves a host alone, or all hosts if host is empty, for d or, if d is zero, until Resume.
func (c *Controller) Pause(ctx context.Context, host string, d time.Duration, by string) (Pause, error) {
	return Pause{}, errUnbuilt
}

// Resume ends the pause of a host, or the pause of all hosts if host is empty.
func (c *Controller) Resume(ctx context.Context, host, by string) error { return errUnbuilt }

// Recover treats a host as failed, whatever the holds. One that shows life needs force.
// On an open incident it gives failed servers new attempts.
func (c *Controller) Recover(ctx context.Context, host string, force bool, by string) (recovery.Incident, error) {
	return recovery.Incident{}, errUnbuilt
}

// ConfirmOff takes an operator's word as proof that a host, or every host of a
// zone or aggregate, is off. Exactly one of host and domain is set. It returns the hosts.
func (c *Controller) ConfirmOff(ctx context.Context, host, domain, by string) ([]string, error) {
	return nil, errUnbuilt
}

// Power reads or switches a host's supply and returns what it then reads, which
// can take minutes. Switching off a host with running servers needs force.
func (c *Controller) Power(ctx context.Context, host string, req PowerRequest, force bool, by string) (fence.Power, error) {
	return fence.Unknown, errUnbuilt
}
