// Package role says what the daemon needs of a role, and what the roles record in common.
package role

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

// Health is what monitoring sees of a role. No method blocks for long.
type Health interface {
	// Live fails only when a restart would help.
	Live() error
	// Ready fails while the role could not do its job.
	Ready() error
	// Collector is asked for once. Its metrics' names start with lifeboat_ and are the role's alone.
	Collector() prometheus.Collector
}

// Role is one job of the daemon.
type Role interface {
	Health
	// Run works until ctx ends, then releases what it holds and returns nil. An earlier return stops the daemon.
	Run(ctx context.Context) error
}

// Reporter is a role whose status is S. Its methods are safe to call at once, before Run too.
type Reporter[S any] interface {
	Role
	Status(ctx context.Context) (S, error)
	// Incidents returns the newest first.
	Incidents(ctx context.Context) ([]Incident, error)
}
