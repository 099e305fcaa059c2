package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The checks in this file read the world's truth, never the controller's opinion.

// Violations returns every promise broken so far, oldest first. Each begins "promise N: ".
func (w *World) Violations() []string {
	defer w.enter()()
	return slices.Clone(w.violations)
}

// Settled returns the owners' wishes that are lost if the run ends now. It is
// for the end of a run: Nova boots a stopped server briefly when it moves it.
func (w *World) Settled() []string {
	defer w.enter()()
	var lost []string
	for _, s := range w.servers {
		switch {
		case w.lostStops && s.revived && s.wish != wishDeleted:
		case s.wish == wishStopped && s.runs():
			lost = append(lost, fmt.Sprintf("promise 4: %s runs, though its owner stopped it", s.spec.Name))
		case s.wish == wishDeleted && s.deleteUndone && (s.state != Deleted || s.runs()):
			lost = append(lost, fmt.Sprintf("promise 4: %s lives on, though its owner deleted it", s.spec.Name))
		case s.staysDown() && s.revived && s.runs() && s.state != Deleted:
			lost = append(lost, fmt.Sprintf("promise 4: %s runs, though its recovery action is stop", s.spec.Name))
		}
	}
	for _, g := range w.groups {
		if g.original != nil {
			lost = append(lost, fmt.Sprintf("promise 4: group %s is left relaxed", g.key))
		}
	}
	return lost
}

// Stranded returns the names of the servers that should run and do not.
// Promise 5 holds if the controller gives a reason for each. It leaves out a
// guest that crashed by itself, a server whose recovery action is stop, and a forced stop.
func (w *World) Stranded() []string {
	defer w.enter()()
	var names []string
	for _, s := range w.servers {
		if s.stranded() && !s.crashed && !s.staysDown() && !s.parked {
			names = append(names, s.spec.Name)
		}
	}
	return names
}

// StartedJustBeforeBoot reports that a server's host booted between two times and is still up, and that its owner started
// it shortly before. An uptime is too coarse to tell that from a start just after the boot, and a power-off from inside.
func (w *World) StartedJustBeforeBoot(name string, from, to time.Time) (was bool) {
	const coarse = 150 * time.Second
	_ = w.onServer(name, func(s *server) error {
		if h := s.host; h != nil && h.alive() && h.bootedAt.After(from) && h.bootedAt.Before(to) {
			was = h.bootedAt.After(s.wishedAt) && h.bootedAt.Sub(s.wishedAt) < coarse
		}
		return nil
	})
	return was
}

// overridden reports that the controller's rebuild started a guest after its owner's last word.
func (s *server) overridden() bool { return s.revived && !s.wishedAt.After(s.rebuiltAt) }

func (s *server) stranded() bool { return s.wish == wishRunning && !s.runs() }

func (s *server) staysDown() bool {
	return strings.EqualFold(s.spec.Metadata["lifeboat:recovery_action"], "stop")
}

// CouldMove reports that a server could be evacuated with no loss to a living host, among those that suits allows.
func (w *World) CouldMove(name string, suits func(HostSpec) bool) (could bool) {
	_ = w.onServer(name, func(s *server) error {
		ignored := map[*host]bool{}
		for _, h := range w.hosts {
			ignored[h] = !w.responsive(h) || h.cut || !suits(h.spec) || w.losesDisk(s, s.host, h)
		}
		could = s.state == Active && s.task == "" && !s.spec.VTPM && w.schedule(s, nil, ignored) != nil
		return nil
	})
	return could
}

// Waive suspends or restores the checks on switching a host and forcing it
// down, for acts that an operator ordered. The checks on its servers remain.
func (w *World) Waive(name string, waived bool) error {
	return w.onHost(name, func(h *host) { h.waived = waived })
}

// OrderOff lets the controller switch a silent host off once though it has nothing to move, as an operator can ask.
func (w *World) OrderOff(name string) error {
	return w.onHost(name, func(h *host) { h.orderedOff = true })
}

// ExcuseLostStops is for a controller that has lost its records, which alone told of a stop to repeat after a rebuild.
func (w *World) ExcuseLostStops() {
	defer w.enter()()
	w.lostStops = true
}

// AllowStoppedMoves makes a stopped server something to move, as an operator can ask.
func (w *World) AllowStoppedMoves() {
	defer w.enter()()
	w.movesStopped = true
}

// AllowForcedStops lets the controller stop, reboot or cold-migrate running servers, as an operator can ask.
func (w *World) AllowForcedStops() {
	defer w.enter()()
	w.forcedStops = true
}

func (w *World) violate(promise int, h *host, format string, args ...any) {
	text := fmt.Sprintf("promise %d: ", promise) + fmt.Sprintf(format, args...)
	w.violations = append(w.violations, text)
	w.log(h, "violation", text)
}

