package daemon

import (
	"context"
	"errors"
	"time"

	"lifeboat/internal/api"
	"lifeboat/internal/check"
	"lifeboat/internal/compute"
	"lifeboat/internal/reason"
)

const (
	// identityRest is how often a repeated check asks a working fence device anything.
	identityRest = 24 * time.Hour
	// askedRest is the same for a check that is asked for, which a read-only token can do in a loop.
	askedRest = 5 * time.Minute
	// settleWait bounds the wait for witnesses that have not been asked yet.
	settleWait = 20 * time.Second
	// askedShare keeps the checks that are asked for during a recovery to this part of the time.
	askedShare = 4
)

var errRecovering = errors.New("a recovery is under way")

// termChecks are the checks of the compute role in one term.
type termChecks struct {
	*keeper
	leader  *leader
	devices check.Devices
	// rested is when a check may next be asked for during a recovery. The keeper's turn guards it.
	rested time.Time
}

// checkRoutes is called once per term, before anything else can see the leader. A follower passes these routes on.
func (l *leader) checkRoutes() []api.Route {
	t := &termChecks{leader: l}
	t.keeper = newKeeper(t.checkCloud)
	l.checks = t
	return api.ComputeCheckRoutes(t)
}

func (t *termChecks) checkCloud(ctx context.Context, asked bool) (check.Report, error) {
	l := t.leader
	for began := time.Now(); time.Since(began) < settleWait; {
		if now, err := l.Activity(ctx); err != nil || !now.Starting || !pause(ctx) {
			break
		}
	}
	c := check.Compute{Outlook: l.Outlook, Pin: l.Pin, Devices: &t.devices, Rest: identityRest}
	if now, _ := l.Activity(ctx); asked && !now.Recovering {
		c.Rest = askedRest
	} else if asked {
		// Read-only tokens can ask, and the recovery needs Nova and the BMCs more.
		began := time.Now()
		if wait := t.rested.Sub(began); wait > 0 {
			return check.Report{}, reason.Refuse(reason.New("recovering", "%v, and the cloud has just been checked", errRecovering).
				Fix("try again in %s, or when `lifeboat status` shows that it has ended", wait.Round(time.Second)))
		}
		defer func() { t.rested = time.Now().Add(max(lookAgain, askedShare*time.Since(began))) }()
	}
	l.role.mu.Lock()
	c.Settings = l.role.adapters.settings
	l.role.mu.Unlock()
	defer beFrugal()()
	return c.Run(ctx)
}

// Check gives its memory back once the answer has been sent.
func (t *termChecks) Check(ctx context.Context) (check.Report, error) {
	context.AfterFunc(ctx, giveBack)
	return t.keeper.Check(ctx)
}

// repeat returns false if it gave way to a recovery, before it began or as soon as one did.
func (t *termChecks) repeat(parent context.Context) bool {
	ctx, stop := context.WithCancelCause(t.leader.ctx)
	defer stop(nil)
	defer context.AfterFunc(parent, func() { stop(nil) })()
	calm := func(now compute.Activity, err error) bool { return err == nil && !now.Recovering }
	if !calm(t.leader.Activity(ctx)) {
		return false
	}
	go func() {
		for pause(ctx) {
			if !calm(t.leader.Activity(ctx)) {
				stop(errRecovering)
			}
		}
	}()
	defer giveBack()
	_, err := t.run(ctx, false)
	return err == nil
}
