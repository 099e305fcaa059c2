package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Flavor is a server's size. The zero value is "small": 1 VCPU, 2 GiB of memory, 20 GiB of disk.
type Flavor struct {
	Name         string
	VCPUs        int64
	RAMMiB       int64
	RootGiB      int64
	EphemeralGiB int64 // a local disk, even on a volume-backed server
	Specs        map[string]string
	Private      bool
}

func (f Flavor) withDefaults() Flavor {
	f.Name = cmp.Or(f.Name, "small")
	f.VCPUs, f.RAMMiB, f.RootGiB = cmp.Or(f.VCPUs, 1), cmp.Or(f.RAMMiB, 2048), cmp.Or(f.RootGiB, 20)
	f.Specs = maps.Clone(f.Specs)
	return f
}

// AddFlavor offers a flavor to servers created over HTTP.
func (w *World) AddFlavor(f Flavor) {
	defer w.enter()()
	w.flavors = append(w.flavors, f.withDefaults())
}

// Image is an entry in Glance.
type Image struct {
	Name       string
	Tags       []string
	Properties map[string]string
}

const defaultImage = "tiny"

// AddImage adds an image, or replaces the one of that name.
func (w *World) AddImage(image Image) {
	defer w.enter()()
	image.Tags, image.Properties = slices.Clone(image.Tags), maps.Clone(image.Properties)
	*w.image(image.Name) = image
}

// image finds one, or makes a plain one.
func (w *World) image(name string) *Image {
	i := slices.IndexFunc(w.images, func(image Image) bool { return image.Name == name })
	if i < 0 {
		i, w.images = len(w.images), append(w.images, Image{Name: name})
	}
	return &w.images[i]
}

// Policy is a server group's policy.
type Policy string

// Nova's four policies.
const (
	Affinity         Policy = "affinity"
	AntiAffinity     Policy = "anti-affinity"
	SoftAffinity     Policy = "soft-affinity"
	SoftAntiAffinity Policy = "soft-anti-affinity"
)

// GroupSpec describes a server group.
type GroupSpec struct {
	Name       string
	Policy     Policy
	MaxPerHost int // for AntiAffinity: 1 if zero
}

type group struct {
	GroupSpec
	id      string
	members []*server
}

// AddGroup adds an empty group, which servers join by its name.
func (w *World) AddGroup(spec GroupSpec) error {
	defer w.enter()()
	_, err := w.addGroup(spec)
	return err
}

func (w *World) addGroup(spec GroupSpec) (*group, error) {
	if !slices.Contains([]Policy{Affinity, AntiAffinity, SoftAffinity, SoftAntiAffinity}, spec.Policy) {
		return nil, fmt.Errorf("group %q: policy %q is not affinity, anti-affinity, soft-affinity or soft-anti-affinity", spec.Name, spec.Policy)
	}
	if spec.MaxPerHost != 0 && spec.Policy != AntiAffinity {
		return nil, fmt.Errorf("group %q: only anti-affinity takes a limit per host", spec.Name)
	}
	g := &group{GroupSpec: spec, id: uuid("group", w.next())}
	w.groups = append(w.groups, g)
	w.groupBy[g.id], w.groupBy[g.Name] = g, g
	return g, nil
}

func (w *World) deleteGroup(g *group) {
	for _, s := range g.members {
		s.group = nil
	}
	w.groups = without(w.groups, g)
	delete(w.groupBy, g.id)
	delete(w.groupBy, g.Name)
}

func (g *group) limit() int { return max(g.MaxPerHost, 1) }

// placed counts members by the host that Nova has them on.
func (g *group) placed(except *server) map[*host]int {
	count := map[*host]int{}
	for _, s := range g.members {
		if s != except && s.host != nil {
			count[s.host]++
		}
	}
	return count
}
