package bmc

import (
	"maps"
	"net/http"
	"slices"
	"time"
)

// Vendors lists the values of Quirks.Vendor. The empty one follows the standard.
func Vendors() []string { return slices.Sorted(maps.Keys(vendors)) }

// refusal is an error reply.
type refusal struct {
	status   int
	id, text string
}

type vendor struct {
	system   string
	accepted int      // status of an accepted action; 202 comes with a task, which holds any refusal
	already  *refusal // for the state the machine is in; nil accepts
	busy     *refusal // for a change too soon after another

	busyFor          time.Duration // after any change
	refuseOnFor      time.Duration // after an off
	rejectsIfMatch   bool
	showsTransitions bool     // PoweringOff and PoweringOn
	resetTypes       []string // advertised, if not the usual
}

var (
	conflict     = &refusal{http.StatusConflict, "Base.1.18.ActionParameterValueConflict", "The reset type conflicts with the present power state."}
	dellAlready  = &refusal{http.StatusConflict, "IDRAC.2.8.PSU501", "The server is already in that power state."}
	invalidState = &refusal{http.StatusBadRequest, "iLO.2.15.InvalidOperationForSystemState", "The power state does not allow this operation."}
)

// How long a real BMC stays busy is not documented; these times are only plausible.
var vendors = map[string]vendor{
	"":      {system: "1", accepted: http.StatusNoContent, busy: conflict},
	"idrac": {system: "System.Embedded.1", accepted: http.StatusNoContent, already: dellAlready, busy: conflict},
	"idrac10": {
		system: "System.Embedded.1", accepted: http.StatusNoContent, already: dellAlready, busy: conflict,
		refuseOnFor: 5 * time.Second, rejectsIfMatch: true,
	},
	"ilo": {system: "1", accepted: http.StatusOK, already: invalidState, busy: invalidState, busyFor: 3 * time.Second},
	"supermicro": {
		system: "1", accepted: http.StatusOK, busy: conflict,
		resetTypes: []string{"On", "ForceOffGracefulShutdown", "ForceRestart"},
	},
	"tsm":     {system: "Self", accepted: http.StatusAccepted, already: conflict, busy: conflict},
	"openbmc": {system: "system", accepted: http.StatusNoContent, busy: conflict, showsTransitions: true},
}
