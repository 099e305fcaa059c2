package instanceha

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// failuresToDoubt is how many polls or pings in a row must fail before InstanceHA believes it.
const failuresToDoubt = 3

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		answer(w, http.StatusMethodNotAllowed, "method not allowed")
	case r.URL.Path == "/metrics":
		s.scrape.ServeHTTP(w, r)
	case r.URL.Path == "/healthz" && s.ready():
		answer(w, http.StatusOK, "ok")
	case r.URL.Path == "/healthz":
		answer(w, http.StatusServiceUnavailable, "not ready")
	default:
		s.liveness(w)
	}
}

func answer(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text) // the client has gone
}

func (s *service) ready() bool {
	return s.ctx.Err() == nil && s.daemon.Compute().Ready() == nil && s.pollFailures.Load() < failuresToDoubt && s.cluster.hold().IsZero()
}

// liveness fails only for a hung loop: a restart cures neither a silent Nova nor a slow move.
func (s *service) liveness(w http.ResponseWriter) {
	if err := s.daemon.Compute().Live(); err != nil {
		answer(w, http.StatusInternalServerError, err.Error())
		return
	}
	period := s.started.Add(time.Since(s.started).Truncate(s.hashInterval))
	answer(w, http.StatusOK, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, period.UnixNano()))))
}

func scrapeHandler(from ...prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(prometheus.Gatherers(from), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8})
}
