package compute

import (
	"context"
	"slices"
	"time"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/marks"
	"lifeboat/internal/compute/move"
)

// readCatalog keeps up with whether any flavor or image has the tag, if the selection asks.
func (c *Controller) readCatalog(now time.Time) {
	t, cloud, policy := &c.cataloguing, c.settings.Cloud, c.settings.Policy.Move
	pause := max(time.Minute, 50*t.usual())
	if t.err != nil {
		pause = t.cost() + 10*time.Second
	}
	if !policy.Select.NeedsCatalog() || !t.due(now, pause) {
		return
	}
	launch(c, t, func(ctx context.Context) (bool, error) { return anyTagged(ctx, cloud, policy) }, func(tagged bool, err error) {
		if c.catalog.Err = err; err == nil {
			c.catalog.Read, c.catalog.Tagged = true, tagged
		}
	})
}

func anyTagged(ctx context.Context, cloud Cloud, p move.Policy) (bool, error) {
	if p.Select.Flavors {
		flavors, err := cloud.Flavors(ctx)
		if err != nil || slices.ContainsFunc(flavors, func(f inventory.Flavor) bool { return marks.Tagged(p.Tag, nil, f.Specs) }) {
			return true, err
		}
	}
	if !p.Select.Images {
		return false, nil
	}
	images, err := cloud.Images(ctx)
	return slices.ContainsFunc(images, func(i inventory.Image) bool { return marks.Tagged(p.Tag, i.Tags, i.Properties) }), err
}
