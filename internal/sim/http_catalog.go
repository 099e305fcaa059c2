package sim

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

func (w *World) catalogRoutes() []route {
	const groups = novaPath + "/os-server-groups"
	return []route{
		{"GET " + novaPath + "/flavors", members, w.listFlavors},
		{"GET " + novaPath + "/flavors/detail", members, w.listFlavors},
		{"GET " + groups, members, w.listGroups},
		{"GET " + groups + "/{id}", members, w.withGroup(w.showGroup)},
		{"POST " + groups, members, w.postGroup},
		{"DELETE " + groups + "/{id}", members, w.withGroup(w.removeGroup)},
		{"GET " + glancePath + "/v2/images", members, w.listImages},
		{"GET " + glancePath + "/v2/images/{id}", members, w.showImage},
	}
}

// listFlavors leaves out private flavors unless an admin asks for them.
func (w *World) listFlavors(r *request) (reply, error) {
	id := func(f Flavor) string { return uuid("flavor", f.Name) }
	all := r.by.actor != tenant && strings.EqualFold(r.param("is_public"), "none")
	return page(w, r, "flavors", w.flavors, id, func(f Flavor) bool { return all || !f.Private }, func(f Flavor) object {
		return object{"id": id(f), "name": f.Name, "extra_specs": orEmpty(f.Specs)}
	})
}

// groupRow lists only the members that Nova finds in a cell.
func (w *World) groupRow(g *group) object {
	members := slices.DeleteFunc(slices.Clone(g.members), func(s *server) bool { return w.cellDown(s.host) })
	rules := object{}
	if g.MaxPerHost != 0 {
		rules["max_server_per_host"] = g.MaxPerHost
	}
	return object{
		"id": g.id, "name": g.Name, "policy": g.Policy, "rules": rules,
		"members":    mapped(members, func(s *server) string { return s.id }),
		"project_id": uuid("project", g.owner.user()), "user_id": uuid("user", g.owner.user()),
	}
}

// listGroups stops at the page limit with no link to the rest. All groups are the tenant's.
func (w *World) listGroups(r *request) (reply, error) {
	var groups []*group
	if r.by.actor == tenant || r.URL.Query().Has("all_projects") {
		offset, _ := strconv.Atoi(r.param("offset"))
		groups = w.groups[min(max(offset, 0), len(w.groups)):]
	}
	return found(object{"server_groups": mapped(groups[:min(len(groups), w.limit(r))], w.groupRow)})
}

func (w *World) postGroup(r *request) (reply, error) {
	var body struct {
		Group struct {
			Name   string
			Policy Policy
			Rules  struct {
				MaxPerHost int `json:"max_server_per_host"`
			}
		} `json:"server_group"`
	}
	if err := r.decode(&body); err != nil {
		return reply{}, err
	}
	g, err := w.addGroup(GroupSpec{body.Group.Name, body.Group.Policy, body.Group.Rules.MaxPerHost})
	if err != nil {
		return reply{}, invalid("server_group", err.Error())
	}
	g.owner = r.by.actor
	return w.showGroup(g)
}

func (w *World) withGroup(handle func(*group) (reply, error)) func(*request) (reply, error) {
	return func(r *request) (reply, error) {
		g := w.groupByID(r.PathValue("id"))
		if g == nil || r.by.actor == tenant && g.owner != tenant {
			return reply{}, refuse(http.StatusNotFound, "Instance group %s could not be found.", r.PathValue("id"))
		}
		return handle(g)
	}
}

func (w *World) showGroup(g *group) (reply, error) {
	return found(object{"server_group": w.groupRow(g)})
}

func (w *World) removeGroup(g *group) (reply, error) {
	w.deleteGroup(g)
	return reply{status: http.StatusNoContent}, nil
}

func (w *World) imageByID(id string) *Image {
	if i := slices.IndexFunc(w.images, func(image Image) bool { return uuid("image", image.Name) == id }); i >= 0 {
		return &w.images[i]
	}
	return nil
}

func imageRow(image Image) object {
	row := object{}
	for name, value := range image.Properties {
		row[name] = value
	}
	row["id"], row["name"], row["status"] = uuid("image", image.Name), image.Name, "active"
	row["tags"], row["min_ram"], row["checksum"] = append([]string{}, image.Tags...), 0, nil
	return row
}

// listImages pages as Glance does, with a bare "next". No image is hidden.
func (w *World) listImages(r *request) (reply, error) {
	name := r.param("name")
	images := slices.DeleteFunc(slices.Clone(w.images), func(image Image) bool {
		return !matches(name, image.Name) || r.param("os_hidden") == "true"
	})
	images = images[1+slices.IndexFunc(images, func(image Image) bool { return uuid("image", image.Name) == r.param("marker") }):]
	limit := w.limit(r)
	body := object{"images": mapped(images[:min(len(images), limit)], imageRow)}
	if len(images) >= limit {
		body["next"] = "/v2/images?marker=" + uuid("image", images[limit-1].Name)
	}
	return found(body)
}

func (w *World) showImage(r *request) (reply, error) {
	image := w.imageByID(r.PathValue("id"))
	if image == nil {
		return reply{}, refuse(http.StatusNotFound, "No image found with ID %s", r.PathValue("id"))
	}
	return found(imageRow(*image))
}
