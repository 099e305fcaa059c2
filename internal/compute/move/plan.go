package move

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

// Source is the moves from one failed host, or of one job, with its latest survey.
type Source struct {
	Moves  []Move
	Survey *Survey // nil before the first
	// Sending is false when its queued servers are not about to leave, and so keep no room.
	Sending bool
	// Target, if set, is the destination of each first attempt that fits there.
	Target string
}

var inLine = reason.New("queued", "waiting for its turn")

// planner shares room and turns among the servers of every failed host.
type planner struct {
	Env
	sv     *Survey
	moves  []Move
	room   *placement.Room
	flying int
	target string
	// own counts this source's moves in flight, and lastSent is its latest request.
	own      int
	lastSent time.Time
	// turn is the source's first server that is moving or queued.
	turn *Move
	busy map[string]bool // hard groups that have a member on its way
	// bound holds the hosts to which each group's members are on their way, and led the groups whose room is claimed whole.
	bound map[string][]string
	led   map[string]bool
	// landed holds the hosts that a forecast has given to servers.
	landed map[string]string
	// rivals are the queued servers of other hosts that have not been given their room yet.
	rivals []rival
	// peers holds the highest priority queued on each other host.
	peers []int
	// behind is set once a server must wait for room or a turn. All after it must too.
	behind reason.Reason
	// scarce, if set, reports that who stays down could depend on the hosts that Nova picks.
	scarce func() bool
}

type rival struct {
	*Move
	survey *Survey
}

func newPlanner(e Env, src Source, hosts []placement.Host) *planner {
	return &planner{Env: e, sv: src.Survey, moves: slices.Clone(src.Moves), target: src.Target, room: placement.NewRoom(hosts),
		busy: map[string]bool{}, bound: map[string][]string{}, led: map[string]bool{}}
}

// Plan decides, from a survey with Room, which of a source's servers can move,
// and if the source is sending, returns the requests for those whose turn it is.
// Hosts are those that Nova would schedule to.
func Plan(e Env, src Source, hosts []placement.Host, others []Source) ([]Move, []Command) {
	p := newPlanner(e, src, hosts)
	if e.Job == nil {
		p.scarce = sync.OnceValue(func() bool { return !p.allFit(hosts, append(slices.Clip(others), src)) })
	}
	p.account(src)
	p.own = p.flying
	lowest := math.MaxInt
	for _, m := range src.Moves {
		lowest = min(lowest, m.Priority)
		if m.Tracking.SentAt.After(p.lastSent) {
			p.lastSent = m.Tracking.SentAt
		}
	}
	for _, other := range others {
		p.account(other)
		p.addRivals(other, lowest)
	}
	slices.SortStableFunc(p.rivals, func(a, b rival) int { return cmp.Compare(b.Priority, a.Priority) })

	var commands []Command
	for _, m := range p.order() {
		s, read := p.sv.Servers[m.ServerID]
		if read && !m.Tracking.Settled && (m.Movable() || m.Status == Failed) {
			if c, send := p.plan(m, s, src.Sending); send {
				commands = append(commands, c)
			}
		}
		if p.turn == nil && (m.Status == Queued || e.Policy.TakesTurn(*m, e.Now)) {
			p.turn = m
		}
	}
	return p.moves, commands
}

// allFit reports that every server which is about to leave will find room, whichever hosts Nova picks.
func (p *planner) allFit(hosts []placement.Host, sources []Source) bool {
	room := placement.NewRoom(hosts)
	for _, src := range sources {
		if !src.Sending || src.Survey == nil {
			continue
		}
		for _, m := range src.Moves {
			if s, read := src.Survey.Servers[m.ServerID]; read && (m.Movable() || m.Status == Moving) {
				need := p.need(m, s, src.Survey.Room)
				if src.Survey.Room != nil && src.Survey.Room.Groups[s.ID].Policy == inventory.Affinity {
					// It goes where its group goes, which can be anywhere.
					need.Group = nil
				}
				room.Claim(need, "")
			}
		}
	}
	return room.Ample()
}

