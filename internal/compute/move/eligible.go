package move

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/placement"
	"lifeboat/internal/reason"
)

const defaultPriority = 500

// Env is what the mover knows beyond one survey.
type Env struct {
	Now     time.Time
	Policy  Policy
	Dialect marks.Dialect
	Catalog Catalog
	// TaggedHosts holds those in an aggregate that has Policy.Tag.
	TaggedHosts map[string]bool
	// Pools maps a host to the shared-storage aggregates that it is in.
	Pools map[string][]string
	// Places says where each host stands, and Domains which fault domains exist.
	Places  map[string]Place
	Domains map[string]bool
	// Displaced returns the home of a server that is known to be away from it.
	Displaced func(serverID string) string
	// Host says what is known of a host.
	Host func(name string) HostState
	// Tended reports that a server went down on a living host, and may be about to be restarted.
	Tended func(serverID string) bool
	// Override says how a group's policy stands.
	Override func(groupID string) Override
	// Unread holds, for a server, the hosts that would find an old request for it if they booted.
	Unread map[string][]string
	// LateUntil is how long a restart may still arrive that was sent before the records were lost.
	LateUntil time.Time
	// Locked lists the hosts that would take servers but for our lock.
	Locked []string
	// CannotRelax says why no policy can be set aside.
	CannotRelax reason.Reason
	// Job is nil in a recovery.
	Job *Job
}

// Place is where a host stands. Kind is equal for hosts in the same aggregates.
type Place struct{ Zone, Domain, Kind string }

// Override is how far the setting aside of a group's policy has come.
type Override int

// Under Unsure, Nova may be applying either policy.
const (
	InForce Override = iota
	Unsure
	SetAside
)

// HostState is what the mover needs to know of a host that may have failed.
type HostState struct {
	// Dark means that no witness speaks for it.
	Dark bool
	// Reports means that nova-compute does, and Recovering that the host has an incident and is not back.
	Reports, Recovering bool
	// Unsettled means that its guests may have gone down with it, and have yet to be restarted.
	Unsettled bool
	// FencedAt is set while it is proven stopped.
	FencedAt time.Time
	// OutSince is when it was first fenced, if it is still forced down.
	OutSince time.Time
	// OffAt is when it was last seen without power, fenced or not.
	OffAt time.Time
}

// fenced reports that every one of the hosts was proven stopped before a time, and still is.
func (e Env) fenced(hosts []string, before time.Time) bool {
	return !slices.ContainsFunc(hosts, func(name string) bool {
		at := e.Host(name).FencedAt
		return at.IsZero() || at.After(before)
	})
}

func (e Env) dark(hosts []string) bool {
	return !slices.ContainsFunc(hosts, func(name string) bool { return !e.Host(name).Dark })
}

func (e Env) allShared() bool { return slices.Contains(e.Policy.SharedStorage, AllHosts) }

// describe copies what orders a server: from its metadata, or else its flavor.
func (e Env) describe(m *Move, s inventory.Server) {
	m.Name, m.Priority = s.Name, defaultPriority
	if n, err := strconv.Atoi(e.Dialect.Lookup(func(d marks.Dialect) string { return d.Priority }, s.Metadata, s.Flavor.Specs)); err == nil {
		m.Priority = min(max(n, 1), 1000)
	}
	if m.Home == "" {
		m.Home = cmp.Or(e.Displaced(s.ID), e.Places[s.Host].Domain)
	}
	m.RestartGroup = e.Dialect.Lookup(func(d marks.Dialect) string { return d.RestartGroup }, s.Metadata, s.Flavor.Specs)
}

func hasDiskOnHost(s inventory.Server) bool { return s.ImageID != "" || s.Flavor.EphemeralGB > 0 }

func (e Env) optedIn(s inventory.Server, image inventory.Image) bool {
	tag := e.Policy.Tag
	return marks.Tagged(tag, s.Tags, s.Metadata) || marks.Tagged(tag, nil, s.Flavor.Specs) || marks.Tagged(tag, image.Tags, image.Properties)
}

// NeedsImage reports that only the server's image can let it move.
func (e Env) NeedsImage(s inventory.Server) bool { return e.selectsByImage(s) || e.optsInByImage(s) }

func (e Env) optsInByImage(s inventory.Server) bool {
	return s.ImageID != "" && e.losesDisk(s) && !e.optedIn(s, inventory.Image{})
}

func (e Env) losesDisk(s inventory.Server) bool {
	return hasDiskOnHost(s) && !e.allShared() && len(e.Pools[s.Host]) == 0
}

