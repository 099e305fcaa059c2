// Package api is how commands, the web page and monitoring reach the daemon: JSON over a
// Unix socket or, with a token, over TCP; its client; and the health and metrics endpoints.
package api

import (
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/role"
	"lifeboat/internal/router"
)

const (
	pathStatus    = "/v1/status"
	pathRecords   = "/v1/records"
	pathIncidents = "/v1/incidents"
	pathSession   = "/v1/session"

	maxRequest  = 64 << 10
	maxResponse = 256 << 20

	// answerWait bounds a request that needs only the loop.
	answerWait = 15 * time.Second
	// actionWait bounds one that may wait for Nova or for every level of a host's BMCs.
	actionWait = 30 * time.Minute
)

// Status has one field per role, which is nil if the role is off.
type Status struct {
	// Replica is set for the compute role on a shared store. Compute is then the leader's, or nil with a warning.
	Replica *Replica `json:"replica,omitempty"`
	// Warnings are the daemon's own. While it leads compute, they are among compute's instead.
	Warnings  []reason.Reason   `json:"warnings,omitempty"`
	Compute   *compute.Status   `json:"compute,omitempty"`
	Router    *router.Status    `json:"router,omitempty"`
	Provision *provision.Status `json:"provision,omitempty"`
}

// Replica is one daemon's place in the election of the compute leader.
type Replica struct {
	Node  string `json:"node"`
	Leads bool   `json:"leads"`
	// Leader is empty while none is known.
	Leader string `json:"leader"`
	Term   uint64 `json:"term"`
}

// Incidents has one list per role, newest first.
type Incidents struct {
	Compute   []recovery.Incident `json:"compute"`
	Router    []role.Incident     `json:"router"`
	Provision []role.Incident     `json:"provision"`
}

// Session says who the caller is, and whom they are talking to.
type Session struct {
	Identity
	Node    string `json:"node"`
	Version string `json:"version"`
	// Demo is true only for a simulated cloud.
	Demo bool `json:"demo"`
}

// failure is the body of every answer but 200.
type failure struct {
	Error    string          `json:"error"`
	Blockers []reason.Reason `json:"blockers,omitempty"`
}
