package api

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"lifeboat/internal/openstack"
)

// keystoneHeader is where OpenStack's clients put a token.
const keystoneHeader = "X-Auth-Token"

// maxChecks is how many tokens Keystone is asked about at once, since anyone can send one.
const maxChecks = 16

// ErrBusy means that too many tokens are being checked.
var ErrBusy = errors.New("too many requests at once; try again")

// errNoKeystone is all that a stranger may learn of the cause.
var errNoKeystone = errors.New("the token could not be checked with Keystone; try again, or read Lifeboat's log")

// Validator is Keystone, on the terms of openstack.Client.
type Validator func(ctx context.Context, token string) (openstack.Caller, error)

// Gate tells who is behind a Keystone token.
type Gate struct {
	validate Validator
	log      *slog.Logger
	checks   chan struct{}
	warnings rate.Sometimes
}

// NewGate returns a gate that asks about every request, so a revoked token stops working at once.
func NewGate(validate Validator, log *slog.Logger) *Gate {
	return &Gate{validate: validate, log: log, checks: make(chan struct{}, maxChecks), warnings: rate.Sometimes{Interval: time.Minute}}
}

// Identify fails with openstack.ErrBadToken, with ErrBusy, or because Keystone did not answer. Its errors can be shown to anyone.
func (g *Gate) Identify(ctx context.Context, token string) (openstack.Caller, error) {
	if token == "" || strings.HasPrefix(token, TokenPrefix) {
		return openstack.Caller{}, openstack.ErrBadToken
	}
	select {
	case g.checks <- struct{}{}:
		defer func() { <-g.checks }()
	default:
		return openstack.Caller{}, ErrBusy
	}
	caller, err := g.validate(ctx, token)
	if err == nil && caller.Admin {
		vouch(ctx)
	}
	if err == nil || errors.Is(err, openstack.ErrBadToken) {
		return caller, err
	}
	if ctx.Err() == nil {
		g.warnings.Do(func() { g.log.Warn("cannot check callers' tokens", "error", err) })
	}
	return openstack.Caller{}, errNoKeystone
}
