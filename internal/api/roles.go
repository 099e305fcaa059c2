package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"

	"lifeboat/internal/audit"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
	"lifeboat/internal/store"
	"lifeboat/internal/store/backup"
)

// Roles is what a daemon runs. A nil field is a role that is off.
type Roles struct {
	// Compute serves ComputeRoutes, here or by way of the leader.
	Compute   http.Handler
	Router    role.Reporter[router.Status]
	Provision role.Reporter[provision.Status]
	// Store is nil for a daemon that keeps no records.
	Store store.Backend
	// Daemon, if set, fills in what the daemon says of itself.
	Daemon func(*Status)
	// More are served by this daemon itself, leader or not.
	More []Route
	// Audit is nil to record nothing.
	Audit *audit.Log
	// Node and Version are the daemon's.
	Node, Version string
}

// Handler returns every route. A request's context must come from WithCaller, or from a Front.
func (r Roles) Handler() http.Handler {
	mux := http.NewServeMux()
	register(mux, append(r.routes(), r.More...))
	if r.Compute != nil {
		mux.Handle("/", r.Compute)
	} else {
		mux.Handle("/", get("/", answerWait, func(context.Context) (struct{}, error) {
			return struct{}{}, reason.Refuse(reason.New("no-compute", "this daemon does not run the compute role").
				Fix("run the command beside one whose config file has a compute section"))
		}).handler)
	}
	return police(r.Audit, mux)
}

func (r Roles) routes() []Route {
	// An export changes nothing, but takes everything away with it.
	export := get(pathRecords, answerWait, r.records)
	export.Access = Act
	return []Route{
		get(pathStatus, answerWait, r.status),
		getWith(pathIncidents, "limit", answerWait, r.incidents),
		get(pathAudit, answerWait, r.audit),
		get(pathSession, answerWait, r.session),
		export,
		openAPIRoute(),
	}
}

func (r Roles) session(ctx context.Context) (Session, error) {
	demo := slices.ContainsFunc(r.More, func(route Route) bool { return route.Path == pathDemo })
	return Session{Identity: callerOf(ctx).Identity, Node: r.Node, Version: r.Version, Demo: demo}, nil
}

func (r Roles) status(ctx context.Context) (s Status, err error) {
	if r.Daemon != nil {
		r.Daemon(&s)
	}
	if r.Compute != nil {
		s.Compute, err = pointer(byHand(ctx, NewLocalClient(r.Compute).ComputeStatus))
		if err != nil && s.Replica == nil {
			return s, err
		}
		// What a replica knows by itself matters most when there is no leader to ask.
		if err != nil {
			s.Warnings, err = append(s.Warnings, reason.New("no-leader", "%v", err)), nil
		}
	}
	if r.Router != nil {
		if s.Router, err = pointer(r.Router.Status(ctx)); err != nil {
			return s, err
		}
	}
	if r.Provision != nil {
		s.Provision, err = pointer(r.Provision.Status(ctx))
	}
	return s, err
}

func (r Roles) records(ctx context.Context) (backup.File, error) {
	if r.Store == nil {
		return backup.File{}, errors.New("this daemon keeps no records; only the compute and provision roles do")
	}
	return backup.Export(ctx, r.Store)
}

func pointer[T any](v T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return &v, nil
}

func (r Roles) incidents(ctx context.Context, limit string) (Incidents, error) {
	n, err := parseLimit(limit)
	if err != nil {
		return Incidents{}, err
	}
	var all Incidents
	var errs [3]error
	if r.Compute != nil {
		all.Compute, errs[0] = byHand(ctx, func(ctx context.Context) ([]recovery.Incident, error) {
			return NewLocalClient(r.Compute).computeIncidents(ctx, n)
		})
	}
	if r.Router != nil {
		all.Router, errs[1] = r.Router.Incidents(ctx)
	}
	if r.Provision != nil {
		all.Provision, errs[2] = r.Provision.Incidents(ctx)
	}
	return Incidents{list(all.Compute), latest(all.Router, n), latest(all.Provision, n)}, errors.Join(errs[:]...)
}

// latest keeps all that are open, and the first n that are closed.
func latest(all []role.Incident, n int) []role.Incident {
	kept := []role.Incident{}
	for _, i := range all {
		if open := i.Closed.IsZero(); open || n > 0 {
			if kept = append(kept, i); !open {
				n--
			}
		}
	}
	return kept
}

// NewLocalClient returns a client that calls routes in this process. Give its calls a context from WithCaller.
func NewLocalClient(routes http.Handler) *Client {
	return &Client{where: "this process", http: &http.Client{Transport: localTransport{routes}}}
}

type handKey[T any] struct{}

// byHand makes a local call, and takes its answer as it is if this process gives it: for a large cloud, JSON
// would be most of the work. A leader elsewhere answers as usual. The caller must not change what it gets.
func byHand[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	var handed *T
	decoded, err := call(context.WithValue(ctx, handKey[T]{}, &handed))
	if handed != nil {
		return *handed, err
	}
	return decoded, err
}

type localTransport struct{ routes http.Handler }

func (t localTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	t.routes.ServeHTTP(w, r)
	return w.Result(), nil
}
