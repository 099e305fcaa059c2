package compute

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/move"
)

// surveyCalls bounds the requests that one survey has open at once.
const surveyCalls = 8

// surveyor reads one failed host's servers, or a job's. It runs off the loop, on values that the loop no longer changes.
type surveyor struct {
	now    func() time.Time
	cloud  Cloud
	env    move.Env
	hostOf map[string]string
	moves  []move.Move
	// room asks for capacity and groups; back says that the host has returned.
	room, back bool
	// spare, if set, is checked for servers.
	spare string
	// enough, if set, says from the records alone that the rest can wait.
	enough func(*move.Survey) bool
	// shared, if set, reads capacity and groups for several surveys at once.
	shared *sharedRoom
	// policies replace those that Nova shows for some groups.
	policies map[string]inventory.GroupSpec

	mu sync.Mutex // guards sv's maps
	sv *move.Survey
	// reading is where sv.Room came from.
	reading *roomReading
}

func (s *surveyor) begin(host string) {
	s.sv = &move.Survey{Host: host, Began: s.now(), NewestFrom: map[string]int64{},
		Records: map[string][]inventory.Migration{}, Servers: map[string]inventory.Server{}, Deleted: map[string]bool{},
		Actions: map[string][]inventory.Action{}, Causes: map[string]string{}, Holders: map[string][]string{},
		Runs: map[string]bool{}, Images: map[string]inventory.Image{}}
}

// run returns nil when the records showed nothing new.
func (s *surveyor) run(ctx context.Context, host string) (*move.Survey, error) {
	s.begin(host)
	s.sv.Newest = move.Floor(s.moves)
	records, err := s.cloud.Evacuations(ctx, host, s.sv.Newest)
	if err != nil {
		return nil, err
	}
	s.sv.At = s.now()
	for _, r := range records {
		s.sv.Records[r.ServerID] = append(s.sv.Records[r.ServerID], r)
		s.sv.Newest = max(s.sv.Newest, r.ID)
	}
	if s.enough != nil && s.enough(s.sv) {
		return nil, nil
	}
	return s.finish(ctx)
}

// finish reads all that comes after the records.
func (s *surveyor) finish(ctx context.Context) (*move.Survey, error) {
	var room sync.WaitGroup
	if s.room && s.shared != nil {
		room.Go(func() { s.reading, s.sv.RoomErr = s.shared.read(ctx) })
	} else if s.room {
		room.Go(func() { s.reading, s.sv.RoomErr = readRoom(ctx, s.cloud, s.hostOf) })
	}
	err := s.readServers(ctx)
	room.Wait()
	if err != nil {
		return nil, err
	}
	if s.spare != "" {
		// Until this succeeds, the spare just stays enabled.
		if servers, err := s.cloud.ServersOn(ctx, s.spare); err == nil {
			s.sv.Spare, s.sv.SpareEmpty = s.spare, len(servers) == 0
		}
	}
	if s.reading != nil {
		s.sv.Room = &move.Room{Providers: s.reading.providers,
			Groups: map[string]inventory.Group{}, Soft: map[string]inventory.Group{}, Members: map[string]inventory.Server{}}
		if s.sv.RoomErr = s.readMembers(ctx, s.reading.groups); s.sv.RoomErr != nil {
			s.sv.Room = nil
		}
	}
	return s.sv, nil
}

// each calls f for every item, a few at once.
func each[T any](ctx context.Context, items []T, f func(context.Context, T) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(surveyCalls)
	for _, item := range items {
		g.Go(func() error { return f(ctx, item) })
	}
	return g.Wait()
}

func put[V any](s *surveyor, m map[string]V, key string, value V) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m[key] = value
}

func (s *surveyor) readServers(ctx context.Context) (err error) {
	var listed []inventory.Server
	if s.sv.Host != "" && s.sv.Earlier == nil {
		if listed, err = s.cloud.ServersOn(ctx, s.sv.Host); err != nil {
			return err
		}
	}
	var images, missing []string
	for _, server := range listed {
		s.sv.Servers[server.ID] = server
		if s.env.Job == nil && s.env.NeedsImage(server) && !slices.Contains(images, server.ImageID) {
			images = append(images, server.ImageID)
		}
	}
	// Absence from the list proves nothing: the cell may be down.
	for _, m := range s.moves {
		if _, ok := s.sv.Servers[m.ServerID]; !ok && !m.Gone() {
			missing = append(missing, m.ServerID)
		}
	}
	found, err := readServers(ctx, s.cloud, missing)
	if err != nil {
		return err
	}
	maps.Copy(s.sv.Servers, found)
	for _, id := range missing {
		s.sv.Deleted[id] = found[id].ID == ""
	}
	s.readImages(ctx, images)
	if s.env.Job == nil && slices.ContainsFunc(listed, func(server inventory.Server) bool { return server.Task == "migrating" }) {
		s.readUnstarted(ctx)
	}
	return each(ctx, s.moves, s.readDetails)
}

