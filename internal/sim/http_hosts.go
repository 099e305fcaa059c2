package sim

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"
)

func (w *World) hostRoutes() []route {
	return []route{
		{"GET " + novaPath, anyone, w.showVersion},
		{"GET " + novaPath + "/{$}", anyone, w.showVersion},
		{"GET " + novaPath + "/os-services", admins, w.listServices},
		{"PUT " + novaPath + "/os-services/{id}", admins, w.putService},
		{"GET " + novaPath + "/os-hypervisors/detail", admins, w.listHypervisors},
		{"GET " + novaPath + "/os-hypervisors/{id}/uptime", admins, w.showUptime},
		{"GET " + novaPath + "/os-aggregates", admins, w.listAggregates},
	}
}

func (w *World) showVersion(r *request) (reply, error) {
	return found(object{"version": object{
		"id": "v2.1", "status": "CURRENT", "min_version": "2.1", "version": fmt.Sprintf("2.%d", w.opt.MaxMicroversion),
		"links": []object{{"rel": "self", "href": r.origin() + novaPath + "/"}},
	}})
}

// serviceRow has no detail for a service in a down cell.
type serviceRow struct {
	Binary string `json:"binary"`
	Host   string `json:"host"`
	Status string `json:"status"`
	*serviceDetail
}

type serviceDetail struct {
	ID         string  `json:"id"`
	Zone       string  `json:"zone"`
	State      string  `json:"state"`
	ForcedDown bool    `json:"forced_down"`
	Reason     *string `json:"disabled_reason"`
	UpdatedAt  *string `json:"updated_at"`
}

func (w *World) serviceRow(h *host) serviceRow {
	if w.cellDown(h) {
		return serviceRow{"nova-compute", h.name(), "UNKNOWN", nil}
	}
	state := pick(w.countsAsUp(h), "up", "down")
	return serviceRow{"nova-compute", h.name(), pick(h.disabled, "disabled", "enabled"), &serviceDetail{
		ID: h.serviceID, Zone: h.spec.Zone, State: state,
		ForcedDown: h.forcedDown, Reason: orNull(h.reason), UpdatedAt: w.stamp(h.beat.written),
	}}
}

func (w *World) listServices(r *request) (reply, error) {
	control := func(binary string, beat *heartbeat) serviceRow {
		state := pick(w.recent(beat), "up", "down")
		return serviceRow{binary, "controller", "enabled", &serviceDetail{
			ID: uuid("binary", binary), Zone: "internal", State: state, UpdatedAt: w.stamp(beat.written),
		}}
	}
	rows := append(mapped(w.hosts, w.serviceRow), control("nova-scheduler", &w.schedulerBeat), control("nova-conductor", &w.conductorBeat))
	host, binary := r.param("host"), r.param("binary")
	return found(object{"services": slices.DeleteFunc(rows, func(row serviceRow) bool {
		return !matches(host, row.Host) || !matches(binary, row.Binary) || row.serviceDetail == nil && r.version < 69
	})})
}

// matches takes an absent filter as a match.
func matches(filter, value string) bool { return filter == "" || filter == value }

func (w *World) putService(r *request) (reply, error) {
	var body struct {
		Status     string
		Reason     *string `json:"disabled_reason"`
		ForcedDown *bool   `json:"forced_down"`
	}
	if err := r.decode(&body); err != nil {
		return reply{}, err
	}
	i := slices.IndexFunc(w.hosts, func(h *host) bool { return h.serviceID == r.PathValue("id") })
	switch {
	case body.Status != "" && body.Status != "enabled" && body.Status != "disabled":
		return reply{}, invalid("status", "It is not one of ['enabled', 'disabled']")
	case body.Reason != nil && (*body.Reason == "" || utf8.RuneCountInString(*body.Reason) > 255):
		return reply{}, invalid("disabled_reason", "It is too short or too long")
	case i < 0 || r.version < 53:
		return reply{}, refuse(http.StatusNotFound, "Service %s could not be found.", r.PathValue("id"))
	case body.Status == "enabled" && body.Reason != nil:
		return reply{}, refuse(http.StatusBadRequest, "Specifying 'disabled_reason' with status 'enabled' is invalid.")
	case body.Status == "" && body.ForcedDown == nil:
		return reply{}, refuse(http.StatusBadRequest, "No updates were requested. Fields 'status' or 'forced_down' should be specified.")
	}
	h, change := w.hosts[i], serviceChange{forcedDown: body.ForcedDown}
	if body.Status != "" {
		change.disabled = new(body.Status == "disabled")
	}
	if body.Reason != nil {
		change.reason = *body.Reason
	}
	if err := w.updateService(h, change, r.by); err != nil {
		return reply{}, err
	}
	row := w.serviceRow(h)
	if h.beat.written.Equal(w.now) {
		// The answer comes from memory, before the database has dropped the fraction.
		row.UpdatedAt = new(w.novaTime(w.now).Format(stampLayout))
	}
	if change.disabled != nil && w.countsAsUp(h) {
		w.tellAgent(h)
	}
	return found(object{"service": row})
}

