package api

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"lifeboat/internal/openstack"
)

// Front is all that the TCP listener serves.
type Front struct {
	// Roles is reached only with a token.
	Roles Roles
	Gate  *Gate
	// Tokens returns the token file as it was last read.
	Tokens func() Tokens
	// Page is the web page's files, which hold no data.
	Page http.Handler
	// Groups is nil without the compute role.
	Groups  *NovaGroups
	Monitor *Monitor
}

// Handler returns the routes.
func (f Front) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/v1/", f.guard(compress(f.Roles.Handler())))
	mux.Handle("GET /healthz", health(terse(f.Monitor.live)))
	mux.Handle("GET /readyz", health(terse(f.Monitor.ready)))
	mux.Handle("/", f.Page)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Nova's paths can be under any prefix.
		if f.Groups != nil && strings.Contains(r.URL.Path, "/v2.1/") {
			f.Groups.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

// terse keeps the cause, which can name inner hosts, for the metrics listener.
func terse(check func() error) func() error {
	return func() error {
		if check() != nil {
			return errors.New("failing")
		}
		return nil
	}
}

// guard names the caller, or ends the request. Roles then holds the caller to their rights.
func (f Front) guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, err := f.identify(r)
		switch {
		case err == nil:
			who.from = r.RemoteAddr
			// A follower would pass these on to the leader, which has no use for them.
			r = r.Clone(context.WithValue(r.Context(), callerKey{}, who))
			r.Header.Del("Authorization")
			r.Header.Del(keystoneHeader)
			next.ServeHTTP(w, r)
		case errors.Is(err, openstack.ErrBadToken):
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, failure{Error: "the token is missing, unknown or expired; " +
				"use one from the daemon's api.token_file or, with the compute role, a Keystone admin's"})
		case errors.Is(err, ErrBusy):
			fail(w, http.StatusTooManyRequests, failure{Error: err.Error()})
		default:
			Unavailable(w, err)
		}
	}
}

func (f Front) identify(r *http.Request) (caller, error) {
	var bearer string
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(rest)
	}
	text := cmp.Or(bearer, r.Header.Get(keystoneHeader))
	if holder, ok := f.Tokens().holder(text); ok {
		vouch(r.Context())
		return caller{Identity: holder}, nil
	}
	user, err := f.Gate.Identify(r.Context(), text)
	return caller{Identity: Identity{Name: user.String()}, outsider: !user.Admin}, err
}

// compress is for the page on a slow link: the status of a large cloud runs to megabytes.
func compress(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
			defer packer.Close()
			w = packedWriter{w, packer}
		}
		next.ServeHTTP(w, r)
	}
}

type packedWriter struct {
	http.ResponseWriter
	packer io.Writer
}

func (p packedWriter) WriteHeader(code int) {
	p.Header().Del("Content-Length") // the leader's, on a follower
	p.ResponseWriter.WriteHeader(code)
}

func (p packedWriter) Write(b []byte) (int, error) { return p.packer.Write(b) }