func rebuilding(s inventory.Server) bool { return strings.HasPrefix(s.Task, "rebuild") }

// endingTasks are an owner's requests that the server stop running.
var endingTasks = []string{"powering-off", "deleting", "soft-deleting", "pausing", "suspending", "rescuing", "shelving"}

func hasPrefix(task string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(task, p) })
}

var staysStopped = reason.New("recovery-action", "its recovery action is to leave it stopped")

// obstacle says why a server at rest cannot move. The status is Queued if nothing does.
func (e Env) obstacle(m Move, s inventory.Server, sv *Survey) (Status, reason.Reason) {
	if status, why := e.unselected(s, sv); status != Queued {
		return status, why
	}
	image, imageRead := sv.Images[s.ImageID]
	switch {
	case !s.Launched:
		return Left, reason.New("never-ran", "it had not been built yet").Fix("delete it and create it again")
	case s.State != inventory.Active && s.State != inventory.Stopped && s.State != inventory.Error:
		return Left, reason.New("state", "Nova cannot evacuate a server that is %s", s.State).
			Fix("to give up that state and move it, run `openstack server set --state active SERVER`")
	case hasPrefix(s.Task, endingTasks...) && (s.Task != "powering-off" || !e.Policy.MoveStopped):
		return Left, reason.New("owner-request", "it is %s, as was asked before it could move", s.Task)
	case s.State == inventory.Stopped && s.Task == "powering-on":
		// An evacuation would make Nova forget that.
		return Left, reason.New("owner-request", "its owner has asked for a start, which its host carries out when it returns")
	case s.State == inventory.Error && !m.WasRunning && m.Attempts == 0 && !e.Policy.MoveStopped:
		return Left, reason.New("was-in-error", "it was in ERROR and not running")
	case s.State == inventory.Stopped && !e.Policy.MoveStopped:
		return Left, reason.New("stopped", "it is stopped, and Nova would boot it to move it")
	case marks.StaysStopped(s) && !e.Policy.MoveStopped:
		return Left, staysStopped
	case e.Policy.InPlace:
		return Left, reason.New("in-place", "reboot_migration is off, so it waits for its host")
	case s.Flavor.Specs["hw:tpm_version"] != "":
		return Left, reason.New("vtpm", "Nova cannot evacuate a server with a vTPM")
	case hasPrefix(s.Task, "migrating", "resize") && !sv.Unstarted[s.ID]:
		// The guest may be running on the other host already.
		return Waiting, reason.New("busy", "it was being migrated (%s) when the host failed", s.Task).
			Fix("check that no guest runs on that migration's destination, then run `openstack server set --state active SERVER`")
	case e.optsInByImage(s) && !imageRead:
		return Waiting, reason.New("image-unknown", "its disk is local, and its image, which may allow a rebuild, cannot be read: %v", sv.ImageErr)
	case e.losesDisk(s) && !e.optedIn(s, image):
		return Left, reason.New("local-disk", "its disk is on the host, and a move would replace it with the image").
			Fix("list the host's aggregate in shared_storage if its disks are shared, or accept the loss with `openstack server set --property %s=true SERVER`", e.Policy.Tag)
	}
	return Queued, inLine
}

// classify brings a move at rest up to date with its server.
func (e Env) classify(m *Move, s inventory.Server, sv *Survey) {
	e.describe(m, s)
	t := &m.Tracking
	switch {
	case e.Policy.MoveStopped && s.Task == "powering-off":
		// It is finished after the move. Our own request wipes the task, so that proves nothing.
		m.WasRunning, t.StopAsked = false, true
	case marks.StaysStopped(s):
		m.WasRunning = false
	case s.State == inventory.Stopped:
		t.StopAsked = false
	case s.State == inventory.Active && !t.StopAsked:
		m.WasRunning = true
	}
	status, why := e.obstacle(*m, s, sv)
	if status != Queued {
		m.set(e.Now, status, why)
		return
	}
	switch {
	case !rebuilding(s) || t.Abandoned > 0:
		t.BusySince = time.Time{}
	case t.BusySince.IsZero():
		// Nova sets the task before it writes the record, so someone may be evacuating it just now.
		t.BusySince, t.NotBefore = e.Now, e.Now.Add(e.Policy.LateRequests)
		m.set(e.Now, Queued, reason.New("rebuilding", "Nova shows a rebuild but no evacuation; waiting %s for one to appear", e.Policy.LateRequests))
	}
	// What Plan found stands until Plan looks again.
	if m.Status != Queued && m.Status != Failed && m.Reason.Code != placement.NoRoom {
		m.set(e.Now, status, why)
	}
}