func (w *World) listHypervisors(r *request) (reply, error) {
	// From 2.88, and until Nova 32, the list asks every host that counts as up for its uptime.
	if r.version >= 88 && w.opt.MaxMicroversion < 100 {
		for _, h := range w.hosts {
			if !w.cellDown(h) && w.countsAsUp(h) && !w.call(h, w.opt.RPCTimeout, func() {}) {
				return reply{}, errRPCTimeout
			}
		}
	}
	return page(w, r, "hypervisors", w.hosts, func(h *host) string { return h.nodeID },
		func(h *host) bool { return !w.cellDown(h) },
		func(h *host) object {
			return object{
				"id": h.nodeID, "hypervisor_hostname": h.node(), "hypervisor_type": pick(h.spec.Ironic, "ironic", "QEMU"),
				"host_ip": h.spec.Address, "state": pick(w.countsAsUp(h), "up", "down"), "status": pick(h.disabled, "disabled", "enabled"),
				"service": object{"id": h.serviceID, "host": h.name(), "disabled_reason": orNull(h.reason)},
			}
		})
}

func (w *World) showUptime(r *request) (reply, error) {
	h := w.hostByNode[r.PathValue("id")]
	switch {
	case h == nil || r.version >= 88:
		return reply{}, refuse(http.StatusNotFound, "Hypervisor with ID '%s' could not be found.", r.PathValue("id"))
	case w.cellDown(h):
		return reply{}, errCellDown
	case !w.countsAsUp(h):
		return reply{}, refuse(http.StatusBadRequest, "%s", unavailable(h))
	case !w.call(h, w.opt.RPCTimeout, func() {}):
		return reply{}, errRPCTimeout
	case w.opt.NoUptime || h.spec.Ironic:
		return reply{}, refuse(http.StatusNotImplemented, "The requested functionality is not supported.")
	}
	return found(object{"hypervisor": object{"id": h.nodeID, "hypervisor_hostname": h.node(), "uptime": uptime(w.novaTime(w.now), w.now.Sub(h.bootedAt))}})
}

// uptime is the output of the command.
func uptime(now time.Time, up time.Duration) string {
	days, hours, minutes := int(up.Hours())/24, int(up.Hours())%24, int(up.Minutes())%60
	text := pick(hours == 0, fmt.Sprintf("%d min", minutes), fmt.Sprintf("%2d:%02d", hours, minutes))
	if days > 0 {
		text = fmt.Sprintf("%d %s, %s", days, pick(days == 1, "day", "days"), text)
	}
	return fmt.Sprintf(" %s up %s,  0 users,  load average: 0.20, 0.12, 0.14\n", now.Format(time.TimeOnly), text)
}

func (w *World) listAggregates(*request) (reply, error) {
	rows := make([]object, len(w.aggregates))
	for i, a := range w.aggregates {
		rows[i] = object{
			"id": i + 1, "uuid": uuid("aggregate", a.name), "name": a.name, "hosts": append([]string{}, a.hosts...),
			"availability_zone": orNull(a.metadata["availability_zone"]), "metadata": maps.Clone(a.metadata),
		}
	}
	return found(object{"aggregates": rows})
}
