package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// State is Nova's vm_state.
type State string

// The states that a server can be added in, and two that it can only reach.
const (
	Active    State = "active"
	Stopped   State = "stopped"
	Paused    State = "paused"
	Suspended State = "suspended"
	Rescued   State = "rescued"
	Resized   State = "resized"
	Error     State = "error"

	Building State = "building"
	Deleted  State = "deleted"
)

// Nova's task_state values.
const (
	taskSpawning    = "spawning"
	taskRebuilding  = "rebuilding"
	taskRespawning  = "rebuild_spawning"
	taskPoweringOff = "powering-off"
	taskPoweringOn  = "powering-on"
	taskRebooting   = "rebooting_hard"
	taskPausing     = "pausing"
	taskDeleting    = "deleting"

	taskMigrating     = "migrating"
	taskResizePrep    = "resize_prep"
	taskResizeCopying = "resize_migrating"
	taskResizeCopied  = "resize_migrated"
	taskResizeFinish  = "resize_finish"
)

// guestPower is Nova's power_state.
type guestPower int

const (
	guestMissing  guestPower = 0
	guestRunning  guestPower = 1
	guestPaused   guestPower = 3
	guestShutdown guestPower = 4
)

var powerNames = map[guestPower]string{guestMissing: "pending", guestRunning: "running", guestPaused: "paused", guestShutdown: "shutdown"}

var powerIn = map[State]guestPower{
	Active: guestRunning, Rescued: guestRunning, Resized: guestRunning, Paused: guestPaused,
	Stopped: guestShutdown, Suspended: guestShutdown, Error: guestShutdown,
}

// ServerSpec describes a server. Only Name and Host are required.
type ServerSpec struct {
	Name      string
	Host      string
	Flavor    Flavor
	LocalDisk bool   // its root disk is on the host, or in the host's pool; otherwise on a volume
	Image     string // what a local disk was made from: "tiny" if empty
	State     State  // Active if empty
	Running   bool   // with State Error: its guest runs all the same
	Locked    bool
	// LockReason "instanceha-evacuation" is that tool's lock, which a successor may clear.
	LockReason string
	VTPM       bool
	Zone       string // the zone that it is pinned to
	Metadata   map[string]string
	Tags       []string
	Group      string
	SpawnTime  time.Duration // Options.SpawnTime if zero
	FailSpawn  bool

	DataVolumes int           // besides a boot volume
	MigrateTime time.Duration // Options.MigrateTime if zero
	Migration   Fate
	CrashAfter  time.Duration // its guest crashes this long after each start to come; never if zero
}

type server struct {
	spec   ServerSpec
	id     string
	order  int
	group  *group
	loaded *loadedServer // nil unless it came from an inventory

	// Nova's and Placement's rows.
	host             *host
	state            State
	task             string
	power            guestPower
	locked           bool
	fault            string
	created, updated time.Time
	launched         time.Time
	allocations      []*host
	actions          []*action    // oldest first
	records          []*migration // oldest first

	// The truth.
	domains            []*domain
	moves              []*rebuild
	transfer           *transfer // the latest
	rebuilds, requests int
	asked              Asked
	boots              int
	crashed            bool // its guest ended by itself and has not started since
	volumeZone         string

	// What its owner wants.
	wish          wish
	wishedAt      time.Time
	lockedByOther bool
	deleteUndone  bool // an evacuation wiped out its owner's delete
	parked        bool // the controller stopped it while it ran
	revived       bool // the controller rebuilt it, and nobody else has started it since
	rebuiltAt     time.Time
}

type wish int

const (
	wishNothing wish = iota
	wishRunning
	wishStopped
	wishPaused
	wishDeleted
)

func (s *server) demand() size {
	if s.loaded != nil {
		return s.loaded.demand
	}
	f := s.spec.Flavor
	need := size{vcpus: f.VCPUs, ram: f.RAMMiB, disk: f.EphemeralGiB}
	if s.spec.LocalDisk {
		need.disk += f.RootGiB
	}
	return need
}

func (s *server) volumes() int { return s.spec.DataVolumes + pick(s.spec.LocalDisk, 0, 1) }

func (s *server) allocate(h *host) {
	if !slices.Contains(s.allocations, h) {
		s.allocations = append(s.allocations, h)
		h.use(s.demand(), 1)
	}
}

func (s *server) release(h *host) {
	if slices.Contains(s.allocations, h) {
		s.allocations = without(s.allocations, h)
		h.use(s.demand(), -1)
	}
}

// setHost changes only where Nova says the server is.
func (s *server) setHost(h *host) {
	if s.host != nil {
		s.host.servers = without(s.host.servers, s)
	}
	s.host = h
	if h != nil {
		h.servers = append(h.servers, s)
	}
}

func (w *World) save(s *server, state State, task string) {
	s.state, s.task, s.updated = state, task, w.now
}