func (w *World) checkGuestStart(s *server, h *host) {
	for _, d := range s.domains {
		if d.host != h && d.inMemory() {
			w.violate(1, h, "%s has guests on both %s and %s", s.spec.Name, d.host.name(), h.name())
		}
	}
}

func (w *World) checkClaim(r *rebuild) {
	for _, other := range r.server.moves {
		if other != r && other.claimed && other.live() {
			w.violate(1, r.dest, "%s is being rebuilt twice at once, on %s and %s", r.server.spec.Name, other.dest.name(), r.dest.name())
		}
	}
}

func (w *World) checkRebuild(r *rebuild) {
	s := r.server
	if d := s.domainOn(r.source); d != nil && d.inMemory() {
		w.violate(1, r.dest, "%s is rebuilt while %s still holds its guest", s.spec.Name, r.source.name())
	}
	switch pool := r.source.spec.Pool; {
	case !w.losesDisk(s, r.source, r.dest):
	case pool == "":
		w.violate(3, r.dest, "%s loses its local disk, and nobody opted in", s.spec.Name)
	default:
		w.violate(3, r.dest, "%s is rebuilt outside pool %s, and nobody opted in", s.spec.Name, pool)
	}
}

func (w *World) losesDisk(s *server, from, to *host) bool {
	return (s.spec.LocalDisk || s.spec.Flavor.EphemeralGiB > 0) && !w.optedIn(s) && (from.spec.Pool == "" || from.spec.Pool != to.spec.Pool)
}

const optIn = "evacuable"

func (w *World) optedIn(s *server) bool {
	says := func(m map[string]string) bool { return strings.EqualFold(m[optIn], "true") }
	var image Image
	if s.spec.LocalDisk {
		image = *w.image(s.spec.Image)
	}
	return slices.Contains(s.spec.Tags, optIn) || says(s.spec.Metadata) || says(s.spec.Flavor.Specs) ||
		slices.Contains(image.Tags, optIn) || says(image.Properties)
}

func (h *host) holdsGuests() bool { return slices.ContainsFunc(h.domains, (*domain).inMemory) }

// movesOpenOrWaiting reports that a host that is off is a recovery's source.
func (h *host) movesOpenOrWaiting() bool {
	return len(h.outbound) > 0 || (h.forcedDown || h.commanded) && slices.ContainsFunc(h.servers, (*server).stranded)
}

// noteSilence must follow every change to what a host's witnesses could say.
func (w *World) noteSilence(h *host) {
	if silent := (!h.alive() || h.cut) && !h.beat.flowing; silent != h.silent {
		h.silent, h.silenceChanged = silent, w.now
	}
}

// passesForDead reports that no controller could tell a living host from a dead one: the host
// itself has long been silent to every witness, or has spoken too lately to be heard.
func (w *World) passesForDead(h *host) bool {
	const leastSilence = 15 * time.Second
	since := w.now.Sub(h.silenceChanged)
	switch {
	case h.silent:
		// Its last heartbeat came up to an interval earlier.
		return since+w.opt.ReportInterval >= leastSilence
	case h.cut || w.isolated || !w.probed:
		return since < agentStartSteps*w.opt.StepTime+w.opt.ReportInterval+slowPoll
	}
	return since < probeRound
}

// heardOf reports that a witness can tell the controller that a host lives.
func (w *World) heardOf(h *host) bool {
	return h.alive() && w.probed && !h.cut && !w.isolated && w.now.Sub(h.reconnected) > probeRound
}

const (
	// A change shows to probes within probeRound, and in Nova's service list within slowPoll.
	probeRound = 1500 * time.Millisecond
	slowPoll   = 6 * time.Second
	// vitalLapse is how long a host that has its vital network back may still be fenced for its loss.
	vitalLapse = 5 * time.Second
	// surveyAge is how old a controller's knowledge of a silent host's servers and power may be.
	surveyAge = 10 * time.Second
)

// noteWish takes an owner's request.
func (w *World) noteWish(s *server, wish wish) {
	if s.wish, s.wishedAt = wish, w.now; s.host != nil {
		s.host.changed = w.now
	}
}

// MakeVital lets the controller fence a living host that is cut off from its second network.
func (w *World) MakeVital() {
	defer w.enter()()
	w.vital = true
}

