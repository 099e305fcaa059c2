package compute

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/store"
)

const (
	// scanEvery finds a policy that is relaxed with no record of ours: the store was lost, or a write came late.
	scanEvery = time.Minute
	// relaxTries is how often the database may fail before moves stop counting on it, for relaxRetry.
	relaxTries = 3
	relaxRetry = 2 * time.Minute
	// maxGroupNotes bounds the groups whose past is kept.
	maxGroupNotes = 1000
)

// groupNote is what is stored of a server group.
type groupNote struct {
	Override *groups.Override `json:"override,omitempty"`
	Change   *groups.Change   `json:"change,omitempty"`
}

func (n groupNote) open() bool { return n.Override != nil && n.Override.Restored.IsZero() }

func (n groupNote) latest() (at time.Time) {
	if n.Change != nil {
		at = n.Change.At
	}
	if n.Override != nil && n.Override.At.After(at) {
		at = n.Override.At
	}
	return at
}

type groupState struct {
	groupNote
	// applied means that this process has seen the policy relaxed, and has not begun to restore it.
	applied bool
	writing task
	// updating means that an operator's update is under way.
	updating bool
}

// overrides sets groups' policies aside for as long as moves ask for that.
type overrides struct {
	groups   map[string]*groupState
	scanning task
	failure  reason.Reason
	failedAt time.Time
}

func (o *overrides) group(id string) *groupState {
	if o.groups[id] == nil {
		o.groups[id] = &groupState{}
	}
	return o.groups[id]
}

func (o *overrides) state(id string) move.Override {
	switch g := o.groups[id]; {
	case g == nil || !g.open():
		return move.InForce
	case g.applied:
		return move.SetAside
	}
	return move.Unsure
}

// misread reports that a survey took a policy that was relaxed meanwhile for the group's own.
func (o *overrides) misread(sv *move.Survey) bool {
	for _, soft := range sv.Room.Soft {
		if g := o.groups[soft.ID]; g != nil && g.Override != nil && (g.open() || g.Override.Restored.After(sv.Began)) {
			return true
		}
	}
	return false
}

func (o *overrides) list() []groups.Override {
	open := []groups.Override{}
	for _, g := range o.groups {
		if g.open() {
			open = append(open, *g.shown())
		}
	}
	slices.SortFunc(open, func(a, b groups.Override) int { return cmp.Compare(a.GroupID, b.GroupID) })
	return open
}

// shown returns the group's latest override, with the trouble of the moment.
func (g *groupState) shown() *groups.Override {
	if g.Override == nil {
		return nil
	}
	shown := *g.Override
	if g.open() && g.writing.err != nil {
		shown.Trouble = reason.New("database-failing", "cannot change the policy of group %s, and keeps trying: %v", shown.Original.Name, g.writing.err)
	}
	return &shown
}

func (o *overrides) originals() map[string]inventory.GroupSpec {
	specs := map[string]inventory.GroupSpec{}
	for id, g := range o.groups {
		if g.open() {
			specs[id] = g.Override.Original
		}
	}
	return specs
}

var noDatabase = reason.New(groups.NoDatabase, "Lifeboat has no account in Nova's API database, where alone a policy can be changed").
	Fix("create one as docs/server-groups.md shows, and set compute.server_groups.database")

func (c *Controller) cannotRelax(now time.Time) reason.Reason {
	switch {
	case c.settings.GroupDatabase == nil:
		return noDatabase
	case now.Sub(c.overrides.failedAt) < relaxRetry:
		return c.overrides.failure
	}
	return reason.Reason{}
}

// noteGroup stores what is known of a group, in place of the oldest note if there are too many.
func (c *Controller) noteGroup(b *batch, id string, note groupNote) {
	o := &c.overrides
	b.add(func() { o.group(id).groupNote = note }, encode(kindGroup, id, note))
	if len(o.groups) <= maxGroupNotes {
		return
	}
	oldest := slices.MinFunc(slices.Collect(maps.Keys(o.groups)), func(a, b string) int { return o.groups[a].latest().Compare(o.groups[b].latest()) })
	if g := o.groups[oldest]; oldest != id && !g.open() && !g.updating && !g.writing.running() {
		b.add(func() { delete(o.groups, oldest) }, store.Record{Kind: kindGroup, Key: oldest})
	}
}

