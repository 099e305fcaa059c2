package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	novaPath      = "/compute/v2.1"
	placementPath = "/placement"
	glancePath    = "/image"

	maxBody = 114688 // oslo.middleware's max_request_body_size
)

var partsByPath = map[string]Part{"identity": Keystone, "compute": NovaAPI, "placement": Placement, "image": Glance}

func partAt(path string) Part {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return partsByPath[first]
}

// object is a JSON envelope, or a document too small to deserve a type.
type object map[string]any

// request is one API call, as a handler sees it.
type request struct {
	*http.Request
	by      caller
	version int // the minor part of the microversion
	body    []byte
	query   url.Values
	header  http.Header // of the reply
}

func (r *request) param(name string) string { return r.query.Get(name) }

func (r *request) origin() string { return pick(r.TLS == nil, "http://", "https://") + r.Host }

func (r *request) decode(into any) error {
	if err := json.Unmarshal(r.body, into); err != nil {
		return invalid("body", err.Error())
	}
	return nil
}

func invalid(field, why string) error {
	return refuse(http.StatusBadRequest, "Invalid input for field/attribute %s. %s", field, why)
}

// reply is a status and a body. The body is encoded without the lock, so it must share nothing that changes.
type reply struct {
	status int
	body   any
}

func found(body any) (reply, error) { return reply{http.StatusOK, body}, nil }

type access int

const (
	anyone access = iota
	members
	admins
)

// route's handler runs under the lock.
type route struct {
	pattern string
	access  access
	handle  func(*request) (reply, error)
}

// Handler serves Keystone at AuthPath, and Nova, Placement and Glance where
// its catalog says: on whatever address the login was sent to. A part that is
// Down drops the connection.
func (w *World) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range slices.Concat(w.keystoneRoutes(), w.hostRoutes(), w.serverRoutes(), w.historyRoutes(), w.catalogRoutes(), w.placementRoutes()) {
		mux.HandleFunc(rt.pattern, func(rw http.ResponseWriter, r *http.Request) { w.serve(rw, r, rt) })
	}
	return mux
}

func (w *World) serve(rw http.ResponseWriter, raw *http.Request, rt route) {
	body, err := io.ReadAll(http.MaxBytesReader(rw, raw.Body, maxBody))
	if err != nil {
		http.Error(rw, "Request is too large.", http.StatusRequestEntityTooLarge)
		return
	}
	r := &request{Request: raw, body: body, query: raw.URL.Query(), header: rw.Header()}
	part := partAt(raw.URL.Path)
	delay, lose := w.networkFaults(r)
	if !w.sleep(delay + w.opt.Latency) {
		hangUp()
	}
	w.admit(raw, func() Health { return w.parts[part] })

	answer, err := w.handle(r, part, rt)
	if lose {
		hangUp()
	}
	if err != nil {
		answer = faultReply(part, err)
	}
	if answer.body != nil {
		rw.Header().Set("Content-Type", "application/json")
	}
	rw.WriteHeader(answer.status)
	if answer.body != nil {
		_ = json.NewEncoder(rw).Encode(answer.body) // fails only if the caller has gone
	}
}

// networkFaults uses up the faults that were waiting for an evacuate request.
func (w *World) networkFaults(r *request) (delay time.Duration, lose bool) {
	var action struct{ Evacuate json.RawMessage }
	if len(r.body) == 0 || r.decode(&action) != nil || action.Evacuate == nil {
		return 0, false
	}
	defer w.enter()()
	delay, lose = w.evacuateDelay, w.loseReply
	w.evacuateDelay, w.loseReply = 0, false
	return delay, lose
}

func (w *World) handle(r *request, part Part, rt route) (reply, error) {
	defer w.enter()()
	r.by = w.callerFor(controller)
	if sent, ok := r.Context().Value(sentKey{}).(time.Time); ok {
		r.by.sent = sent
	}
	r.header.Set("X-Openstack-Request-Id", r.by.request)
	r.header.Set("Date", w.novaTime(w.now).Format(http.TimeFormat))
	if rt.access != anyone {
		if err := cmp.Or(w.authorize(r, rt.access), w.negotiate(r, part)); err != nil {
			return reply{}, err
		}
	}
	return rt.handle(r)
}

