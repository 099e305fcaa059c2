package provision

import (
	"context"
	"slices"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/reason"
)

// killWait is how long a service gets to go once its grace is over. One stuck on a dead mount never does.
const killWait = 500 * time.Millisecond

// job is one service of a holder.
type job struct {
	kind, name string
	// spec changes when the job must be started afresh. A job without one is, at each reload.
	spec string
	// stage orders the stop: all of one stage have gone before the next is told.
	stage int
	// grace is how long it may take to stop. With none it is not waited for.
	grace time.Duration
	// run works until ctx ends, and reports through show.
	run func(ctx context.Context, term *lease.Term, show func(func(*Service)))
}

// The address is served until its commands have stopped, which can take seconds.
const (
	stageCommands = iota
	stageDHCP
	stageHTTP
	stages
)

type running struct {
	job
	stop     context.CancelFunc
	done     chan struct{}
	shown    Service // under Role.mu
	failures spell   // likewise
}

// serve runs the jobs that the settings ask for until ctx ends, and then stops them.
func (r *Role) serve(ctx context.Context, term *lease.Term) {
	var all []*running
	for ctx.Err() == nil {
		var s Settings
		r.locked(func() { s = r.settings })
		all = r.reconcile(term, all, r.machine.Jobs(s))
		r.locked(func() {
			if r.services = all; r.state != Holding {
				r.state, r.since, r.waiting = Holding, time.Now(), reason.Reason{}
			}
		})
		select {
		case <-ctx.Done():
		case <-r.reloaded:
		}
	}
	r.enter(Stopping)
	halt(term, all)
}

func (r *Role) reconcile(term *lease.Term, have []*running, want []job) []*running {
	next := make([]*running, len(want))
	var spare []*running
	for _, old := range have {
		i := slices.IndexFunc(want, func(j job) bool { return j.kind == old.kind && j.name == old.name })
		if i >= 0 && old.spec != "" && old.spec == want[i].spec {
			next[i] = old
		} else {
			spare = append(spare, old)
		}
	}
	halt(term, spare)
	for i, j := range want {
		if next[i] != nil {
			continue
		}
		ctx, stop := context.WithCancel(term.Context())
		s := &running{job: j, stop: stop, done: make(chan struct{}), shown: Service{Kind: j.kind, Name: j.name, Detail: "starting"}}
		if old := slices.IndexFunc(spare, func(o *running) bool { return o.kind == j.kind && o.name == j.name }); old >= 0 && j.spec == "" {
			r.locked(func() { s.shown = spare[old].shown }) // an image stays in place while it is checked
		}
		next[i] = s
		go func() {
			defer close(s.done)
			j.run(ctx, term, func(change func(*Service)) {
				r.locked(func() {
					before := s.shown.Restarts
					change(&s.shown)
					if !s.shown.Problem.IsZero() {
						s.shown.Problem.Subject = j.name
					}
					if code := s.shown.Problem.Code; code == codeServiceFailed || code == codeDHCPSetUp {
						r.failed(&s.failures, s.shown.Problem)
					}
					r.metrics.restarts.WithLabelValues(j.kind, j.name).Add(float64(s.shown.Restarts - before))
				})
			})
		}()
	}
	return next
}

// halt stops jobs, and waits for them within their grace. A term that is over leaves them none.
func halt(term *lease.Term, jobs []*running) {
	for stage := range stages {
		told := time.Now()
		for _, j := range jobs {
			if j.stage == stage {
				j.stop()
			}
		}
		for _, j := range jobs {
			if j.stage != stage || j.grace == 0 {
				continue
			}
			select {
			case <-j.done:
				continue
			case <-term.Context().Done():
			case <-time.After(time.Until(told.Add(j.grace))):
			}
			select {
			case <-j.done:
			case <-time.After(killWait):
			}
		}
	}
}

func stopped(jobs []*running) bool {
	return !slices.ContainsFunc(jobs, func(j *running) bool {
		select {
		case <-j.done:
			return false
		default:
			return j.grace > 0
		}
	})
}