// wantedOverrides returns those that recorded moves ask for. Original is empty until a survey has shown the group.
func (c *Controller) wantedOverrides(now time.Time) map[string]groups.Override {
	wanted := map[string]groups.Override{}
	add := func(moves []move.Move, sv *move.Survey, timeout time.Duration, by, id string) {
		for _, m := range moves {
			if group := m.Relaxes(now, timeout); group != "" {
				o := groups.Override{GroupID: group, By: by, For: id, At: now.UTC()}
				if sv != nil && sv.Room != nil {
					o.Original = sv.Room.Groups[m.ServerID].Spec()
				}
				wanted[group] = o
			}
		}
	}
	for _, h := range c.sorted {
		if inc := h.stored; inc != nil {
			add(inc.Servers, h.survey, c.settings.Policy.Move.Timeout, maintenance.Daemon, inc.ID)
		}
	}
	for _, j := range c.jobs {
		// A job ends its stuck moves itself.
		add(j.stored.Servers, j.survey, 2*cmp.Or(j.Timeout, maintenance.DefaultTimeout)+time.Minute, j.By, j.ID)
	}
	return wanted
}

func (c *Controller) tendOverrides(now time.Time) {
	o, db := &c.overrides, c.settings.GroupDatabase
	if c.dryRun {
		return
	}
	wanted := c.wantedOverrides(now)
	for id, want := range wanted {
		if g := o.group(id); !g.open() && !g.updating && want.Original.Policy != "" {
			c.openOverride(want)
		}
	}
	for id, g := range o.groups {
		_, relax := wanted[id]
		switch {
		case !g.open() || relax && g.applied:
		case db == nil:
			g.applied, g.writing.err = false, errors.New(noDatabase.String())
		case g.writing.ready(now, time.Second, 15*time.Second):
			c.writePolicy(id, g, relax)
		}
	}
	if db != nil && o.scanning.due(now, scanEvery) {
		launch(c, &o.scanning, db.Relaxed, func(found map[string]inventory.GroupSpec, _ error) {
			for id, original := range found {
				if g := o.group(id); !g.open() && (g.Override == nil || g.Override.Restored.Before(o.scanning.began)) {
					c.openOverride(groups.Override{GroupID: id, Original: original, By: "an earlier Lifeboat", At: c.now().UTC()})
				}
			}
		})
	}
}

func (c *Controller) openOverride(want groups.Override) {
	var b batch
	c.noteGroup(&b, want.GroupID, groupNote{Override: &want, Change: c.overrides.group(want.GroupID).Change})
	if c.flush(&b) == nil {
		c.log.Warn("setting a group's policy aside", "group", want.GroupID, "name", want.Original.Name, "policy", want.Original.Policy, "by", want.By, "for", want.For)
	}
}

// writePolicy relaxes a group, or restores it and closes its override.
func (c *Controller) writePolicy(id string, g *groupState, relax bool) {
	write := c.settings.GroupDatabase.Restore
	if g.applied = false; relax {
		write = c.settings.GroupDatabase.Relax
	}
	launch(c, &g.writing, func(ctx context.Context) (struct{}, error) { return struct{}{}, write(ctx, id) }, func(_ struct{}, err error) {
		switch now := c.now(); {
		case err != nil && !errors.Is(err, inventory.ErrNotFound):
			if g.writing.failures == relaxTries {
				c.logReason(g.shown().Trouble.Fix("mend the database or its account"), slog.String("group", id))
			}
			if relax && g.writing.failures >= relaxTries {
				c.overrides.failure, c.overrides.failedAt = reason.New("database-failing", "the database fails: %v", err).Fix("mend the database or its account"), now
			}
		case relax:
			g.applied = true
		default:
			closed := *g.Override
			closed.Restored = now.UTC()
			var b batch
			c.noteGroup(&b, id, groupNote{Override: &closed, Change: g.Change})
			if c.flush(&b) == nil {
				c.log.Info("restored a group's policy", "group", id, "name", closed.Original.Name, "policy", closed.Original.Policy)
			}
		}
	})
}