// negotiate reads the microversion. Nova's replies below 2.53 keep the shape of 2.53.
func (w *World) negotiate(r *request, part Part) error {
	kind, major, newest := "compute", "2.", w.opt.MaxMicroversion
	if part == Placement {
		kind, major, newest = "placement", "1.", placementNewest
	} else if part != NovaAPI {
		return nil
	}
	asked, _ := strings.CutPrefix(r.Header.Get("OpenStack-API-Version"), kind+" ")
	asked = cmp.Or(asked, r.Header.Get("X-OpenStack-Nova-API-Version"), major+pick(part == NovaAPI, "1", "0"))
	if asked == "latest" {
		asked = major + strconv.Itoa(newest)
	}
	minor, err := strconv.Atoi(strings.TrimPrefix(asked, major))
	switch {
	case err != nil:
		return refuse(http.StatusBadRequest, "API Version String %s is of invalid format. Must be of format MajorNum.MinorNum.", asked)
	case minor > newest:
		return refuse(http.StatusNotAcceptable, "Version %s is not supported by the API. Maximum is %s%d.", asked, major, newest)
	}
	r.version = minor
	r.header.Set("OpenStack-API-Version", kind+" "+asked)
	return nil
}

var faultNames = map[int]string{
	http.StatusBadRequest: "badRequest", http.StatusForbidden: "forbidden",
	http.StatusNotFound: "itemNotFound", http.StatusConflict: "conflictingRequest",
}

// faultReply wraps an error as each service does.
func faultReply(part Part, err error) reply {
	status := statusOf(err, 0)
	fault := object{"code": status, "message": err.Error()}
	switch {
	case part == Keystone || status == http.StatusUnauthorized:
		return reply{status, object{"error": fault}}
	case part == Placement:
		return reply{status, object{"errors": []object{{"status": status, "detail": err.Error()}}}}
	case part == Glance:
		return reply{status, fault}
	}
	return reply{status, object{cmp.Or(faultNames[status], "computeFault"): fault}}
}

func statusOf(err error, success int) int {
	if no, ok := errors.AsType[*refusal](err); ok {
		return no.status
	}
	return pick(err == nil, success, http.StatusInternalServerError)
}

func (w *World) novaTime(t time.Time) time.Time { return t.Add(w.opt.ClockSkew).UTC() }

// stamp is a time from Nova's database: null if never, UTC with no zone, and
// in whole seconds as MySQL keeps it, unless that would hide heartbeats.
func (w *World) stamp(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	if t = w.novaTime(t); w.opt.ReportInterval >= 2*time.Second {
		t = t.Truncate(time.Second)
	}
	return new(t.Format(stampLayout))
}

const stampLayout = "2006-01-02T15:04:05.000000"

func orNull(text string) *string { return pick(text == "", nil, &text) }

func orEmpty(m map[string]string) map[string]string { return pick(m == nil, map[string]string{}, m) }

func (w *World) limit(r *request) int {
	if n, err := strconv.Atoi(r.param("limit")); err == nil && n > 0 {
		return min(n, w.opt.PageLimit)
	}
	return w.opt.PageLimit
}

// page answers with one page of a list. As in Nova, a full page always links to a next.
func page[T, Row any](w *World, r *request, key string, items []T, id func(T) string, keep func(T) bool, row func(T) Row) (reply, error) {
	if marker := r.param("marker"); marker != "" {
		i := slices.IndexFunc(items, func(item T) bool { return id(item) == marker })
		if i < 0 {
			return reply{}, refuse(http.StatusBadRequest, "marker [%s] not found", marker)
		}
		items = items[i+1:]
	}
	rows, limit := []Row{}, w.limit(r)
	body := object{}
	for _, item := range items {
		if keep(item) {
			rows = append(rows, row(item))
		}
		if len(rows) == limit {
			query := r.URL.Query()
			query.Set("marker", id(item))
			body[key+"_links"] = []object{{"rel": "next", "href": r.origin() + r.URL.Path + "?" + query.Encode()}}
			break
		}
	}
	body[key] = rows
	return found(body)
}

func reversed[T any](list []T) []T {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}
