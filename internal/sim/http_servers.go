package sim

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (w *World) serverRoutes() []route {
	const one = novaPath + "/servers/{id}"
	return []route{
		{"GET " + novaPath + "/servers/detail", members, w.listServers},
		{"POST " + novaPath + "/servers", members, w.postServer},
		{"GET " + one, members, w.showServer},
		{"DELETE " + one, members, w.withServer(func(r *request, s *server) (reply, error) {
			return reply{status: http.StatusNoContent}, w.remove(s, r.by)
		})},
		{"POST " + one + "/action", members, w.postAction},
		{"DELETE " + one + "/migrations/{migration}", admins, w.withServer(func(r *request, s *server) (reply, error) {
			return reply{status: http.StatusAccepted}, w.abortLive(s, r.PathValue("migration"), r.by)
		})},
		{"GET " + one + "/diagnostics", admins, w.withServer(w.showDiagnostics)},
	}
}

func (w *World) serverByID(id string) (*server, error) {
	s := w.serverBy[id]
	if s == nil || s.id != id {
		return nil, refuse(http.StatusNotFound, "Instance %s could not be found.", id)
	}
	return s, w.visible(s)
}

func (w *World) withServer(handle func(*request, *server) (reply, error)) func(*request) (reply, error) {
	return func(r *request) (reply, error) {
		s, err := w.serverByID(r.PathValue("id"))
		if err != nil {
			return reply{}, err
		}
		return handle(r, s)
	}
}

func (s *server) status() string {
	switch {
	case s.beingRebuilt() && (s.state == Active || s.state == Stopped):
		return "REBUILD"
	case s.task == taskRebooting && s.state == Active:
		return "HARD_REBOOT"
	case s.task == taskMigrating && (s.state == Active || s.state == Paused):
		return "MIGRATING"
	case strings.HasPrefix(s.task, "resize_") && (s.state == Active || s.state == Stopped):
		return "RESIZE"
	}
	renamed := map[State]string{Stopped: "SHUTOFF", Rescued: "RESCUE", Resized: "VERIFY_RESIZE", Building: "BUILD"}
	return cmp.Or(renamed[s.state], strings.ToUpper(string(s.state)))
}

func (w *World) hostStatus(h *host) string {
	switch {
	case h.forcedDown:
		return "DOWN"
	case h.disabled:
		return "MAINTENANCE"
	}
	return pick(w.countsAsUp(h), "UP", "UNKNOWN")
}

func flavorRow(f Flavor) object {
	return object{
		"original_name": f.Name, "vcpus": f.VCPUs, "ram": f.RAMMiB, "disk": f.RootGiB,
		"ephemeral": f.EphemeralGiB, "swap": 0, "extra_specs": orEmpty(f.Specs),
	}
}

var tenantProjectID, tenantUserID = uuid("project", TenantName), uuid("user", TenantName)

// serverRow is a map because its keys depend on microversion, role and state.
func (w *World) serverRow(r *request, s *server) object {
	row := object{
		"id": s.id, "tenant_id": tenantProjectID, "user_id": tenantUserID,
		"created": w.novaTime(s.created).Format(time.RFC3339), "flavor": flavorRow(s.spec.Flavor), "image": "",
		"status": "UNKNOWN", "OS-EXT-STS:power_state": guestMissing,
	}
	if s.spec.LocalDisk {
		row["image"] = object{"id": uuid("image", s.spec.Image)}
	}
	if w.cellDown(s.host) {
		return row
	}
	maps.Copy(row, object{
		"name": s.spec.Name, "status": s.status(), "updated": w.novaTime(s.updated).Format(time.RFC3339),
		"locked": s.locked, "locked_reason": pick(s.locked, s.spec.LockReason, ""), "metadata": orEmpty(s.spec.Metadata), "tags": append([]string{}, s.spec.Tags...),
		"OS-EXT-STS:vm_state": s.state, "OS-EXT-STS:task_state": orNull(s.task), "OS-EXT-STS:power_state": s.power,
		"OS-SRV-USG:launched_at": w.stamp(s.launched),
	})
	volumes := make([]object, s.volumes())
	for i := range volumes {
		volumes[i] = object{"id": uuid("volume of "+s.id, i)}
	}
	row["os-extended-volumes:volumes_attached"] = volumes
	if s.host != nil {
		row["OS-EXT-AZ:availability_zone"] = s.host.spec.Zone
	}
	if r.by.actor != tenant {
		row["OS-EXT-SRV-ATTR:host"], row["OS-EXT-SRV-ATTR:hypervisor_hostname"] = orNull(s.host.name()), orNull(s.host.node())
		if s.host != nil {
			row["host_status"] = w.hostStatus(s.host)
		}
	}
	if r.version >= 96 {
		row["pinned_availability_zone"] = orNull(s.spec.Zone)
	}
	if s.status() == "ERROR" && s.fault != "" {
		row["fault"] = object{"code": http.StatusInternalServerError, "message": s.fault}
	}
	return row
}

