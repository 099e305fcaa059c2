package sim

import (
	"net/http"
	"slices"
	"time"
)

func (w *World) historyRoutes() []route {
	const actions = novaPath + "/servers/{id}/os-instance-actions"
	return []route{
		{"GET " + novaPath + "/os-migrations", admins, w.listMigrations},
		{"GET " + actions, members, w.withHistory(w.listActions)},
		{"GET " + actions + "/{request}", members, w.withHistory(w.showAction)},
	}
}

// withHistory also finds a deleted server, whose actions stay readable.
func (w *World) withHistory(handle func(*request, *server) (reply, error)) func(*request) (reply, error) {
	return func(r *request) (reply, error) {
		s, err := w.serverByID(r.PathValue("id"))
		if err != nil && (s == nil || s.state != Deleted) {
			return reply{}, err
		}
		return handle(r, s)
	}
}

func (m *migration) uuid() string { return uuid("migration", m.id) }

func (w *World) listMigrations(r *request) (reply, error) {
	q := r.URL.Query()
	host, source := q.Get("host"), q.Get("source_compute")
	since, err := r.changesSince()
	if err != nil {
		return reply{}, err
	}
	records := w.migrations
	if s := w.serverBy[q.Get("instance_uuid")]; s != nil && source == "" {
		records = s.records
	} else if host == "" && source != "" {
		records = nil
		if h := w.hostByName[source]; h != nil {
			records = h.records
		}
	}
	return page(w, r, "migrations", reversed(records), (*migration).uuid,
		func(m *migration) bool {
			return m.server.state != Deleted && !w.cellDown(m.source) &&
				(matches(host, m.source.name()) || matches(host, m.dest.name())) &&
				matches(q.Get("migration_type"), m.kind) && matches(q.Get("status"), m.status) &&
				matches(q.Get("instance_uuid"), m.server.id) &&
				(since.IsZero() || !w.novaTime(m.updated).Before(since))
		},
		func(m *migration) object {
			return object{
				"id": m.id, "uuid": m.uuid(), "instance_uuid": m.server.id, "migration_type": m.kind, "status": m.status,
				"source_compute": m.source.name(), "source_node": m.source.node(),
				"dest_compute": orNull(m.dest.name()), "dest_node": orNull(pick(m.claimed, m.dest.node(), "")),
				"created_at": w.stamp(m.created), "updated_at": w.stamp(m.updated),
				"user_id": uuid("user", pick(m.by == operator, "operator", m.by.user())), "project_id": uuid("project", Project),
			}
		})
}

func (w *World) actionRow(s *server, a *action) object {
	id := func(kind string) *string { return orNull(pick(a.actor == nova, "", uuid(kind, a.actor.user()))) }
	return object{
		"action": a.name, "instance_uuid": s.id, "request_id": a.request, "user_id": id("user"), "project_id": id("project"),
		"start_time": w.stamp(a.at), "message": orNull(pick(a.failed, "Error", "")),
	}
}

func (w *World) listActions(r *request, s *server) (reply, error) {
	return page(w, r, "instanceActions", reversed(s.actions), func(a *action) string { return a.request },
		func(*action) bool { return true }, func(a *action) object { return w.actionRow(s, a) })
}

func (w *World) showAction(r *request, s *server) (reply, error) {
	i := slices.IndexFunc(s.actions, func(a *action) bool { return a.request == r.PathValue("request") })
	if i < 0 {
		return reply{}, refuse(http.StatusNotFound, "Action %s not found", r.PathValue("request"))
	}
	row := w.actionRow(s, s.actions[i])
	row["events"] = mapped(reversed(s.actions[i].events), func(e *actionEvent) object {
		event := object{"event": e.name, "start_time": w.stamp(e.start), "finish_time": w.stamp(e.finished), "result": nil}
		if !e.finished.IsZero() {
			event["result"] = pick(e.failure == "", "Success", "Error")
		}
		if r.version >= 84 {
			event["details"] = orNull(e.failure)
		}
		return event
	})
	return found(object{"instanceAction": row})
}

// changesSince is zero without that filter.
func (r *request) changesSince() (time.Time, error) {
	if !r.URL.Query().Has("changes-since") {
		return time.Time{}, nil
	}
	since, err := time.Parse(time.RFC3339, r.param("changes-since"))
	if err != nil {
		return since, invalid("changes-since", "It is not a 'date-time'")
	}
	return since, nil
}