func (w *World) checkPowerOff(h *host) {
	awaited := slices.ContainsFunc(h.inbound, func(r *rebuild) bool { return !r.lost || r.server.beingRebuilt() })
	switch {
	case !h.powered || h.waived || h.cameOnEarly || h.alive() && w.passesForDead(h):
	case h.orderedOff && !w.heardOf(h):
	case w.vital && (h.cut || w.cutAddresses[h.spec.SecondAddress] || w.now.Sub(h.reconnected) < vitalLapse):
	case h.forcedDown && h.cameOnItself && !h.holdsGuests() && (!h.beat.flowing || h.movesOpenOrWaiting()):
		// A source is coming up, and word that its last move has ended may not have reached the controller.
	case h.alive() && h.holdsGuests():
		w.violate(3, h, "%s is powered off while its guests run", h.name())
	case h.alive():
		w.violate(2, h, "%s is powered off while it is alive", h.name())
	case w.now.Sub(h.changed) < surveyAge:
	case h.offsUnderWay > 0:
		// An earlier command will hit it anyway, and only a finished fence ends in a power-on.
	case !h.holdsGuests() && !awaited && (!w.movesStopped || len(h.servers) == 0) && !slices.ContainsFunc(h.servers, (*server).stranded):
		w.violate(3, h, "%s is powered off with nothing to move", h.name())
	}
}

func (w *World) checkPowerOn(h *host) {
	// An old request for a server that has since landed on a third host moves nothing.
	moving := func(r *rebuild) bool {
		return r.live() && r.server.state != Deleted && (r.server.host == h || r.server.host == r.dest)
	}
	if i := slices.IndexFunc(h.outbound, moving); i >= 0 && !h.powered && !h.waived {
		w.violate(3, h, "%s is powered on while %s is still moving from it", h.name(), h.outbound[i].server.spec.Name)
	}
}

// raced reports that somebody's act came too late for a request to take it into account. Nova has no conditional write.
func (c caller) raced(act time.Time) bool {
	return c.sent.Sub(act) < slowPoll
}

var controllers = regexp.MustCompile(`\breserved\b|^instanceha evacuation( complete| \(|:)`)

func (w *World) noteServiceChange(h *host, c serviceChange, by caller) {
	if by.actor != controller {
		if c.disabled != nil {
			// A spare, and a host that InstanceHA was recovering, are there for a controller to enable.
			h.disabledByOther = *c.disabled && !controllers.MatchString(c.reason)
			h.disabledAt, h.disabledAlive = w.now, h.alive() && !h.cut
		}
		return
	}
	if c.forcedDown != nil && *c.forcedDown && !h.forcedDown && h.holdsGuests() && !h.waived {
		w.violate(2, h, "%s is forced down while it is powered and holds guests", h.name())
	}
	switch {
	case c.disabled == nil || !h.disabledByOther:
	case by.raced(h.disabledAt) && (c.forcedDown == nil || !h.disabledAlive):
		h.disabledByOther = false
	case !*c.disabled:
		h.disabledByOther = false
		w.violate(4, h, "%s is enabled, though somebody else disabled it", h.name())
	case c.reason != h.reason:
		w.violate(4, h, "%s loses somebody else's disable reason %q", h.name(), h.reason)
	}
}

func (w *World) noteStart(s *server, by caller) {
	parked := s.parked
	s.parked = false
	if by.actor != controller {
		w.noteWish(s, wishRunning)
		s.revived = false
		return
	}
	s.asked.Starts++
	switch {
	case by.raced(s.wishedAt), w.lostStops && s.overridden():
	case s.wish == wishStopped || s.wish == wishPaused:
		w.violate(4, s.host, "%s is started, though its owner stopped it", s.spec.Name)
	case s.staysDown() && !parked:
		w.violate(4, s.host, "%s is started, though its recovery action is stop", s.spec.Name)
	}
}

func (w *World) noteStop(s *server, by caller) {
	if by.actor != controller {
		w.noteWish(s, wishStopped)
		return
	}
	s.asked.Stops++
	// Nova boots what it rebuilds, so the controller has to stop what is to stay down.
	if !s.staysDown() || !s.revived {
		w.checkInterruption(s, by, "stopped")
		s.parked = s.runs() || w.forcedStops && s.staysDown()
	}
}

func (w *World) checkInterruption(s *server, by caller, how string) {
	if !by.raced(s.wishedAt) && (s.wish == wishRunning || s.wish == wishPaused && !s.overridden()) && s.runs() && !w.forcedStops {
		w.violate(3, s.host, "%s is %s while it runs, and nobody asked for that", s.spec.Name, how)
	}
}

func (w *World) checkMeddling(m *migration, by caller, how string) {
	if by.actor == controller && m.by != controller {
		w.violate(4, m.source, "somebody else's migration of %s is %s", m.server.spec.Name, how)
	}
}

func (w *World) noteLock(s *server, by caller, locked bool) {
	switch {
	case by.actor != controller:
		s.lockedByOther = locked
	case !locked && s.lockedByOther:
		s.lockedByOther = false
		w.violate(4, s.host, "%s loses somebody else's lock", s.spec.Name)
	}
}
