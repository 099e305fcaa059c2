package rehearse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/store"
)

// cloud answers from the snapshot what a recovery does not change, and else from the simulator.
// Lists are copied, since a caller may sort what it gets.
type cloud struct {
	sim.Loaded
	// adapter is one level deeper, so that it gets only the calls that are left.
	adapter
	cast   *cast
	starts map[string]start
}

type adapter struct{ compute.Cloud }

func newCloud(c *cast, world sim.Loaded, starts map[string]start) (cloud, error) {
	client, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), world.World.Transport())
	return cloud{world, adapter{client}, c, starts}, err
}

// unread repeats the error that the real cloud gave, if it gave one.
func unread(text string) error {
	if text == "" {
		return nil
	}
	return errors.New(text)
}

func (c cloud) Aggregates(context.Context) ([]inventory.Aggregate, error) {
	return slices.Clone(c.cast.Aggregates), nil
}

func (c cloud) Groups(context.Context) ([]inventory.Group, error) {
	return slices.Clone(c.cast.groups), nil
}

func (c cloud) Flavors(context.Context) ([]inventory.Flavor, error) {
	return slices.Clone(c.cast.Flavors), unread(c.cast.Unread.Flavors)
}

func (c cloud) Images(context.Context) ([]inventory.Image, error) {
	return slices.Clone(c.cast.Images), unread(c.cast.Unread.Images)
}

func (c cloud) Image(_ context.Context, id string) (inventory.Image, error) {
	if i := slices.IndexFunc(c.cast.Images, func(image inventory.Image) bool { return image.ID == id }); i >= 0 {
		return c.cast.Images[i], nil
	}
	return inventory.Image{ID: id}, unread(c.cast.Unread.Images)
}

func (c cloud) Providers(ctx context.Context) ([]inventory.Provider, error) {
	if err := unread(c.cast.Unread.Providers); err != nil {
		return nil, fmt.Errorf("%w: %w", err, inventory.ErrDenied)
	}
	return c.Loaded.Providers(ctx)
}

// Evacuate can read starts: under a rehearsal's clock, the loop decides nothing while a call is under way.
func (c cloud) Evacuate(_ context.Context, id, dest string) error {
	return c.Loaded.Evacuate(id, dest, c.starts[id].order)
}

// device switches a simulated host as its real fence entry would.
type device struct {
	Device
	world sim.Loaded
	host  string
	// trouble is why the daemon cannot use the first level.
	trouble reason.Reason
}

func (d *device) String() string { return d.Name }

func (d *device) Fence(context.Context) (fence.Proof, error) {
	proof := fence.Proof{Device: d.Name, Assumed: d.Blind}
	switch {
	case d.trouble.IsZero():
	case d.Backed && d.trouble.Code != wrongDevice:
		proof.Level, proof.Assumed = 1, false
	default:
		return fence.Proof{}, errors.New(d.trouble.Text)
	}
	return proof, d.world.Switch(d.host, false)
}

func (d *device) Read(_ context.Context, level int) (fence.Power, error) {
	if level == 0 && (d.Blind || !d.trouble.IsZero()) {
		return fence.Unknown, unread(d.trouble.Text)
	}
	return d.world.Power(d.host)
}

func (d *device) PowerOn(context.Context, int) error { return d.world.Switch(d.host, true) }

// Withdraw has nothing to take back: a simulated power-off is over at once.
func (d *device) Withdraw(context.Context) error { return nil }

// records is the store of a controller that starts once and is never restarted, so writes need not be kept.
type records []store.Record

func (r records) List(_ context.Context, kind string) ([]store.Record, error) {
	return slices.DeleteFunc(slices.Clone(r), func(record store.Record) bool { return kind != "" && record.Kind != kind }), nil
}

func (records) Write(context.Context, []store.Record) error { return nil }

// clock is the time of a rehearsal, which moves only between steps.
type clock struct {
	mu sync.Mutex
	at time.Time
}

func (c *clock) now() time.Time { return c.advance(0) }

func (c *clock) advance(d time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at = c.at.Add(d)
	return c.at
}
