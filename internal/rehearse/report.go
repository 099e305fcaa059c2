package rehearse

import (
	"cmp"
	"context"
	"slices"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/snapshot"
)

// result takes where each server is, and whether it runs, from the simulator, and only the reasons from the controller.
func (r *run) result(ctx context.Context, status compute.Status) Result {
	result := Result{Taken: r.Taken, Holds: status.Holds, Moves: []Move{}, Down: []Stay{}, Idle: []Stay{}}
	hosts, moves := make(map[string]compute.HostStatus, len(status.Hosts)), map[string]move.Move{}
	for _, h := range status.Hosts {
		hosts[h.Name] = h
		for _, m := range h.Servers {
			moves[m.ServerID] = m
		}
	}
	for _, name := range r.failed {
		h := Host{Name: name, Domain: hosts[name].Domain, Fenced: r.fenced[name]}
		if !h.Fenced {
			h.Why = r.unfenced(hosts[name])
		}
		result.Hosts = append(result.Hosts, h)
	}
	storage := r.storage()
	for _, before := range r.victims {
		i, _ := slices.BinarySearch(r.failed, before.Host)
		h, m := &result.Hosts[i], moves[before.ID]
		after, _ := r.cloud.Server(ctx, before.ID) // every victim was loaded, and none is deleted
		server := Server{ID: before.ID, Name: before.Name, Host: before.Host, Priority: m.Priority}
		moved := after.Host != before.Host
		if moved {
			h.Moved, result.Moves = h.Moved+1, append(result.Moves, r.move(server, after, m.Home, hosts[after.Host].Domain, storage.LosesDiskAt(before, after.Host)))
			if marks.Reserved(r.services[after.Host].Flags) {
				h.Spare = cmp.Or(h.Spare, after.Host)
			}
		}
		switch stay := (Stay{server, why(m, *h, hosts[h.Name].Why)}); {
		case snapshot.Runs(before) && (!moved || !snapshot.Runs(after)):
			h.Down, result.Down = h.Down+1, append(result.Down, stay)
		case !moved:
			h.Idle, result.Idle = h.Idle+1, append(result.Idle, stay)
		}
	}
	r.order(result.Moves)
	for _, stays := range [][]Stay{result.Down, result.Idle} {
		slices.SortStableFunc(stays, func(a, b Stay) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(b.Priority, a.Priority)) })
	}
	result.Warnings, result.Limits = r.warnings(status), r.limits(result)
	return result
}

// unfenced prefers the daemon's own words on a device, which have the remedy.
func (r *run) unfenced(h compute.HostStatus) reason.Reason {
	if trouble, ok := r.daemon().Devices[h.Name]; ok && h.Why.Code == "fence-failed" {
		return trouble
	}
	return h.Why
}

// why gives a server's own obstacle if it has one, and else its host's.
func why(m move.Move, h Host, state reason.Reason) reason.Reason {
	switch {
	case m.Status == move.Moved:
		return reason.New("recovery-action", "it is moved to %s and stopped there, as its owner asked", m.Dest)
	case m.Status == "" || m.Status == move.Queued && m.Reason.Code == "queued":
		return cmp.Or(h.Why, state)
	}
	return m.Reason
}

func (r *run) move(s Server, after inventory.Server, home, domain string, rebuilt bool) Move {
	m := Move{Server: s, To: after.Host, Estimate: !r.starts[s.ID].named, Domain: domain, Away: home != "" && home != domain,
		Rebuilt: rebuilt, Stopped: !snapshot.Runs(after)}
	if i := slices.IndexFunc(r.groups, func(g inventory.Group) bool { return g.ID == r.starts[s.ID].relaxed }); i >= 0 {
		m.Relaxed = r.groups[i].Name
	}
	return m
}

// storage is as much of the mover's view as says which hosts share disks.
func (r *run) storage() move.Env {
	e := move.Env{Policy: r.setup.Policy.Move, Pools: map[string][]string{}}
	for _, a := range r.Aggregates {
		if slices.Contains(e.Policy.SharedStorage, a.Name) {
			for _, host := range a.Hosts {
				e.Pools[host] = append(e.Pools[host], a.Name)
			}
		}
	}
	return e
}

// order sorts moves as they began, and numbers their waves.
func (r *run) order(moves []Move) {
	slices.SortFunc(moves, func(a, b Move) int {
		first, second := r.starts[a.ID], r.starts[b.ID]
		return cmp.Or(first.at.Compare(second.at), cmp.Compare(b.Priority, a.Priority), cmp.Compare(first.order, second.order))
	})
	wave := 0
	for i := range moves {
		if i == 0 || !r.starts[moves[i].ID].at.Equal(r.starts[moves[i-1].ID].at) {
			wave++
		}
		moves[i].Wave = wave
	}
}
