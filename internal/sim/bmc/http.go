package bmc

import (
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const (
	rootPath     = "/redfish/v1"
	systemsPath  = rootPath + "/Systems"
	sessionsPath = rootPath + "/SessionService/Sessions"
	tasksPath    = rootPath + "/TaskService/Tasks"
	nicsPath     = "/EthernetInterfaces"
	resetPath    = "/Actions/ComputerSystem.Reset"
)

var (
	notFound     = &refusal{http.StatusNotFound, "Base.1.18.ResourceNotFound", "There is no such resource."}
	unauthorized = &refusal{http.StatusUnauthorized, "Base.1.18.NoValidSession", "The credentials are not valid."}
	malformed    = &refusal{http.StatusBadRequest, "Base.1.18.MalformedJSON", "The body is not the JSON expected."}
)

type link struct {
	ID string `json:"@odata.id"`
}

type message struct {
	ID   string `json:"MessageId"`
	Text string `json:"Message"`
}

// ServeHTTP answers at once, so it needs no network and runs under a fake clock.
func (b *BMC) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	r.URL.Path = "/" + strings.Trim(r.URL.Path, "/")
	if r.Body == nil { // a client's request, handed over in memory
		r.Body = http.NoBody
	}
	b.routes().ServeHTTP(w, r)
}

func (b *BMC) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+rootPath, serveRoot)
	mux.HandleFunc("POST "+sessionsPath, b.login)
	mux.HandleFunc("DELETE "+sessionsPath+"/{id}", b.private(b.logout))
	mux.HandleFunc("GET "+systemsPath, b.private(b.serveSystems))
	mux.HandleFunc("GET "+systemsPath+"/{id}", b.private(b.serveSystem))
	mux.HandleFunc("GET "+systemsPath+"/{id}"+nicsPath, b.private(b.serveNICs))
	mux.HandleFunc("GET "+systemsPath+"/{id}"+nicsPath+"/{nic}", b.private(b.serveNIC))
	mux.HandleFunc("POST "+systemsPath+"/{id}"+resetPath, b.private(b.reset))
	mux.HandleFunc("GET "+tasksPath+"/{id}", b.private(b.serveTask))
	return mux
}

