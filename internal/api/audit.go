package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"lifeboat/internal/audit"
)

const pathAudit = "/v1/audit"

// Audit returns operators' requests, newest first.
func (c *Client) Audit(ctx context.Context) ([]audit.Entry, error) {
	return call[[]audit.Entry](ctx, c, http.MethodGet, pathAudit, answerWait, struct{}{})
}

func (r Roles) audit(ctx context.Context) ([]audit.Entry, error) {
	if r.Audit == nil {
		return []audit.Entry{}, nil
	}
	return r.Audit.List(ctx)
}

// police holds each caller to their rights, and records every request that could change something. It runs
// on the daemon that was asked, so a follower records what it passes on, and what it cannot.
func police(log *audit.Log, next http.Handler) http.HandlerFunc {
	access := map[string]Access{}
	for _, route := range Routes() {
		access[route.pattern()] = route.Access
	}
	return func(w http.ResponseWriter, r *http.Request) {
		need, listed := access[r.Method+" "+r.URL.Path]
		acts, who := need == Act, callerOf(r.Context())
		// On the socket, a route that only a newer leader knows is passed on, and counts as Act.
		if !listed && who.from != "" {
			fail(w, http.StatusNotFound, failure{Error: "there is no such method and path; " + pathOpenAPI + " lists them"})
			return
		}
		serve := next.ServeHTTP
		if who.outsider {
			serve = deny("this API needs the admin role; use an admin's token")
		} else if who.ReadOnly && acts {
			serve = deny("this token is read-only, so nothing was done; use a full one")
		}
		if acts {
			recorded(log, w, r, serve)
		} else {
			serve(w, r)
		}
	}
}

func deny(cause string) func(http.ResponseWriter, *http.Request) {
	return func(w http.ResponseWriter, _ *http.Request) { fail(w, http.StatusForbidden, failure{Error: cause}) }
}

// recorded serves a request between its two entries in the log, if there is one.
func recorded(log *audit.Log, w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	if log == nil {
		serve(w, r)
		return
	}
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxRequest)) // the route meets the same error, and reports it
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	who := callerOf(r.Context())
	end := log.Begin(audit.Who{Name: who.Name, From: cmp.Or(who.from, "socket"), Tenant: who.outsider}, r.Method+" "+r.URL.Path, string(body))
	reply := &replyWatcher{ResponseWriter: w, code: http.StatusOK}
	serve(reply, r)
	outcome := reply.outcome()
	if who.outsider && outcome != audit.Done {
		outcome = audit.Denied // so that a tenant's mistakes cannot push out what tenants did
	}
	end(outcome, reply.cause())
}

// replyWatcher keeps a reply's status, and its body if that is an error.
type replyWatcher struct {
	http.ResponseWriter
	code int
	body bytes.Buffer
}

func (w *replyWatcher) WriteHeader(code int) {
	w.code = code
	w.ResponseWriter.WriteHeader(code)
}

func (w *replyWatcher) Write(b []byte) (int, error) {
	if w.code != http.StatusOK {
		w.body.Write(b)
	}
	return w.ResponseWriter.Write(b)
}

func (w *replyWatcher) outcome() audit.Outcome {
	switch {
	case w.code == http.StatusOK:
		return audit.Done
	case w.code == http.StatusForbidden:
		return audit.Denied
	case w.code < http.StatusInternalServerError:
		return audit.Refused
	}
	return audit.Failed
}

func (w *replyWatcher) cause() string {
	var own failure
	if json.Unmarshal(w.body.Bytes(), &own) == nil && own.Error != "" {
		return own.Error
	}
	return w.body.String()
}
