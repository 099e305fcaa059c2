package novadb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/permit"
)

const (
	tables = "instance_groups g JOIN instance_group_policy p ON p.group_id = g.id"
	// One statement compares and sets. A locking read would not hold across
	// Galera's nodes. The casts make the comparison heed case and spaces.
	swap = "UPDATE " + tables + ` SET g.name = ?, p.policy = ?, p.rules = ?, g.updated_at = UTC_TIMESTAMP(), p.updated_at = UTC_TIMESTAMP()
		WHERE g.uuid = ? AND CAST(g.name AS BINARY) <=> ? AND CAST(p.policy AS BINARY) <=> ? AND CAST(p.rules AS BINARY) <=> ?`
	attempts = 3
)

// Read returns what the rows hold now.
func (db *DB) Read(ctx context.Context, id string) (inventory.GroupSpec, error) {
	var spec inventory.GroupSpec
	err := db.change(ctx, id, func(g group) (row, error) {
		spec = g.spec()
		return g.row, nil
	})
	return spec, err
}

// Update changes a group that is still old, and is not relaxed.
func (db *DB) Update(ctx context.Context, id string, old, next inventory.GroupSpec) error {
	return db.change(ctx, id, func(g group) (row, error) {
		switch {
		case g.relaxed():
			return row{}, refused("the policy of server group %s is set aside for a move; try again when that has ended", id)
		case g.spec() != old:
			return row{}, refused("server group %s was changed meanwhile; look at it, and try again", id)
		}
		return rowOf(next), nil
	})
}

// Relax turns a hard policy into its soft twin, and notes the original in the same row.
func (db *DB) Relax(ctx context.Context, id string) error {
	return db.change(ctx, id, func(g group) (row, error) { return g.relax(), nil })
}

// Restore puts back what Relax found.
func (db *DB) Restore(ctx context.Context, id string) error {
	return db.change(ctx, id, func(g group) (row, error) { return g.original(), nil })
}

// Relaxed returns the originals of all relaxed groups, by ID.
func (db *DB) Relaxed(ctx context.Context) (map[string]inventory.GroupSpec, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	rows, err := db.sql.QueryContext(ctx, "SELECT g.uuid, g.name, p.policy, p.rules FROM "+tables+" WHERE p.rules LIKE ?", notePattern)
	if err != nil {
		return nil, db.explain(err)
	}
	defer rows.Close()
	originals := map[string]inventory.GroupSpec{}
	for rows.Next() {
		var id string
		var r row
		if err := rows.Scan(&id, &r.name, &r.policy, &r.rules); err != nil {
			return nil, db.explain(err)
		}
		// A garbled row holds no note of ours, and must not hide those that do.
		if g, err := r.parse(id); err == nil && g.relaxed() {
			was, _ := g.original().parse(id)
			originals[id] = was.spec()
		}
	}
	if err := rows.Err(); err != nil {
		return nil, db.explain(err)
	}
	return originals, nil
}

func (db *DB) read(ctx context.Context, conn *sql.Conn, id string) (group, error) {
	var r row
	err := conn.QueryRowContext(ctx, "SELECT g.name, p.policy, p.rules FROM "+tables+" WHERE g.uuid = ?", id).Scan(&r.name, &r.policy, &r.rules)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return group{}, failure{fmt.Sprintf("Nova's database at %s has no server group %q", db.address.HostPort, id), inventory.ErrNotFound}
	case err != nil:
		return group{}, db.explain(err)
	}
	return r.parse(id)
}

// change writes what edit makes of a group if that differs, and starts over if another writer came between.
func (db *DB) change(ctx context.Context, id string, edit func(group) (row, error)) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := db.sql.Conn(ctx)
	if err != nil {
		return db.explain(err)
	}
	defer conn.Close()
	for range attempts {
		g, err := db.read(ctx, conn, id)
		if err != nil {
			return err
		}
		next, err := edit(g)
		if err != nil || next == g.row {
			return err
		}
		if err := permit.Check(ctx); err != nil {
			return fmt.Errorf("%w: %w", inventory.ErrNotSent, err)
		}
		result, err := conn.ExecContext(ctx, swap, next.name, next.policy, next.rules, id, g.name, g.policy, g.rules)
		if serverError(err) == deadlock {
			continue
		} else if err != nil {
			return db.explain(err)
		}
		if matched, err := result.RowsAffected(); err != nil || matched > 0 {
			return err
		}
	}
	return refused("another client keeps changing server group %s; try again", id)
}
