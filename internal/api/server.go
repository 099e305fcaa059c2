package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/user"
	"strconv"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/reason"
)

type connKey struct{}

// NewServer returns the server for commands. It trusts every peer, so serve it only on a socket from Listen.
func NewServer(c Compute) *http.Server {
	h := handlers{c}
	mux := http.NewServeMux()
	mux.Handle("GET "+pathStatus, query(h.status))
	mux.Handle("GET "+pathIncidents, query(h.incidents))
	mux.Handle("POST "+pathPause, command(answerWait, h.pause))
	mux.Handle("POST "+pathResume, command(answerWait, h.resume))
	mux.Handle("POST "+pathRecover, command(actionWait, h.recover))
	mux.Handle("POST "+pathConfirmOff, command(actionWait, h.confirmOff))
	mux.Handle("POST "+pathPower, command(actionWait, h.power))
	s := newHTTPServer(mux)
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	return s
}

func newHTTPServer(h http.Handler) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxRequest}
}

type handlers struct{ compute Compute }

func (h handlers) status(ctx context.Context) (Status, error) {
	s, err := h.compute.Status(ctx)
	s.Holds, s.Warnings, s.Pauses, s.Hosts = list(s.Holds), list(s.Warnings), list(s.Pauses), list(s.Hosts)
	return Status{Compute: s}, err
}

func (h handlers) incidents(ctx context.Context) ([]recovery.Incident, error) {
	found, err := h.compute.Incidents(ctx)
	all := make([]recovery.Incident, len(found))
	for i, incident := range found {
		all[i] = withLists(incident)
	}
	return all, err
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

// list makes JSON say [] and not null.
func list[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}

func withLists(i recovery.Incident) recovery.Incident {
	i.Steps, i.Servers = list(i.Steps), list(i.Servers)
	return i
}

type badRequest string

func (b badRequest) Error() string { return "bad request: " + string(b) }

func query[Out any](f func(context.Context) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { answer(w, r, answerWait, f) }
}

func command[In, Out any](wait time.Duration, f func(ctx context.Context, in In, by string) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, wait, func(ctx context.Context) (out Out, err error) {
			var in In
			body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
			// A newer client's option must not be dropped in silence.
			body.DisallowUnknownFields()
			if err := body.Decode(&in); err != nil {
				return out, badRequest(err.Error())
			}
			by, err := peerName(ctx)
			if err != nil {
				return out, fmt.Errorf("cannot tell who is asking: %w", err)
			}
			return f(ctx, in, by)
		})
	}
}

func answer[Out any](w http.ResponseWriter, r *http.Request, wait time.Duration, f func(context.Context) (Out, error)) {
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	out, err := f(ctx)
	w.Header().Set("Content-Type", "application/json")
	if err == nil {
		_ = json.NewEncoder(w).Encode(out) // fails only if the client has left
		return
	}
	code, body := http.StatusInternalServerError, failure{Error: err.Error()}
	if refusal, ok := errors.AsType[*reason.Refusal](err); ok {
		code, body.Blockers = http.StatusConflict, refusal.Blockers
	} else if _, ok := errors.AsType[badRequest](err); ok {
		code = http.StatusBadRequest
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		code = http.StatusGatewayTimeout
		body.Error = fmt.Sprintf("the daemon had no answer after %s; read its log, and restart it if /healthz fails", wait)
	}
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}

func peerName(ctx context.Context) (string, error) {
	conn, ok := ctx.Value(connKey{}).(*net.UnixConn)
	if !ok {
		return "", errors.New("not a Unix socket")
	}
	uid, err := peerUID(conn)
	if err != nil {
		return "", err
	}
	id := strconv.Itoa(uid)
	if u, err := user.LookupId(id); err == nil {
		return u.Username, nil
	}
	return "uid " + id, nil // containers often run as a user with no name
}