// readUnstarted leaves every migrating server waiting if it fails.
func (s *surveyor) readUnstarted(ctx context.Context) {
	records, _ := s.cloud.Migrations(ctx, s.sv.Host, 0)
	s.sv.Unstarted = map[string]bool{}
	for _, r := range slices.Backward(records) {
		// The newest record counts. The source writes "running" before it copies.
		s.sv.Unstarted[r.ServerID] = (r.Status == "queued" || r.Status == "preparing") && s.sv.Servers[r.ServerID].Task == "migrating"
	}
}

// imageWait keeps a hung image service from holding up servers that do not need it.
const imageWait = 3 * time.Second

func (s *surveyor) readImages(ctx context.Context, ids []string) {
	ctx, cancel := context.WithTimeout(ctx, imageWait)
	defer cancel()
	_ = each(ctx, ids, func(ctx context.Context, id string) error {
		image, err := s.cloud.Image(ctx, id)
		s.mu.Lock()
		defer s.mu.Unlock()
		// A deleted image opts nothing in.
		if err == nil || errors.Is(err, inventory.ErrNotFound) {
			s.sv.Images[id] = image
		} else {
			s.sv.ImageErr = err
		}
		return nil
	})
}

func (s *surveyor) readDetails(ctx context.Context, m move.Move) error {
	id, q := m.ServerID, s.sv.Ask(m, s.back)
	if q.Runs {
		runs, err := s.cloud.GuestRuns(ctx, id)
		if err != nil {
			// With no answer, this server waits and the others go on.
			put(s, s.sv.Causes, id, err.Error())
			return nil
		}
		put(s, s.sv.Runs, id, runs)
	}
	if !q.Actions {
		return nil
	}
	actions, err := s.cloud.Actions(ctx, id)
	if errors.Is(err, inventory.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	put(s, s.sv.Actions, id, actions)
	i := slices.IndexFunc(actions, func(a inventory.Action) bool { return a.Name == m.Method.Action() })
	switch {
	case i >= 0 && q.Cause:
		// The failure is a fact with or without its cause.
		cause, _ := s.cloud.Cause(ctx, id, actions[i].RequestID)
		put(s, s.sv.Causes, id, cause)
	case i >= 0 && q.Holders:
		s.readHolders(ctx, id, actions[i].RequestID)
	}
	return nil
}

// readHolders leaves the destination unknown if it fails, and the move is then reported as stuck.
func (s *surveyor) readHolders(ctx context.Context, id, requestID string) {
	if dispatched, _ := s.cloud.Dispatched(ctx, id, requestID); !dispatched {
		return
	}
	providers, err := s.cloud.Allocations(ctx, id)
	if err != nil {
		return
	}
	var hosts []string
	for _, p := range providers {
		if host := s.hostOf[p]; host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	put(s, s.sv.Holders, id, hosts)
}

// concerns reports that a server may be about to move.
func (s *surveyor) concerns(id string) bool {
	server, read := s.sv.Servers[id]
	return read && (server.Host == s.sv.Host || s.env.Job != nil)
}

// softMembers bounds what a survey spends on soft groups, smallest first: they are not worth a late recovery.
const softMembers = 48

// readMembers finds where the other members of the servers' groups are.
func (s *surveyor) readMembers(ctx context.Context, groups []inventory.Group) error {
	room := s.sv.Room
	var elsewhere []string
	budget := softMembers
	for _, g := range groups {
		if spec, ok := s.policies[g.ID]; ok {
			g = g.Under(spec)
		}
		if s.env.Job != nil && s.env.Job.Group == g.ID {
			g = g.Under(inventory.GroupSpec{Policy: g.Policy.Firm(), MaxPerHost: g.Spec().MaxPerHost})
		}
		if !slices.ContainsFunc(g.Members, s.concerns) {
			continue
		}
		index, read := room.Groups, true
		if !g.Hard() {
			// A soft group matters only where a fault domain takes the choice from Nova.
			if index, read = room.Soft, len(s.env.Domains) > 1 && len(g.Members) <= budget; read {
				budget -= len(g.Members)
			}
		}
		for _, id := range g.Members {
			index[id] = g
			if server, ok := s.sv.Servers[id]; ok {
				room.Members[id] = server
			} else if read {
				elsewhere = append(elsewhere, id)
			}
		}
	}
	found, err := readServers(ctx, s.cloud, elsewhere)
	if err != nil {
		return fmt.Errorf("read a member of a server group: %w", err)
	}
	maps.Copy(room.Members, found)
	return nil
}

// readServers returns those of the servers that still exist.
func readServers(ctx context.Context, cloud Cloud, ids []string) (map[string]inventory.Server, error) {
	var mu sync.Mutex
	servers := make(map[string]inventory.Server, len(ids))
	return servers, each(ctx, ids, func(ctx context.Context, id string) error {
		server, err := cloud.Server(ctx, id)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			servers[id] = server
		} else if !errors.Is(err, inventory.ErrNotFound) {
			return err
		}
		return nil
	})
}
