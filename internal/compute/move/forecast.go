package move

import (
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/placement"
)

// Prospect is what would become of one server.
type Prospect struct {
	// Move is Queued, with a Dest, if the server would move.
	Move
	// Rule is set when there is no room for it.
	Rule placement.Rule
	// Away means that it would leave its home domain.
	Away bool
	// Relaxes names the group whose policy would be set aside; Leads means only to move it together.
	Relaxes string
	Leads   bool
}

// Forecast plays a source's moves to their end, on an estimate of room, and sends nothing.
func Forecast(e Env, src Source, hosts []placement.Host) []Prospect {
	p := newPlanner(e, src, hosts)
	p.landed = map[string]string{}
	prospects := make([]Prospect, len(p.moves))
	var place func(i int)
	place = func(i int) {
		m := p.moves[i]
		s := p.sv.Servers[m.ServerID]
		if prospects[i].Move = m; !m.Movable() && !m.busy() {
			return
		}
		c, group := p.fit(m, s), p.sv.Room.Groups[s.ID]
		if c.Hosts == 0 {
			prospects[i].set(e.Now, Waiting, c.Why)
			prospects[i].Rule = c.Rule
			return
		}
		p.room.Take(placement.NeedOf(s), c.Dest)
		p.landed[s.ID] = c.Dest
		prospects[i].Status, prospects[i].Dest, prospects[i].Leads = Queued, c.Dest, c.leads
		prospects[i].Away = c.need.Home != "" && p.Places[c.Dest].Domain != c.need.Home
		if c.relax {
			prospects[i].Relaxes = group.Name
		}
		for j := i + 1; j < len(p.moves) && group.Policy == inventory.Affinity; j++ {
			if prospects[j].ServerID == "" && p.sv.Room.Groups[p.moves[j].ServerID].ID == group.ID {
				place(j)
			}
		}
	}
	for i := range prospects {
		if prospects[i].ServerID == "" {
			place(i)
		}
	}
	return prospects
}
