package compute

import (
	"context"
	"maps"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/compute/move"
)

const (
	jobPollEvery = 250 * time.Millisecond
	// With jobBacklog moves in flight Nova has work in hand, and asking it often only slows that down.
	jobBacklog    = 5
	jobPollSlowly = 1250 * time.Millisecond
	// jobWholeEvery is how often all of a job's servers are read. In between, only those whose turn or end has come are.
	jobWholeEvery = 10 * time.Second
)

func (c *Controller) surveyJobIfDue(now time.Time, j *job, going bool) {
	t := &j.surveying
	under := slices.ContainsFunc(j.Servers, func(m move.Move) bool {
		return m.Status == move.Moving || m.Status == move.Stopping || m.Status == move.Restarting
	})
	pause := max(jobPollEvery, t.cost())
	switch {
	case move.Count(j.Servers, move.Is(move.Moving)) >= jobBacklog && j.CancelledBy == "":
		pause = max(jobPollSlowly, 4*t.usual())
	case !under && !going && t.err == nil && (j.survey == nil || j.survey.RoomErr == nil):
		return
	case !under && move.Count(j.Servers, move.Is(move.Queued)) == 0 && j.Active(now):
		pause = max(min(now.Sub(j.changed)/4, slowSurveyEvery), time.Second, 2*t.usual())
	}
	if !t.due(now, pause) || !t.ready(now, time.Second, slowSurveyEvery) {
		return
	}
	s, last, record := c.newSurveyor(c.jobEnv(now, j.Job)), j.survey, j.Job
	sources := map[string]move.HostState{}
	for _, m := range j.Servers {
		sources[m.From] = c.hostState(m.From)
	}
	s.env.Host = func(name string) move.HostState { return sources[name] }
	whole := last == nil || !under || now.Sub(j.wholeAt) > jobWholeEvery
	launch(c, t, func(ctx context.Context) (*move.Survey, error) {
		return s.runJob(ctx, record, last, whole, going || !under)
	}, func(sv *move.Survey, err error) {
		if err != nil {
			return
		}
		if c.took(sv); whole {
			j.wholeAt = sv.Began
		}
		j.survey, j.surveyEnded, j.tracked, j.spent = sv, t.ended, false, false
	})
}

// runJob reads a job's migration records, and then all its servers or only those that matter now.
func (s *surveyor) runJob(ctx context.Context, j maintenance.Job, last *move.Survey, whole, going bool) (*move.Survey, error) {
	s.begin("")
	if j.Kind == maintenance.Drain {
		s.sv.Host = j.Subject
	}
	if err := s.readMigrations(ctx, j, last); err != nil {
		return nil, err
	}
	s.moves, s.room = j.Servers, going
	if !whole {
		s.sv.Earlier = map[string]inventory.Server{}
		maps.Copy(s.sv.Earlier, last.Earlier)
		maps.Copy(s.sv.Earlier, last.Servers)
		s.moves = s.env.Due(j.Servers, s.sv, going)
		s.room = slices.ContainsFunc(s.moves, move.Is(move.Queued))
	}
	return s.finish(ctx)
}

func (s *surveyor) readMigrations(ctx context.Context, j maintenance.Job, last *move.Survey) error {
	floors := map[string]int64{}
	known := func(source string) int64 {
		if last == nil {
			return 0
		}
		return last.NewestFrom[source]
	}
	if s.sv.Host != "" {
		floors[s.sv.Host] = known(s.sv.Host)
	}
	for _, m := range j.Servers {
		if _, ok := floors[m.From]; !ok && !m.Gone() && m.Method != move.Start {
			floors[m.From] = known(m.From)
		}
		if m.Status == move.Moving {
			floors[m.From] = min(floors[m.From], m.Tracking.Base)
		}
	}
	from := byServer(j.Servers)
	err := each(ctx, slices.Sorted(maps.Keys(floors)), func(ctx context.Context, source string) error {
		records, err := s.cloud.Migrations(ctx, source, floors[source])
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sv.NewestFrom[source] = max(floors[source], known(source))
		for _, r := range records {
			s.sv.NewestFrom[source] = max(s.sv.NewestFrom[source], r.ID)
			if from[r.ServerID].From == source {
				s.sv.Records[r.ServerID] = append(s.sv.Records[r.ServerID], r)
			}
		}
		return err
	})
	s.sv.At = s.now()
	return err
}
