package check

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/fence"
	"lifeboat/internal/fence/neighbour"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/snapshot"
)

// Compute checks the compute role.
type Compute struct {
	Settings compute.Settings
	// Outlook is a controller's, or compute.Inspect.
	Outlook func(context.Context, compute.Reading) (compute.Outlook, error)
	// Pin is a controller's. Without it, identities are compared with the pins, and none is stored.
	Pin func(context.Context, map[string][]fence.Reading, compute.Neighbours) ([]compute.Pin, error)
	// Devices is kept from check to check. A device is not asked again within Rest.
	Devices *Devices
	Rest    time.Duration
}

// What a cloud or a database may be able to tell besides.
type (
	loginTeller interface {
		Self(ctx context.Context) (openstack.Caller, error)
	}
	volumeTeller interface {
		EncryptedServers(ctx context.Context) (map[string]bool, error)
	}
	grantTeller interface {
		CheckGrants(ctx context.Context) error
	}
)

// Run fails only when ctx ends. What cannot be read is a finding.
func (c Compute) Run(ctx context.Context) (Report, error) {
	began, found := time.Now(), &Findings{Role: role.Compute}
	var cloud *Cloud
	cannotRelax := c.checkDatabase(ctx)
	if !cannotRelax.IsZero() {
		found.Add(Trouble, cannotRelax)
	}
	if e, err := c.read(ctx, found); err != nil {
		found.Add(Trouble, reason.FromError("cloud-unread", err))
	} else {
		e.Outlook.Env.CannotRelax = cmp.Or(e.Outlook.Env.CannotRelax, cannotRelax)
		cloud = Analyse(e, found)
	}
	report := found.Report(began)
	report.Compute = cloud
	return report, context.Cause(ctx)
}

func (c Compute) read(ctx context.Context, found *Findings) (e Evidence, err error) {
	c.checkLogin(ctx, found)
	s, err := snapshot.Take(ctx, c.Settings.Cloud, c.Settings.Policy.Move.Tag)
	if err != nil {
		return e, err
	}
	e.Snapshot = s
	if cinder, ok := c.Settings.Cloud.(volumeTeller); ok && slices.ContainsFunc(s.Servers, func(s inventory.Server) bool { return s.Volumes > 0 }) {
		if e.Encrypted, err = cinder.EncryptedServers(ctx); err != nil {
			found.Add(Trouble, reason.FromError("volumes-unread", err))
		}
	}
	if e.Outlook, err = c.Outlook(ctx, ReadingOf(s)); err != nil {
		return e, err
	}
	if readings := c.Devices.ask(ctx, e.Outlook.Hosts, c.Rest); c.Pin == nil {
		e.Pins, err = e.Outlook.ComparePins(ctx, readings)
	} else if e.Pins, err = c.Pin(ctx, readings, neighbour.Table); err == nil {
		// The readings may have put a device out of use.
		var lost error
		if e.Outlook, lost = c.Outlook(ctx, ReadingOf(s)); lost != nil {
			return e, lost
		}
	}
	if err != nil {
		found.Add(Trouble, reason.FromError("pins-unread", err))
		c.Devices.askAgain()
	}
	e.Devices, e.MACs = c.Devices.known, neighbour.Table()
	return e, nil
}

// ReadingOf returns what the compute role needs of a snapshot.
func ReadingOf(s *snapshot.Snapshot) compute.Reading {
	return compute.Reading{Services: s.Services, Hypervisors: s.Hypervisors, Aggregates: s.Aggregates, Servers: s.Servers,
		Providers: s.Providers, Blind: s.Unread.Providers != ""}
}

// checkLogin looks at the roles, since a login that may read everything may still not evacuate.
func (c Compute) checkLogin(ctx context.Context, found *Findings) {
	keystone, ok := c.Settings.Cloud.(loginTeller)
	if !ok {
		return
	}
	switch self, err := keystone.Self(ctx); {
	case errors.Is(err, inventory.ErrNotSent):
		// There is no token, and the next call says why.
	case err != nil:
		found.Add(Note, reason.New("roles-unread", "Keystone does not say which roles Lifeboat's login has: %v", err))
	case !self.Admin:
		found.Add(Trouble, reason.New("not-admin", "Lifeboat logs in as %s, who is no admin, so Nova would refuse to force a host down or to evacuate", self).
			Fix("give that user the admin role on its project; if Nova's policy lets it do both without, add not-admin to check.accept"))
	}
}

// checkDatabase says why the account, if there is one, could not change a policy.
func (c Compute) checkDatabase(ctx context.Context) reason.Reason {
	if db, ok := c.Settings.GroupDatabase.(grantTeller); ok {
		if err := db.CheckGrants(ctx); err != nil {
			return reason.New("group-database", "the account in Nova's API database cannot change a group's policy").Fix("%v", err)
		}
	}
	return reason.Reason{}
}
