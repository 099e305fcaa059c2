package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/audit"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
)

// updateWait bounds an update, which reads Nova and writes its database.
const updateWait = 90 * time.Second

var (
	// groupPath takes the forms of Nova's endpoint that catalogs have: under a prefix, and with a project.
	groupPath = regexp.MustCompile(`/v2\.1(?:/([0-9a-f-]+))?/os-server-groups/([^/]+)$`)
	groupID   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

// GroupUpdater is the leader's server groups, on the terms of Client: WithCaller says who is asking.
type GroupUpdater interface {
	Group(ctx context.Context, name string) (groups.Report, error)
	UpdateGroup(ctx context.Context, u groups.Update) (groups.Report, error)
}

// NovaGroups serves PUT /v2.1/os-server-groups/{id} as Nova would, if it had that call.
type NovaGroups struct {
	Gate   *Gate
	Groups GroupUpdater
	// AllowOwners says whether members of a project may update its groups.
	AllowOwners func() bool
	Log         *slog.Logger
	// Audit records each update in full, so Groups should not.
	Audit *audit.Log
}

func (n NovaGroups) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	match := groupPath.FindStringSubmatch(r.URL.Path)
	switch {
	case match == nil:
		faultf(http.StatusNotFound, "Lifeboat serves only PUT /v2.1/os-server-groups/{id}; send other calls to Nova").write(w)
		return
	case r.Method != http.MethodPut:
		w.Header().Set("Allow", http.MethodPut)
		faultf(http.StatusMethodNotAllowed, "Lifeboat serves only PUT here; send other methods to Nova").write(w)
		return
	}
	user, err := n.Gate.Identify(r.Context(), r.Header.Get(keystoneHeader))
	if err != nil {
		gateFault(err).write(w)
		return
	}
	who := caller{Identity: Identity{Name: user.String()}, outsider: !user.Admin, from: r.RemoteAddr}
	recorded(n.Audit, w, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)),
		func(w http.ResponseWriter, r *http.Request) { n.put(w, r, user, match[1], match[2]) })
}

func (n NovaGroups) put(w http.ResponseWriter, r *http.Request, caller openstack.Caller, project, id string) {
	version, f := negotiate(r.Header)
	if f != nil {
		f.write(w)
		return
	}
	version.announce(w.Header())
	update, f := readUpdate(w, r, version)
	if f != nil {
		f.write(w)
		return
	}
	update.Group = strings.ToLower(id)
	group, f := n.update(r.Context(), caller, project, update)
	if f != nil {
		f.write(w)
		return
	}
	writeNova(w, http.StatusOK, "server_group", novaGroupOf(group, version))
}

func (n NovaGroups) update(ctx context.Context, caller openstack.Caller, project string, u groups.Update) (groups.Report, *fault) {
	if f := n.permit(caller, project, u); f != nil {
		return groups.Report{}, f
	}
	ctx, cancel := context.WithTimeout(WithCaller(ctx, caller.String()), updateWait)
	defer cancel()
	group, err := n.Groups.Group(ctx, u.Group)
	switch {
	case err != nil:
		return group, n.explain(err, caller, u.Group)
	case group.ID != u.Group: // it only has that name
		return group, noSuchGroup(u.Group)
	case !caller.Admin && group.ProjectID != caller.ProjectID:
		return group, faultf(http.StatusForbidden, "server group %s belongs to another project; ask its owner or an admin", u.Group)
	}
	if group, err = n.Groups.UpdateGroup(ctx, u); err != nil {
		return group, n.explain(err, caller, u.Group)
	}
	return group, nil
}

// permit makes the checks that need no look at the group.
func (n NovaGroups) permit(caller openstack.Caller, project string, u groups.Update) *fault {
	switch {
	case project != "" && project != caller.ProjectID:
		return faultf(http.StatusBadRequest, "the project in the URL is not the token's; use the compute endpoint of the token's catalog")
	case !caller.Admin && !n.AllowOwners():
		return faultf(http.StatusForbidden, "only an admin may update a server group; ask one to do it, or to set compute.server_groups.allow_owners")
	case !caller.Admin && !caller.Member:
		return faultf(http.StatusForbidden, "updating a server group needs the member role on its project; use a token that has it")
	case !caller.Admin && u.Force:
		return faultf(http.StatusForbidden, "only an admin may force an update; leave force out")
	case !groupID.MatchString(u.Group):
		return faultf(http.StatusNotFound, "the path does not end in a server group's ID; give its UUID, not its name")
	}
	return nil
}

func noSuchGroup(id string) *fault {
	return faultf(http.StatusNotFound, "Instance group %s could not be found.", id)
}

// ownersConflicts are the refusals whose texts speak of nothing but the group and its members.
var ownersConflicts = []string{"relaxed", "changed", "moving", "not-met"}

// explain keeps hosts and addresses from all but admins, as Nova does.
func (n NovaGroups) explain(err error, caller openstack.Caller, id string) *fault {
	refusal, refused := errors.AsType[*reason.Refusal](err)
	if !refused {
		n.Log.Warn("an update of a server group failed", "group", id, "by", caller.String(), "error", err)
		cause := "an admin finds the cause in Lifeboat's log"
		if caller.Admin {
			cause = err.Error()
		}
		return faultf(http.StatusServiceUnavailable, "the update of server group %s did not finish, so check whether it took effect: %s", id, cause)
	}
	var causes []string
	for _, b := range refusal.Blockers {
		switch b.Code {
		case groups.NoSuchGroup:
			return noSuchGroup(id)
		case groups.BadUpdate:
			return faultf(http.StatusBadRequest, "%s", b)
		case groups.NoDatabase:
			return faultf(http.StatusNotImplemented, "%s", b)
		}
		if !caller.Admin && !slices.Contains(ownersConflicts, b.Code) {
			b = reason.New(b.Code, "server group %s cannot be updated now (%s)", id, b.Code).Fix("try again, or ask an admin")
		}
		causes = append(causes, b.String())
	}
	return faultf(http.StatusConflict, "%s", strings.Join(causes, "\n"))
}