// AddServer puts a server on a host as if it had long been there. Like an
// admin's forced boot it needs room, and heeds neither zone nor group.
func (w *World) AddServer(spec ServerSpec) error {
	defer w.enter()()
	h, err := w.findHost(spec.Host)
	if err != nil {
		return err
	}
	spec.State, spec.Flavor = cmp.Or(spec.State, Active), spec.Flavor.withDefaults()
	power, known := powerIn[spec.State]
	if spec.Running && spec.State == Error {
		power = guestRunning
	}
	switch {
	case spec.Name == "" || w.serverBy[spec.Name] != nil:
		return fmt.Errorf("server %q: give each server a name of its own", spec.Name)
	case !known:
		return fmt.Errorf("server %q: state %q is not one of %v", spec.Name, spec.State, slices.Sorted(maps.Keys(powerIn)))
	case spec.Group != "" && w.groupBy[spec.Group] == nil:
		return fmt.Errorf("server %q: add group %q first", spec.Name, spec.Group)
	case !h.free().holds((&server{spec: spec}).demand()):
		return fmt.Errorf("server %q: host %s has no room for it; make the host larger", spec.Name, spec.Host)
	case !h.booted:
		return fmt.Errorf("server %q: host %s is not running", spec.Name, spec.Host)
	}
	s := w.newServer(uuid("server", spec.Name), spec)
	s.state, s.power, s.launched = spec.State, power, w.now
	s.updated, s.volumeZone = w.now.Add(-longAgo), h.spec.Zone
	s.locked, s.lockedByOther = spec.Locked, spec.Locked && spec.LockReason != "instanceha-evacuation"
	switch {
	case spec.State == Paused:
		s.wish = wishPaused
		w.beginAction(s, "pause", w.callerFor(tenant)).at = s.updated
	case power != guestShutdown:
		s.wish = wishRunning
	case spec.State == Stopped:
		s.wish = wishStopped
	}
	s.setHost(h)
	s.allocate(h)
	s.define(h).power = power
	return nil
}

func (w *World) newServer(id string, spec ServerSpec) *server {
	spec.Metadata, spec.Tags = maps.Clone(spec.Metadata), slices.Clone(spec.Tags)
	if spec.LocalDisk {
		spec.Image = w.image(cmp.Or(spec.Image, defaultImage)).Name
	}
	if spec.VTPM {
		specs := map[string]string{"hw:tpm_version": "2.0"}
		maps.Copy(specs, spec.Flavor.Specs)
		spec.Flavor.Specs = specs
	}
	s := &server{spec: spec, id: id, order: len(w.servers), created: w.now, updated: w.now}
	if spec.Group != "" {
		s.group = w.groupBy[spec.Group]
		s.group.members = append(s.group.members, s)
	}
	w.servers = append(w.servers, s)
	w.serverBy[id], w.serverBy[spec.Name] = s, s
	return s
}

// onServer runs f under the lock.
func (w *World) onServer(nameOrID string, f func(*server) error) error {
	defer w.enter()()
	s := w.serverBy[nameOrID]
	if s == nil {
		return fmt.Errorf("the simulated cloud has no server %q", nameOrID)
	}
	return f(s)
}

// Server is a server as it is now.
type Server struct {
	ID   string
	Name string

	// What Nova says.
	Host   string
	Zone   string // its host's
	State  State
	Task   string
	Locked bool

	// The truth.
	RunsOn     []string // the hosts where its guest runs, paused or not; a hung host is none
	Rebuilding bool     // a rebuild of it can still end
	Rebuilds   int      // rebuilds begun on a destination
	Evacuates  int      // evacuate requests that reached Nova, refused ones too
	Asked
}

// Asked counts the controller's requests that Nova accepted, however they ended.
type Asked struct {
	LiveMigrations int
	ColdMigrations int
	Starts         int // hard reboots too
	Stops          int
}

// Server returns one server by name or ID, even a deleted one.
func (w *World) Server(nameOrID string) (Server, bool) {
	var view Server
	err := w.onServer(nameOrID, func(s *server) error {
		view = s.view()
		return nil
	})
	return view, err == nil
}

// Servers returns all servers, deleted ones too, oldest first.
func (w *World) Servers() []Server {
	defer w.enter()()
	return mapped(w.servers, (*server).view)
}

func (s *server) view() Server {
	view := Server{
		ID: s.id, Name: s.spec.Name, Host: s.host.name(), State: s.state, Task: s.task, Locked: s.locked,
		Rebuilding: slices.ContainsFunc(s.moves, (*rebuild).live), Rebuilds: s.rebuilds, Evacuates: s.requests, Asked: s.asked,
	}
	if s.host != nil {
		view.Zone = s.host.spec.Zone
	}
	for _, d := range s.domains {
		if d.runs() {
			view.RunsOn = append(view.RunsOn, d.host.name())
		}
	}
	return view
}
