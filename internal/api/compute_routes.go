package api

import (
	"context"
	"net/http"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/recovery"
)

// ComputeRoutes returns the routes of the replica that leads. A follower passes on every path that it does not serve itself.
func ComputeRoutes(c Compute, more ...Route) http.Handler {
	mux := http.NewServeMux()
	register(mux, append(handlers{c}.routes(), more...))
	return mux
}

func (h handlers) routes() []Route {
	return append([]Route{
		get(pathComputeStatus, answerWait, h.status),
		getWith(pathComputeIncidents, "limit", answerWait, h.incidents),
		post(pathPause, answerWait, h.pause),
		post(pathResume, answerWait, h.resume),
		post(pathRecover, actionWait, h.recover),
		post(pathConfirmOff, actionWait, h.confirmOff),
		post(pathPower, actionWait, h.power),
	}, h.maintenanceRoutes()...)
}

type handlers struct{ compute Compute }

func (h handlers) status(ctx context.Context) (compute.Status, error) {
	s, err := h.compute.Status(ctx)
	s.Holds, s.Warnings, s.Pauses, s.Hosts = list(s.Holds), list(s.Warnings), list(s.Pauses), list(s.Hosts)
	s.Jobs, s.Displaced, s.Crashed, s.Relaxed = each(s.Jobs, jobWithLists), list(s.Displaced), list(s.Crashed), list(s.Relaxed)
	return s, err
}

func (h handlers) incidents(ctx context.Context, limit string) ([]recovery.Incident, error) {
	n, err := parseLimit(limit)
	if err != nil {
		return nil, err
	}
	found, err := h.compute.Incidents(ctx, n)
	return each(found, withLists), err
}

// each leaves the controller's own slice as it is, and never returns nil.
func each[T any](items []T, change func(T) T) []T {
	changed := make([]T, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}

func (h handlers) pause(ctx context.Context, r PauseRequest, by string) (compute.Pause, error) {
	if r.For < 0 {
		return compute.Pause{}, badRequest("a pause cannot last a negative time")
	}
	return h.compute.Pause(ctx, r.Host, r.For, by)
}

func (h handlers) resume(ctx context.Context, r ResumeRequest, by string) (Resumed, error) {
	return Resumed{Host: r.Host, Resumed: true}, h.compute.Resume(ctx, r.Host, by)
}

func (h handlers) recover(ctx context.Context, r RecoverRequest, by string) (recovery.Incident, error) {
	if r.Host == "" {
		return recovery.Incident{}, badRequest("name a host")
	}
	incident, err := h.compute.Recover(ctx, r.Host, r.Force, by)
	return withLists(incident), err
}

func (h handlers) confirmOff(ctx context.Context, r ConfirmOffRequest, by string) (Confirmed, error) {
	if (r.Host == "") == (r.Domain == "") {
		return Confirmed{}, badRequest("name either a host or a domain")
	}
	hosts, err := h.compute.ConfirmOff(ctx, r.Host, r.Domain, by)
	return Confirmed{Hosts: list(hosts)}, err
}

func (h handlers) power(ctx context.Context, r PowerRequest, by string) (PowerReading, error) {
	known := r.Action == compute.PowerStatus || r.Action == compute.PowerTrust || r.Action == compute.PowerOn || r.Action == compute.PowerOff
	if r.Host == "" || !known {
		return PowerReading{}, badRequest("name a host and an action: status, on, off or trust")
	}
	power, err := h.compute.Power(ctx, r.Host, r.Action, r.Force, by)
	return PowerReading{Host: r.Host, Power: power}, err
}

func withLists(i recovery.Incident) recovery.Incident {
	i.Steps, i.Servers = list(i.Steps), list(i.Servers)
	return i
}
