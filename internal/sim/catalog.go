package sim

import (
	"cmp"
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