func (w *World) showServer(r *request) (reply, error) {
	s, err := w.serverByID(r.PathValue("id"))
	if err != nil && (statusOf(err, 0) == http.StatusNotFound || r.version < 69) {
		return reply{}, err
	}
	return found(object{"server": w.serverRow(r, s)})
}

// listServers leaves out a down cell's servers without a word. All servers are the tenant's.
func (w *World) listServers(r *request) (reply, error) {
	since, err := r.changesSince()
	if err != nil {
		return reply{}, err
	}
	// MySQL ignores case, and Nova escapes every "|" for it, even one that already is.
	var name *regexp.Regexp
	if r.param("name") != "" {
		if name, err = regexp.Compile("(?i)" + strings.ReplaceAll(r.param("name"), "|", `\|`)); err != nil {
			return reply{}, invalid("name", "It is not a 'regex'")
		}
	}
	withDeleted := !since.IsZero() && r.param("deleted") == ""
	since = since.Add(-w.opt.ClockSkew)
	servers := w.servers
	if name := r.param("host"); name != "" && r.by.actor != tenant {
		servers = nil
		if h := w.hostByName[name]; h != nil {
			servers = append(servers, h.servers...)
		}
		// A marker still marks its place after its server has left the host.
		if marked := w.serverBy[r.param("marker")]; marked != nil && !slices.Contains(servers, marked) {
			servers = append(servers, marked)
		}
		slices.SortFunc(servers, func(a, b *server) int { return a.order - b.order })
	}
	shown := r.by.actor == tenant || r.URL.Query().Has("all_tenants")
	return page(w, r, "servers", reversed(servers), func(s *server) string { return s.id },
		func(s *server) bool {
			return shown && !s.updated.Before(since) && pick(s.state == Deleted, withDeleted, !w.cellDown(s.host)) &&
				(name == nil || name.MatchString(s.spec.Name))
		},
		func(s *server) object { return w.serverRow(r, s) })
}

func (w *World) postServer(r *request) (reply, error) {
	var body struct {
		Server struct {
			Name, FlavorRef, ImageRef, Host string
			Zone                            string `json:"availability_zone"`
			Metadata                        map[string]string
			Tags                            []string
		}
		Hints struct{ Group string } `json:"os:scheduler_hints"`
	}
	if err := r.decode(&body); err != nil {
		return reply{}, err
	}
	want := body.Server
	flavor := slices.IndexFunc(w.flavors, func(f Flavor) bool { return uuid("flavor", f.Name) == want.FlavorRef })
	image, named := w.imageByID(want.ImageRef), w.hostByName[want.Host]
	switch {
	case want.Name == "":
		return reply{}, invalid("name", "It is required")
	case flavor < 0:
		return reply{}, refuse(http.StatusBadRequest, "Flavor %s could not be found.", want.FlavorRef)
	case image == nil:
		return reply{}, refuse(http.StatusBadRequest, "Can not find requested image")
	case want.Host != "" && named == nil:
		return reply{}, refuse(http.StatusBadRequest, "Compute host %s could not be found.", want.Host)
	case body.Hints.Group != "" && w.groupBy[body.Hints.Group] == nil:
		return reply{}, refuse(http.StatusBadRequest, "Instance group %s could not be found.", body.Hints.Group)
	}
	if err := r.need(pick(named == nil, members, admins)); err != nil {
		return reply{}, err
	}
	s := w.create(ServerSpec{
		Name: want.Name, Flavor: w.flavors[flavor], LocalDisk: true, Image: image.Name,
		Zone: want.Zone, Metadata: want.Metadata, Tags: want.Tags, Group: body.Hints.Group,
	}, named, r.by)
	return reply{http.StatusAccepted, object{"server": object{"id": s.id}}}, nil
}

