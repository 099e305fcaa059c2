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

	"lifeboat/internal/reason"
)

type callerKey struct{}

// WithCaller names who is asking, for the records. A command without one is refused.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

// Caller returns the name that WithCaller gave, or "".
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

// NewServer returns the server for commands. It trusts every peer, so serve it only on a socket from Listen.
func NewServer(routes http.Handler) *http.Server {
	s := newHTTPServer(routes)
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return WithCaller(ctx, peerName(conn))
	}
	return s
}

func newHTTPServer(h http.Handler) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxRequest}
}

// list makes JSON say [] and not null.
func list[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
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
			by := Caller(ctx)
			if by == "" {
				return out, errors.New("cannot tell who is asking")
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

// Unavailable answers a request that no leader could take.
func Unavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(failure{Error: err.Error()}) // fails only if the client has left
}

// peerName returns "" if the kernel does not tell.
func peerName(conn net.Conn) string {
	unix, ok := conn.(*net.UnixConn)
	if !ok {
		return ""
	}
	uid, err := peerUID(unix)
	if err != nil {
		return ""
	}
	id := strconv.Itoa(uid)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return "uid " + id // containers often run as a user with no name
}
