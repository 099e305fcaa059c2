package provision

import (
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// A fault that has lasted this long lets another node try. The wait doubles each
	// time, since the fault may be everyone's, until there has been none for an hour.
	firstPatience = 30 * time.Second
	mostPatience  = 16 * time.Minute
	patienceBack  = time.Hour
	// A spell of failures is at least this many, none more than spellGap after the last.
	leastFailures = 3
	spellGap      = time.Minute
)

// The codes of a service that does not run.
const (
	codeServiceFailed = "service-failed"
	codeDHCPSetUp     = "dhcp-setup"
)

// spell is the latest run of failures of one service, or of one step of a handover.
type spell struct {
	began, last time.Time
	failures    int
}

// failed adds a failure to s, and ends the term's work if another node should try. It needs mu.
func (r *Role) failed(s *spell, why reason.Reason) {
	now := time.Now()
	if now.Sub(s.last) > spellGap {
		*s = spell{began: now}
	}
	s.last, s.failures = now, s.failures+1
	if now.Sub(r.gaveWayAt) > patienceBack {
		r.gaveWay = 0
	}
	if !r.shared || r.giveWay == nil || s.failures < leastFailures || now.Sub(s.began) < when.Doubled(firstPatience, r.gaveWay, mostPatience) {
		return
	}
	why.Text += ", again and again for " + now.Sub(s.began).Round(time.Second).String() + ", so another node may try"
	r.giveWay(problem{why})
	r.giveWay, r.gaveWayAt, r.gaveWay = nil, now, r.gaveWay+1
}