func (w *World) postAction(r *request) (reply, error) {
	var body map[string]json.RawMessage
	if err := r.decode(&body); err != nil || len(body) != 1 {
		return reply{}, refuse(http.StatusBadRequest, "Malformed request body")
	}
	name := slices.Collect(maps.Keys(body))[0]
	r.body = body[name]
	s, err := w.serverByID(r.PathValue("id"))
	if name == "evacuate" && s != nil {
		from := s.host
		if err == nil {
			err = w.postEvacuate(r, s)
		}
		s.requests++
		w.log(from, "evacuate", s.spec.Name+" "+strconv.Itoa(statusOf(err, http.StatusOK)))
		return reply{status: http.StatusOK}, err
	}
	if err != nil {
		return reply{}, err
	}
	var args struct {
		Type, State, Host string
		Block             json.RawMessage `json:"block_migration"`
	}
	if err := r.decode(&args); err != nil {
		return reply{}, err
	}
	switch {
	case name == "os-stop":
		err = w.stop(s, r.by)
	case name == "os-start":
		err = w.start(s, r.by)
	case name == "pause":
		err = w.pause(s, r.by)
	case name == "reboot" && strings.EqualFold(args.Type, "hard"):
		err = w.hardReboot(s, r.by)
	case name == "os-migrateLive" && args.Block == nil:
		err = invalid(name, "'block_migration' is a required property")
	case name == "os-migrateLive", name == "migrate":
		if err = r.need(admins); err == nil {
			err = pick(name == "migrate", w.coldMigrate, w.liveMigrate)(s, args.Host, r.by)
		}
	case name == "confirmResize":
		return reply{status: http.StatusNoContent}, w.confirm(s, r.by)
	case name == "lock", name == "unlock":
		w.setLock(s, r.by, name == "lock")
	case name == "os-resetState" && (args.State == string(Active) || args.State == string(Error)):
		if err = r.need(admins); err == nil {
			w.save(s, State(args.State), "")
		}
	default:
		err = refuse(http.StatusBadRequest, "There is no such action: %s", name)
	}
	return reply{status: http.StatusAccepted}, err
}

func (w *World) postEvacuate(r *request, s *server) error {
	var args struct {
		Host            string
		Force           *bool
		OnSharedStorage *bool
	}
	if err := cmp.Or(r.decode(&args), r.need(admins)); err != nil {
		return err
	}
	e := evacuation{named: w.hostByName[args.Host], force: args.Force != nil && *args.Force, stop: r.version >= 95}
	switch {
	case args.OnSharedStorage != nil && r.version >= 14, args.Force != nil && (r.version < 29 || r.version > 67):
		return invalid("evacuate", "Additional properties are not allowed")
	case e.force && args.Host == "":
		return refuse(http.StatusBadRequest, "Can't force to a non-provided destination")
	case args.Host != "" && e.named == nil:
		return refuse(http.StatusNotFound, "Compute host %s not found.", args.Host)
	}
	e.force = e.force || e.named != nil && r.version < 29
	return w.evacuate(s, e, r.by)
}

func (w *World) showDiagnostics(_ *request, s *server) (reply, error) {
	h, actual := s.host, guestMissing
	switch {
	case h == nil:
		return reply{}, refuse(http.StatusConflict, "Instance %s is not ready", s.id)
	case !w.call(h, w.opt.RPCTimeout, func() { actual = s.powerOn(h) }):
		return reply{}, errRPCTimeout
	case actual != guestRunning:
		// Nova quotes its own row, which may still say that the guest runs.
		return reply{}, wrongState(s, "get_diagnostics", "power state", powerNames[s.power])
	}
	return found(object{"state": "running", "driver": "libvirt"})
}