func (b *BMC) private(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		inSession := b.sessions[r.Header.Get("X-Auth-Token")]
		b.mu.Unlock()
		if user, password, ok := r.BasicAuth(); inSession || ok && user == b.username && password == b.password {
			next(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="Redfish"`)
		unauthorized.write(w)
	}
}

func serveRoot(w http.ResponseWriter, _ *http.Request) {
	type links struct{ Sessions link }
	write(w, http.StatusOK, struct {
		link
		RedfishVersion string
		Systems        link
		Links          links
	}{link{rootPath}, "1.6.0", link{systemsPath}, links{link{sessionsPath}}})
}

func (b *BMC) login(w http.ResponseWriter, r *http.Request) {
	var body struct{ UserName, Password string }
	if json.NewDecoder(io.LimitReader(r.Body, 4096)).Decode(&body) != nil {
		malformed.write(w)
		return
	}
	if body.UserName != b.username || body.Password != b.password {
		unauthorized.write(w)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if slots := b.quirks.SessionSlots; slots > 0 && len(b.sessions) >= slots {
		(&refusal{http.StatusServiceUnavailable, "IDRAC.2.8.RAC0218", "No more sessions can be opened."}).write(w)
		return
	}
	b.lastSession++
	id := strconv.Itoa(b.lastSession)
	b.sessions[id] = true
	w.Header().Set("X-Auth-Token", id)
	w.Header().Set("Location", sessionsPath+"/"+id)
	write(w, http.StatusCreated, link{sessionsPath + "/" + id})
}

func (b *BMC) logout(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.sessions, r.PathValue("id"))
	w.WriteHeader(http.StatusNoContent)
}

func (b *BMC) serveSystems(w http.ResponseWriter, _ *http.Request) {
	_, v := b.habits()
	write(w, http.StatusOK, struct {
		link
		Count   int `json:"Members@odata.count"`
		Members []link
	}{link{systemsPath}, 1, []link{{systemsPath + "/" + v.system}}})
}

func (b *BMC) serveSystem(w http.ResponseWriter, r *http.Request) {
	q, v := b.habits()
	if r.PathValue("id") != v.system {
		notFound.write(w)
		return
	}
	var system struct {
		link
		Name       string `json:"Id"`
		PowerState string `json:",omitempty"`
		Identity
		EthernetInterfaces link
		Actions            struct {
			Reset struct {
				Target  string   `json:"target"`
				Allowed []string `json:"ResetType@Redfish.AllowableValues"`
			} `json:"#ComputerSystem.Reset"`
		}
	}
	system.ID, system.Name = systemsPath+"/"+v.system, v.system
	system.Identity, system.EthernetInterfaces.ID = b.identity(), system.ID+nicsPath
	system.Actions.Reset.Target = system.ID + resetPath
	if system.Actions.Reset.Allowed = v.resetTypes; v.resetTypes == nil {
		system.Actions.Reset.Allowed = []string{"On", "ForceOff"}
	}
	state := b.powerState()
	if !q.HidePower {
		system.PowerState = state
	}
	w.Header().Set("ETag", etag(state))
	write(w, http.StatusOK, system)
}

func etag(powerState string) string { return `W/"` + powerState + `"` }

func (b *BMC) reset(w http.ResponseWriter, r *http.Request) {
	q, v := b.habits()
	on, no := b.parseReset(r, q, v)
	if no != nil {
		no.write(w)
		return
	}
	no = b.switchPower(on)
	switch {
	case v.accepted == http.StatusAccepted:
		b.mu.Lock()
		b.tasks = append(b.tasks, no)
		id := tasksPath + "/" + strconv.Itoa(len(b.tasks))
		b.mu.Unlock()
		w.Header().Set("Location", id)
		write(w, v.accepted, task{link: link{id}, TaskState: "New"})
	case no != nil:
		no.write(w)
	case v.accepted == http.StatusOK: // success, dressed as an error
		(&refusal{v.accepted, "Base.1.18.Success", "The request completed."}).write(w)
	default:
		w.WriteHeader(v.accepted)
	}
}

// parseReset returns the state asked for, or the refusal that precedes any task.
func (b *BMC) parseReset(r *http.Request, q Quirks, v vendor) (on bool, no *refusal) {
	var body struct{ ResetType string }
	match := r.Header.Get("If-Match")
	switch {
	case r.PathValue("id") != v.system:
		return false, notFound
	case !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json"):
		return false, &refusal{http.StatusUnsupportedMediaType, "Base.1.18.HeaderInvalid", "The body must be JSON."}
	case json.NewDecoder(io.LimitReader(r.Body, 4096)).Decode(&body) != nil:
		return false, malformed
	case match == "" && q.RequireETag:
		return false, &refusal{http.StatusPreconditionRequired, "Base.1.18.PreconditionRequired", "If-Match is required."}
	case match != "" && (v.rejectsIfMatch || match != etag(b.powerState())):
		return false, &refusal{http.StatusPreconditionFailed, "Base.1.18.PreconditionFailed", "The ETag does not match."}
	case body.ResetType != "On" && body.ResetType != "ForceOff":
		return false, &refusal{http.StatusBadRequest, "Base.1.18.ActionParameterValueNotInList", "The reset type is not supported."}
	case body.ResetType == "ForceOff" && q.RefuseOff != 0:
		return false, &refusal{q.RefuseOff, v.busy.id, v.busy.text}
	}
	return body.ResetType == "On", nil
}

type task struct {
	link
	TaskState string
	Messages  []message `json:",omitempty"`
}

func (b *BMC) serveTask(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, err := strconv.Atoi(r.PathValue("id"))
	if err != nil || n < 1 || n > len(b.tasks) {
		notFound.write(w)
		return
	}
	t := task{link: link{r.URL.Path}, TaskState: "Completed"}
	if no := b.tasks[n-1]; no != nil {
		t.TaskState, t.Messages = "Exception", []message{{no.id, no.text}}
	} else if n == len(b.tasks) && b.pending != nil {
		t.TaskState = "Running"
	}
	write(w, http.StatusOK, t)
}

func (no *refusal) write(w http.ResponseWriter) {
	var body struct {
		Error struct {
			Code    string    `json:"code"`
			Message string    `json:"message"`
			Info    []message `json:"@Message.ExtendedInfo"`
		} `json:"error"`
	}
	body.Error.Code, body.Error.Message = "Base.1.18.GeneralError", "See ExtendedInfo."
	body.Error.Info = []message{{no.id, no.text}}
	write(w, no.status, body)
}

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has gone
}