// order puts first the members of affinity groups that have begun to move: only one host will do for them.
func (p *planner) order() []*Move {
	var first, rest []*Move
	for i := range p.moves {
		if m := &p.moves[i]; m.Movable() && p.follows(m.ServerID) {
			first = append(first, m)
		} else {
			rest = append(rest, m)
		}
	}
	return append(first, rest...)
}

// account notes the moves that the survey's room and groups may not show.
func (p *planner) account(src Source) {
	for _, m := range src.Moves {
		t := m.Tracking
		if m.Status == Moving {
			if group, ok := p.sv.Room.Groups[m.ServerID]; ok {
				// A migration can last long, so a recovery only keeps clear of its destination.
				passable := p.Job == nil && m.From != "" && m.Dest != "" && group.Policy == inventory.AntiAffinity
				p.busy[group.ID] = p.busy[group.ID] || !passable
			}
			p.bind(m.ServerID, m.Dest)
			if !p.Policy.TakesTurn(m, p.Now) {
				continue
			}
			// Planned work and recoveries take no turns from each other.
			if (m.From == "") == (p.Job == nil) {
				p.flying++
			}
		} else if m.Status != Moved && m.Status != Stopping {
			continue
		}
		if group, ok := p.sv.Room.Groups[m.ServerID]; ok && p.sv.Room.Members[m.ServerID].Host != m.Dest {
			p.busy[group.ID] = p.busy[group.ID] || m.Since.After(p.sv.At)
		}
		if src.Survey != nil && (t.ClaimedAt.IsZero() || t.ClaimedAt.After(p.sv.At)) {
			if s, ok := src.Survey.sized(m.ServerID); ok {
				p.room.Claim(placement.NeedOf(s), m.Dest)
			}
		}
	}
}

// bind notes where a member of a group is going, if that is known.
func (p *planner) bind(id, dest string) {
	if group := p.sv.Room.groupOf(id); group.ID != "" && dest != "" && p.sv.Room.Members[id].Host != dest {
		p.bound[group.ID] = append(p.bound[group.ID], dest)
	}
}

func (p *planner) addRivals(src Source, above int) {
	if !src.Sending || src.Survey == nil {
		return
	}
	if i := slices.IndexFunc(src.Moves, Is(Queued)); i >= 0 {
		p.peers = append(p.peers, src.Moves[i].Priority)
	}
	for i := range src.Moves {
		if m := &src.Moves[i]; m.Priority > above && m.Movable() {
			p.rivals = append(p.rivals, rival{m, src.Survey})
		}
	}
}

