package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/user"
	"reflect"
	"strconv"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/reason"
)

type callerKey struct{}

// caller is who asks, and from where. An outsider has a Keystone token without the admin role.
type caller struct {
	Identity
	outsider bool
	from     string // empty for the socket
}

// WithCaller names who is asking, for the records, and gives them every right. A command without one is refused.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{Identity: Identity{Name: name}})
}

// Caller returns the name of who is asking, or "".
func Caller(ctx context.Context) string { return callerOf(ctx).Name }

func callerOf(ctx context.Context) caller {
	who, _ := ctx.Value(callerKey{}).(caller)
	return who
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

// parseLimit reads ?limit=, which is none if it is empty.
func parseLimit(text string) (int, error) {
	if text == "" {
		return compute.AllPast, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, badRequest("limit must be a whole number, from 0")
	}
	return n, nil
}

func command[In, Out any](wait time.Duration, f func(ctx context.Context, in In, by string) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer(w, r, wait, func(ctx context.Context) (out Out, err error) {
			var in In
			body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest))
			// A newer client's option must not be dropped in silence.
			body.DisallowUnknownFields()
			switch err := body.Decode(&in); {
			case errors.Is(err, io.EOF) && reflect.TypeFor[In]().Size() == 0: // there is nothing to say
			case errors.Is(err, io.EOF):
				return out, badRequest("the body is empty; send a JSON object, as " + pathOpenAPI + " describes")
			case err != nil:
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
	if hand, ok := ctx.Value(handKey[Out]{}).(**Out); ok && err == nil {
		*hand = &out
		_, _ = io.WriteString(w, "null") // into memory
		return
	}
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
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
	fail(w, code, body)
}

func fail(w http.ResponseWriter, code int, body failure) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

// Unavailable answers a request that no leader could take.
func Unavailable(w http.ResponseWriter, err error) {
	fail(w, http.StatusServiceUnavailable, failure{Error: err.Error()})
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
