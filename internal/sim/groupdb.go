package sim

import (
	"context"
	"fmt"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/permit"
)

// databaseTimeout bounds a call to a database that hangs.
const databaseTimeout = 10 * time.Second

// GroupDatabase is the controller's account on Nova's API database. A change
// binds the next scheduling or late check. The part Database fails it alone, and not Nova.
type GroupDatabase struct{ w *World }

// GroupDatabase returns the account.
func (w *World) GroupDatabase() GroupDatabase { return GroupDatabase{w} }

// transact runs f under the lock. A caller that gives up first changes nothing.
func (db GroupDatabase) transact(ctx context.Context, f func() error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	for w := db.w; ctx.Err() == nil; {
		leave := w.enter()
		health, mended := w.parts[Database], w.mended
		if health == Down || w.isClosed() {
			leave()
			return fmt.Errorf("the database of Nova's API refuses connections: %w", inventory.ErrNotSent)
		}
		if health == Up {
			err := f()
			leave()
			return err
		}
		leave()
		select {
		case <-mended:
		case <-w.closed:
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("no answer from the database of Nova's API: %w", ctx.Err())
}

func (db GroupDatabase) onGroup(ctx context.Context, id string, f func(*group) error) error {
	return db.transact(ctx, func() error {
		g := db.w.groupByID(id)
		if g == nil {
			return fmt.Errorf("server group %s: %w", id, inventory.ErrNotFound)
		}
		return f(g)
	})
}

func (db GroupDatabase) write(ctx context.Context, id string, f func(*group) error) error {
	if err := permit.Check(ctx); err != nil {
		return fmt.Errorf("%w: %w", inventory.ErrNotSent, err)
	}
	return db.onGroup(ctx, id, f)
}

func (spec GroupSpec) row() inventory.GroupSpec {
	return inventory.GroupSpec{Name: spec.Name, Policy: inventory.GroupPolicy(spec.Policy), MaxPerHost: spec.MaxPerHost}
}

// Read returns what the rows hold now.
func (db GroupDatabase) Read(ctx context.Context, id string) (spec inventory.GroupSpec, err error) {
	err = db.onGroup(ctx, id, func(g *group) error {
		spec = g.row()
		return nil
	})
	return spec, err
}

// Update changes a group that is still old, and not relaxed.
func (db GroupDatabase) Update(ctx context.Context, id string, old, next inventory.GroupSpec) error {
	return db.write(ctx, id, func(g *group) error {
		if g.original != nil || g.row() != old {
			return fmt.Errorf("server group %s is relaxed, or has changed meanwhile: %w", id, inventory.ErrRefused)
		}
		g.GroupSpec = GroupSpec{next.Name, Policy(next.Policy), next.MaxPerHost}
		db.w.log(nil, "group-updated", g.key+" "+string(g.Policy))
		return nil
	})
}

// Relax turns a hard policy into its soft twin.
func (db GroupDatabase) Relax(ctx context.Context, id string) error {
	return db.write(ctx, id, func(g *group) error {
		if soft, hard := map[Policy]Policy{Affinity: SoftAffinity, AntiAffinity: SoftAntiAffinity}[g.Policy]; hard {
			g.original, g.Policy, g.MaxPerHost = new(g.GroupSpec), soft, 0
			db.w.log(nil, "group-relaxed", g.key)
		}
		return nil
	})
}

// Restore puts back what Relax found.
func (db GroupDatabase) Restore(ctx context.Context, id string) error {
	return db.write(ctx, id, func(g *group) error {
		if g.original != nil {
			g.GroupSpec, g.original = *g.original, nil
			db.w.log(nil, "group-restored", g.key)
		}
		return nil
	})
}

// Relaxed returns the originals of all relaxed groups, by ID.
func (db GroupDatabase) Relaxed(ctx context.Context) (originals map[string]inventory.GroupSpec, err error) {
	err = db.transact(ctx, func() error {
		originals = map[string]inventory.GroupSpec{}
		for _, g := range db.w.groups {
			if g.original != nil {
				originals[g.id] = g.original.row()
			}
		}
		return nil
	})
	return originals, err
}
