package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"lifeboat/internal/compute/inventory"
)

// Nova's migration_type values. A live migration's action has the same name.
const (
	typeLive = "live-migration"
	typeCold = "migration"
)

// destination's host is null when Nova is to choose.
type destination struct {
	Host *string `json:"host"`
}

func to(host string) destination {
	if host == "" {
		return destination{}
	}
	return destination{&host}
}

type liveMigration struct {
	destination
	Block string `json:"block_migration"`
}

// LiveMigrate returns before scheduling. Nova copies the disks that the hosts do not share.
func (c *Client) LiveMigrate(ctx context.Context, id, dest string) error {
	return c.act(ctx, "live-migrate the server", id, serverAction{LiveMigrate: &liveMigration{to(dest), "auto"}})
}

// ColdMigrate returns before scheduling. A running server is shut down for the move.
func (c *Client) ColdMigrate(ctx context.Context, id, dest string) error {
	return c.act(ctx, "cold-migrate the server", id, serverAction{ColdMigrate: new(to(dest))})
}

// ConfirmMigration ends a cold migration that has landed. Its source must be up.
func (c *Client) ConfirmMigration(ctx context.Context, id string) error {
	return c.act(ctx, "confirm the migration", id, serverAction{Confirm: null})
}

// AbortMigration asks Nova to give up a live migration that is queued, preparing or running.
func (c *Client) AbortMigration(ctx context.Context, id string, migration int64) error {
	path := fmt.Sprintf("%s/migrations/%d", serverPath(id), migration)
	return c.do(ctx, novaWrite("abort the live migration", http.MethodDelete, path, nil), nil)
}

// Migrations returns the records of live and cold migrations from a source whose ID is above after, newest first.
func (c *Client) Migrations(ctx context.Context, source string, after int64) ([]inventory.Migration, error) {
	// Nova's filter takes only one type.
	rows, err := c.records(ctx, "list migrations", url.Values{"source_compute": {source}}, after)
	if err != nil {
		return nil, err
	}
	tok, err := c.keys.token(ctx, nil)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(r migrationRow) bool { return r.Type != typeLive && r.Type != typeCold })
	return convert(rows, func(r migrationRow) inventory.Migration {
		m := r.value()
		m.Foreign = r.UserID != "" && tok.userID != "" && r.UserID != tok.userID
		return m
	}), nil
}

// judgeLiveMigrations corrects Failed from the records. Nova flags an action
// when one destination turns it down though the next takes it, and not when
// the hypervisor gives up.
func (c *Client) judgeLiveMigrations(ctx context.Context, serverID string, actions []inventory.Action) error {
	var live []*inventory.Action
	for i := range actions {
		if actions[i].Name == typeLive {
			live = append(live, &actions[i])
		}
	}
	if len(live) == 0 {
		return nil
	}
	rows, err := c.records(ctx, "list the server's migrations", url.Values{"instance_uuid": {serverID}, "migration_type": {typeLive}}, 0)
	if err != nil {
		return err
	}
	// Records name no request, so they pair with actions by order. A record that
	// is older than the page of actions has no partner, nor has a request that
	// still waits for the conductor.
	if len(actions) == latest {
		rows = slices.DeleteFunc(rows, func(r migrationRow) bool { return r.Created.Before(live[len(live)-1].At) })
	}
	if len(rows) == len(live)-1 {
		live = live[1:]
	}
	if len(rows) == len(live) {
		for i, row := range rows {
			// The conductor ends a record before it writes the cause, and only then flags the action.
			live[i].Failed = row.value().Failed() && (row.Dest != "" || live[i].Failed)
		}
	}
	return nil
}
