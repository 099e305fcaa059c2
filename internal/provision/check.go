package provision

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"lifeboat/internal/reason"
)

// Check says why this machine could not hold the address, without a role that runs. It changes nothing.
func Check(ctx context.Context, o Options) (problems []reason.Reason) {
	n := &node{settings: o.Settings, name: o.Node, dryRun: true, log: o.Log}
	add := func(code string, err error) {
		if p, ok := errors.AsType[problem](err); ok {
			problems = append(problems, p.Reason)
		} else if err != nil {
			problems = append(problems, reason.FromError(code, err))
		}
	}
	err := n.locate()
	if err == nil {
		// dnsmasq is given the interface's name.
		add("program", n.Vet(ctx, o.Settings))
		err = n.Carrier()
	}
	add("interface", err)
	if err := writable(ctx, o.Settings.SharedDir, o.Settings.Lease); err != nil {
		add("", problem{reason.New("shared-dir", "%s takes no writes from this user: %v", o.Settings.SharedDir, err).Fix("mount it, and let Lifeboat's user write to it")})
	}
	if _, missing := fencerOf(o.Fencers, o.Node); o.Settings.FencePrevious && !missing.IsZero() {
		problems = append(problems, missing)
	}
	return problems
}

// writable gives up on a mount that hangs.
func writable(ctx context.Context, dir string, wait time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, wait, errors.New("it does not answer"))
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- unix.Access(dir+"/.", unix.W_OK) }()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
