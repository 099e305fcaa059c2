package scenario

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
)

func health(l *line) sim.Health {
	word := l.word()
	all := []sim.Health{sim.Up, sim.Down, sim.Hanging}
	i := slices.IndexFunc(all, func(h sim.Health) bool { return h.String() == word })
	if i < 0 {
		l.failf("%q is not up, down or hanging", word)
		return sim.Up
	}
	return all[i]
}

// do carries out one line.
func (r *run) do(l *line) {
	w := r.world
	each := map[string]func(string) error{
		"crash": w.Crash, "wreck": w.Wreck, "hang": w.Hang, "kill-agent": w.KillAgent, "cut": w.Cut, "reboot": w.Reboot,
		"comes-on": w.PowerOn, "restore": w.Restore, "enable": w.Enable, "stop": w.Stop, "start": w.Start, "delete": w.Delete,
		"rename": w.Rename, "crash-guest": w.CrashGuest, "lose-guest": w.LoseGuest, "pause": w.Pause,
		"force-down":  func(host string) error { return w.ForceDown(host, true) },
		"fail-spawns": func(host string) error { return w.FailSpawns(host, true) },
		"mend-spawns": func(host string) error { return w.FailSpawns(host, false) },
		// A panic loses the guests and leaves the host on and silent.
		"panic":            func(host string) error { return errors.Join(w.Wreck(host), w.PowerOn(host)) },
		"lock":             func(server string) error { return w.LockAsAdmin(server, "") },
		"migrate-anywhere": func(server string) error { return w.LiveMigrate(server, "") },
		"waive":            func(host string) error { return w.Waive(host, true) },
	}
	if act, ok := each[l.verb]; ok {
		free := l.flag("may-fail")
		for _, name := range l.rest() {
			if l.verb == "restore" {
				r.packets.set(name, false)
			}
			if err := act(name); !free {
				l.note(err)
			}
		}
		return
	}
	switch l.verb {
	case "disable":
		free := l.flag("may-fail")
		if err := w.Disable(l.word(), strings.ReplaceAll(l.str("reason"), "+", " ")); !free {
			l.note(err)
		}
	case "label":
		w.LabelAggregate(l.word(), l.pairs("metadata"))
	case "kdump":
		h, _ := w.Host(l.word())
		// Without that flag, the packets are a stranger's if the host lives.
		genuine := !l.flag("if-panicked") || h.Broken && !h.Alive
		r.packets.set(h.Name, health(l) == sim.Up && genuine)
	case "heartbeats":
		r.packets.set("", health(l) == sim.Up)
	case "cut-network":
		host, _ := w.Host(l.word())
		w.CutAddress(host.Address, true)
	case "second-network":
		host, _ := w.Host(l.word())
		w.CutAddress(host.SecondAddress, health(l) != sim.Up)
	case "migrate":
		l.note(w.LiveMigrate(l.word(), l.str("to")))
	case "await-jobs":
		l.note(r.awaitJobs())
	case "bmc":
		l.note(w.SetBMC(l.word(), health(l)))
	case "pdu":
		l.note(w.SetPDU(l.word(), health(l)))
	case "miswire":
		l.note(w.Miswire(l.word(), l.word()))
	case "part":
		l.note(w.SetPart(sim.Part(l.word()), health(l)))
	case "cell":
		l.note(w.SetCellDown(l.word(), health(l) != sim.Up))
	case "isolate", "reconnect":
		w.Isolate(l.verb == "isolate")
	case "network":
		r.network.set(l)
	case "settle":
		r.settle(l)
	case "lose-reply":
		w.LoseNextEvacuateReply(true)
	case "delay-request":
		w.DelayNextEvacuate(l.duration("by", 0))
	case "before-evacuate":
		// The next line to happen is the tenant's, between our last read and our request.
		tenant := &line{number: l.number, text: l.word() + " " + l.word()}
		r.beforeEvacuate.Store(&tenant.text)
	case "store":
		r.store.set(health(l))
	case "lifeboat":
		r.command(l)
	case "expect":
		r.expect(l)
	default:
		if !r.stage(l) {
			l.failf("unknown verb")
		}
	}
}

const operator = "admin"

// command does what an operator, or fate, does to the daemon.
func (r *run) command(l *line) {
	if r.daemon() == nil {
		l.failf("Lifeboat has not started yet; give the line a time")
		return
	}
	switch word := l.word(); word {
	case "kill":
		r.daemon().kill()
	case "dies":
		r.death.Store(&death{r.steps.Load() + int64(l.int("in-steps", 1)), l.duration("for", time.Second), l.flag("forget")})
	case "start":
		forget := l.flag("forget")
		r.forgot = r.forgot || forget
		l.note(r.start(forget))
	case "reload":
		settings, err := r.settings(r.daemon())
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := errors.Join(err, r.daemon().Reload(ctx, settings)); !l.flag("may-fail") {
			l.note(err)
		}
	default:
		if l.flag("may-fail") {
			// Nor does the story wait for it.
			command := *l
			l.words, l.opts = nil, nil
			r.lives.Go(func() { _ = r.request(word, &command) })
			return
		}
		want, fails := l.str("refused"), l.flag("fails")
		var refusal *reason.Refusal
		switch err := r.request(word, l); {
		case errors.As(err, &refusal) && refusal.Blockers[0].Code == want, fails && err != nil:
		case err == nil && (want != "" || fails):
			l.failf("it was not refused")
		default:
			l.note(err)
		}
	}
}

func (r *run) request(word string, l *line) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	c := r.daemon()
	switch word {
	case "pause":
		_, err = c.Pause(ctx, l.word(), l.duration("for", 0), operator)
	case "resume":
		err = c.Resume(ctx, l.word(), operator)
	case "recover":
		host := l.word()
		if _, err = c.Recover(ctx, host, l.flag("force"), operator); err == nil || c.ctx.Err() != nil {
			// A daemon that died may have recorded the order.
			err = errors.Join(err, r.world.OrderOff(host))
		}
	case "confirm-off":
		host := l.word()
		if h, _ := r.world.Host(host); l.flag("if-off") && h.Powered {
			return nil
		}
		_, err = c.ConfirmOff(ctx, host, l.str("domain"), operator)
	case "power":
		_, err = c.Power(ctx, l.word(), compute.PowerRequest(l.word()), l.flag("force"), operator)
	default:
		err = errors.New("unknown command")
		if command := r.planned(word, l); command != nil {
			err = r.insist(command)
		}
	}
	return err
}
