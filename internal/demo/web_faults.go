package demo

import (
	"context"
	"errors"
	"slices"

	"lifeboat/internal/api"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
)

// vandal does what a visitor asks to the simulated cloud.
type vandal struct {
	world   *sim.World
	started chan struct{} // closed once compute is set
	compute api.Compute
}

type fault struct {
	api.Fault
	do func(ctx context.Context, host string) error
}

func (v *vandal) faults() []fault {
	w := v.world
	onHost := func(name, label, expect string, do func(host string) error) fault {
		return fault{api.Fault{Name: name, Label: label, OnHost: true, Expect: expect}, func(_ context.Context, host string) error { return do(host) }}
	}
	job := func(kind maintenance.Kind, label, expect string) fault {
		return fault{api.Fault{Name: string(kind), Label: label, OnHost: true, Expect: expect}, func(ctx context.Context, host string) error {
			<-v.started
			_, err := v.compute.StartJob(ctx, maintenance.Request{Kind: kind, Subject: host, BringBack: kind == maintenance.Release}, api.Caller(ctx))
			return err
		}}
	}
	return []fault{
		onHost("crash", "Cut its power", "Its BMC reads off, so the recovery starts within seconds.", w.Crash),
		onHost("hang", "Hang it", "It still has power, so Lifeboat waits out 20 s of silence before it fences.", w.Hang),
		onHost("hang-with-bmc", "Hang it and its BMC", "After 20 s the fence fails. Nothing moves without proof, until you repair it.",
			func(host string) error { return errors.Join(w.SetBMC(host, sim.Down), w.Hang(host)) }),
		onHost("kill-agent", "Kill nova-compute", "Its guests still run, so it is marked degraded and is not fenced.", w.KillAgent),
		job(maintenance.Drain, "Drain it", "A job locks it and migrates its servers."),
		job(maintenance.Release, "Release it", "A job unlocks a drained host and brings its servers back."),
		{api.Fault{Name: "nova-down", Label: "Stop Nova", Expect: "Unknown is not dead: Lifeboat holds all fencing."},
			func(context.Context, string) error { return w.SetPart(sim.NovaAPI, sim.Down) }},
		{api.Fault{Name: "repair", Label: "Repair everything", Expect: "What was waiting goes on by itself."}, v.repair},
	}
}

func (v *vandal) repair(context.Context, string) error {
	err := v.world.SetPart(sim.NovaAPI, sim.Up)
	for _, h := range v.world.Hosts() {
		err = errors.Join(err, v.world.SetBMC(h.Name, sim.Up))
		// One that is off may have been fenced, and is Lifeboat's to power on.
		if h.Powered {
			err = errors.Join(err, v.world.Restore(h.Name))
		}
	}
	return err
}

func (v *vandal) Faults(context.Context) (all []api.Fault, _ error) {
	for _, f := range v.faults() {
		all = append(all, f.Fault)
	}
	return all, nil
}

func (v *vandal) Break(ctx context.Context, r api.BreakRequest) (api.Fault, error) {
	all := v.faults()
	i := slices.IndexFunc(all, func(f fault) bool { return f.Name == r.Fault })
	if i < 0 {
		return api.Fault{}, reason.Refuse(reason.New("no-such-fault", "there is no fault %q", r.Fault).Fix("GET /v1/demo lists them"))
	}
	if _, known := v.world.Host(r.Host); all[i].OnHost && !known {
		return api.Fault{}, reason.Refuse(reason.New("no-such-host", "the simulated cloud has no host %q", r.Host).Fix("name one that the status lists"))
	}
	return all[i].Fault, all[i].do(ctx, r.Host)
}
