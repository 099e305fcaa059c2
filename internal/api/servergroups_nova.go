package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/openstack"
)

// microversion is the N of Nova's 2.N.
type microversion int

// The microversions at which server groups changed.
const (
	firstVersion microversion = 1
	ownerVersion microversion = 13 // project_id and user_id
	softVersion  microversion = 15 // soft policies
	rulesVersion microversion = 64 // policy and rules, in place of policies and metadata
)

const (
	versionHeader    = "OpenStack-API-Version"
	oldVersionHeader = "X-OpenStack-Nova-API-Version"
)

var versionShape = regexp.MustCompile(`^([1-9]\d{0,5})\.(0|[1-9]\d{0,5})$`)

func negotiate(h http.Header) (microversion, *fault) {
	asked := h.Get(oldVersionHeader)
	for entry := range strings.SplitSeq(strings.Join(h.Values(versionHeader), ","), ",") {
		if service, version, _ := strings.Cut(strings.TrimSpace(entry), " "); strings.EqualFold(service, "compute") {
			asked = strings.TrimSpace(version)
		}
	}
	switch asked {
	case "":
		return firstVersion, nil
	case "latest":
		return rulesVersion, nil
	}
	parts := versionShape.FindStringSubmatch(asked)
	if parts == nil {
		return 0, faultf(http.StatusBadRequest, "the API version is not of the form MAJOR.MINOR; send %s: compute 2.64", versionHeader)
	}
	minor, _ := strconv.Atoi(parts[2])
	if parts[1] != "2" || minor == 0 {
		return 0, faultf(http.StatusNotAcceptable, "version %s is not supported by the API; use 2.1 or a later 2.x", asked)
	}
	return microversion(minor), nil
}

func (v microversion) announce(h http.Header) {
	h.Set(versionHeader, fmt.Sprintf("compute 2.%d", v))
	h.Set(oldVersionHeader, fmt.Sprintf("2.%d", v))
	h.Set("Vary", versionHeader+", "+oldVersionHeader)
}

type novaRules struct {
	MaxPerHost int `json:"max_server_per_host,omitempty"`
}

// novaGroup is what Nova's GET shows.
type novaGroup struct {
	ID        string                  `json:"id"`
	Name      string                  `json:"name"`
	Policy    inventory.GroupPolicy   `json:"policy,omitempty"`
	Rules     *novaRules              `json:"rules,omitempty"`
	Policies  []inventory.GroupPolicy `json:"policies,omitempty"`
	Metadata  *struct{}               `json:"metadata,omitempty"`
	Members   []string                `json:"members"`
	ProjectID string                  `json:"project_id,omitempty"`
	UserID    string                  `json:"user_id,omitempty"`
}

func novaGroupOf(r groups.Report, v microversion) novaGroup {
	g := novaGroup{ID: r.ID, Name: r.Name, Members: []string{}}
	for _, m := range r.Members {
		g.Members = append(g.Members, m.ID)
	}
	if v >= rulesVersion {
		g.Policy, g.Rules = r.Policy, &novaRules{r.MaxPerHost}
	} else {
		g.Policies, g.Metadata = []inventory.GroupPolicy{r.Policy}, &struct{}{}
	}
	if v >= ownerVersion {
		g.ProjectID, g.UserID = r.ProjectID, r.UserID
	}
	return g
}

// fault is an answer other than 200.
type fault struct {
	Code    int    `json:"code"`
	Title   string `json:"title,omitempty"`
	Message string `json:"message"`
}

var faultNames = map[int]string{
	http.StatusBadRequest:            "badRequest",
	http.StatusUnauthorized:          "error", // from Keystone's middleware, not Nova itself
	http.StatusForbidden:             "forbidden",
	http.StatusNotFound:              "itemNotFound",
	http.StatusMethodNotAllowed:      "badMethod",
	http.StatusConflict:              "conflictingRequest",
	http.StatusRequestEntityTooLarge: "overLimit",
	http.StatusTooManyRequests:       "overLimit",
	http.StatusNotImplemented:        "notImplemented",
	http.StatusServiceUnavailable:    "serviceUnavailable",
}

func faultf(code int, format string, args ...any) *fault {
	return &fault{Code: code, Message: fmt.Sprintf(format, args...)}
}

func gateFault(err error) *fault {
	switch {
	case errors.Is(err, openstack.ErrBadToken):
		return &fault{http.StatusUnauthorized, "Unauthorized", "The request you have made requires authentication."}
	case errors.Is(err, ErrBusy):
		return faultf(http.StatusTooManyRequests, "%v", err)
	}
	return faultf(http.StatusServiceUnavailable, "%v", err)
}

func (f *fault) write(w http.ResponseWriter) {
	if f.Code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Keystone")
	}
	writeNova(w, f.Code, cmp.Or(faultNames[f.Code], "computeFault"), f)
}

// writeNova wraps a body in an object of one key, as all of Nova's are.
func writeNova[T any](w http.ResponseWriter, code int, key string, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]T{key: body}) // fails only if the client has left
}