func (p *planner) plan(m *Move, s inventory.Server, sending bool) (Command, bool) {
	t := &m.Tracking
	if sending && p.flying >= p.Policy.Parallel {
		p.behind = cmp.Or(p.behind, inLine)
	}
	if !p.behind.IsZero() && m.Status == Queued {
		if !p.Now.Before(t.NotBefore) {
			m.Reason = p.behind
		}
		return Command{}, false
	}
	for ; len(p.rivals) > 0 && p.rivals[0].Priority > m.Priority; p.rivals = p.rivals[1:] {
		if p.scarce == nil || !p.scarce() {
			continue
		}
		r := p.rivals[0]
		need := p.need(*r.Move, r.survey.Servers[r.ServerID], r.survey.Room)
		if fit := p.room.Fit(need); fit.Hosts > 0 {
			p.room.Claim(need, fit.Dest)
		}
	}
	group, grouped := p.sv.Room.Groups[s.ID]
	if p.led[group.ID] && m.Movable() {
		m.set(p.Now, Queued, groupTurn(group))
		return Command{}, false
	}
	fit := p.fit(*m, s)
	if !fit.relax {
		t.Relax, t.RelaxAt = "", time.Time{}
	}
	switch early := p.Now.Before(t.NotBefore); {
	case m.Status == Failed && fit.Hosts <= t.Fits:
		return Command{}, false
	case fit.Hosts == 0 && (m.Status != Queued || !early && !p.busy[group.ID]):
		m.set(p.Now, Waiting, fit.Why)
		t.Hopeful = fit.Doubtful && p.Job != nil
		return Command{}, false
	case m.Status != Queued:
		m.set(p.Now, Queued, reason.New("queued", "there is room for it now"))
	}
	if fit.Hosts == 0 || !sending {
		return Command{}, false
	}
	// Whether it goes now or later, less important servers must leave it room.
	p.room.Claim(fit.need, fit.Dest)
	if fit.leads {
		p.led[group.ID] = true
	}
	switch {
	case !p.behind.IsZero():
		m.Reason = p.behind
	case p.Now.Before(t.NotBefore):
		if m.Reason.Code == "queued" {
			m.Reason = p.lateRequests()
		}
	case !p.fenced(t.Undelivered, p.Now), !p.fenced(p.Unread[s.ID], p.Now):
		m.Reason = reason.New("undelivered", "its last destination must be fenced again, or it could still carry out the old request")
	case grouped && p.busy[group.ID]:
		m.Reason = groupTurn(group)
	case p.Policy.Ordered && p.turn != nil && (m.RestartGroup == "" || m.RestartGroup != p.turn.RestartGroup):
		p.behind = reason.New("queued", "restarts are ordered, and %s goes first", p.turn.Name)
		m.Reason = p.behind
	case p.own >= p.share(m.Priority), p.Now.Sub(p.lastSent) < p.Policy.Stagger:
		p.behind = inLine
		m.Reason = p.behind
	case !p.room.Safe():
		p.behind = reason.New("scarce", "room is scarce, so more important servers are placed first")
		m.Reason = p.behind
	case fit.relax && (t.Relax != group.ID || p.Override(group.ID) != SetAside):
		p.busy[group.ID] = true
		if t.Relax = group.ID; p.Now.Sub(t.RelaxAt) > relaxAskLasts/3 {
			t.RelaxAt = p.Now
		}
		m.Reason = reason.New("relaxing", "the %s policy of its group %s is being set aside for this move", group.Policy, group.Name)
	default:
		p.flying, p.own, p.lastSent = p.flying+1, p.own+1, p.Now
		if p.bind(s.ID, fit.Dest); grouped {
			p.busy[group.ID] = true
		}
		if p.Job != nil && group.Policy == inventory.AntiAffinity && !fit.relax {
			t.PatientUntil = cmp.Or(t.PatientUntil, p.Now.Add(schedulerSync))
		}
		return p.send(m, s, fit.Fit), true
	}
	return Command{}, false
}

const codeGroupTurn = "group-turn"

func groupTurn(g inventory.Group) reason.Reason {
	return reason.New(codeGroupTurn, "another member of its group %s is moving", g.Name)
}

// share is how many moves this host may have in flight, so that a large host
// leaves turns for others whose servers matter as much.
func (p *planner) share(priority int) int {
	hosts := 1
	for _, top := range p.peers {
		if top >= priority {
			hosts++
		}
	}
	return min(max(p.Policy.Parallel/hosts, 1), cmp.Or(p.Policy.PerHost, p.Policy.Parallel))
}

func (p *planner) send(m *Move, s inventory.Server, fit placement.Fit) Command {
	t := &m.Tracking
	verb, why := Evacuate, reason.New("evacuating", "evacuating to %s", cmp.Or(fit.Dest, "a host of Nova's choice"))
	if p.Job != nil {
		verb, why = m.Method, migrating(m.Method, fit.Dest)
		t.Base, t.Record, t.AnsweredAt, t.BusySince, t.NotBefore = p.sv.NewestFrom[m.From], 0, time.Time{}, time.Time{}, time.Time{}
	} else if t.Abandoned == 0 {
		t.Base = p.sv.Newest
	}
	t.Seen = len(p.sv.records(*m))
	t.SentAt, t.Accepted, t.ClaimedAt, t.ReadAt, t.Fits = p.Now, false, time.Time{}, cmp.Or(t.ReadAt, s.UpdatedAt), fit.Hosts
	m.Attempts++
	m.Dest, t.Away, t.TakenAt = fit.Dest, fit.Away, time.Time{}
	m.set(p.Now, Moving, why)
	return Command{Verb: verb, ServerID: m.ServerID, Dest: fit.Dest, Sent: p.Now}
}
