package move

import (
	"path"
	"slices"
	"strings"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/reason"
)

// Selection narrows which servers are protected. The zero value protects all.
type Selection struct {
	// Aggregates protects only the hosts of an aggregate that has Policy.Tag.
	Aggregates bool
	// With any of these set, a server needs Policy.Tag in one of the places that are set.
	Flavors, Images, Metadata bool
	// AllUntilTagged waives that while no flavor or image in the cloud has the tag.
	AllUntilTagged bool
	// Names, if any, and SkipNames are case-sensitive globs on the server's name.
	Names, SkipNames []string
}

func (s Selection) byTag() bool { return s.Flavors || s.Images || s.Metadata }

// NeedsCatalog reports that selection depends on all of the cloud's flavors or images.
func (s Selection) NeedsCatalog() bool { return s.AllUntilTagged && (s.Flavors || s.Images) }

// Catalog is what is known of tags on all of the cloud's flavors and images.
type Catalog struct {
	// Read is false until a listing has succeeded. A later failure keeps what it found.
	Read, Tagged bool
	Err          error
}

// Shell patterns know no escape and no separator, and negate a class with "!".
var (
	globPattern = strings.NewReplacer(`\`, `\\`, "[!", "[^", "/", "\x00")
	globName    = strings.NewReplacer("/", "\x00")
)

// CheckGlob returns an error for a name pattern that cannot be read.
func CheckGlob(pattern string) error {
	_, err := path.Match(globPattern.Replace(pattern), "")
	return err
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(globPattern.Replace(pattern), globName.Replace(name))
		return ok || pattern == name
	})
}

// NotSelected is the code of a server or host that the selection leaves out.
const NotSelected = "not-selected"

// HostNotSelected is the reason for a host that Selection.Aggregates leaves out.
func HostNotSelected(tag string) reason.Reason {
	return reason.New(NotSelected, "the host is in no aggregate tagged %s, so it is not protected", tag).
		Fix("to protect it, run `openstack aggregate set --property %s=true AGGREGATE` on one of its aggregates", tag)
}

func (e Env) taggedItself(s inventory.Server) bool {
	sel, tag := e.Policy.Select, e.Policy.Tag
	return sel.Flavors && marks.Tagged(tag, nil, s.Flavor.Specs) || sel.Metadata && marks.Tagged(tag, s.Tags, s.Metadata)
}

func (e Env) allPass() bool {
	sel := e.Policy.Select
	return !sel.byTag() || sel.NeedsCatalog() && e.Catalog.Read && !e.Catalog.Tagged
}

func (e Env) selectsByImage(s inventory.Server) bool {
	return e.Policy.Select.Images && s.ImageID != "" && !e.allPass() && !e.taggedItself(s)
}

// unselected says why a server is not protected. The status is Queued if it is.
// What cannot be looked up waits: a failed lookup never widens the selection.
func (e Env) unselected(s inventory.Server, sv *Survey) (Status, reason.Reason) {
	sel, tag := e.Policy.Select, e.Policy.Tag
	image, imageRead := sv.Images[s.ImageID]
	switch {
	case sel.Aggregates && !e.TaggedHosts[s.Host]:
		return Left, HostNotSelected(tag)
	case matchesAny(sel.SkipNames, s.Name) || len(sel.Names) > 0 && !matchesAny(sel.Names, s.Name):
		return Left, reason.New(NotSelected, "its name leaves it out of the selection")
	case e.allPass() || e.taggedItself(s):
	case e.selectsByImage(s) && !imageRead:
		return Waiting, reason.New("image-unknown", "its image, which may select it, cannot be read: %v", sv.ImageErr)
	case e.selectsByImage(s) && marks.Tagged(tag, image.Tags, image.Properties):
	case sel.NeedsCatalog() && !e.Catalog.Read && e.Catalog.Err != nil:
		return Waiting, reason.New("tags-unknown", "it has no tag, and whether any flavor or image has one is not known: %v", e.Catalog.Err)
	case sel.NeedsCatalog() && !e.Catalog.Read:
		return Waiting, reason.New("tags-unknown", "it has no tag, and the flavors and images are still being read")
	default:
		return Left, reason.New(NotSelected, "it is not tagged %s", tag)
	}
	return Queued, reason.Reason{}
}
