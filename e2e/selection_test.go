//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute/inventory"
)

// glancePage is the most images that the lab's Glance lists at once.
const glancePage = 25

// outOfSight is a flavor and an image, both tagged, that a plain listing does not show.
type outOfSight struct{ flavor, image string }

func tagOutOfSight(t *testing.T, lab *harness.Lab) outOfSight {
	t.Helper()
	ctx, flavor := t.Context(), fmt.Sprint("e2e-private-", time.Now().UnixNano())
	check(t, lab.Nova(ctx, http.MethodPost, "flavors", harness.JSON{"flavor": harness.JSON{
		"id": flavor, "name": flavor, "ram": 512, "vcpus": 1, "disk": 1, "os-flavor-access:is_public": false}}, nil))
	t.Cleanup(func() { check(t, lab.Nova(context.Background(), http.MethodDelete, "flavors/"+flavor, nil, nil)) })
	check(t, lab.Nova(ctx, http.MethodPost, "flavors/"+flavor+"/os-extra_specs", harness.JSON{"extra_specs": harness.JSON{"evacuable": "true"}}, nil))

	create := func(tags ...string) string {
		image, err := images.Create(ctx, lab.Glance, images.CreateOpts{Name: "e2e", DiskFormat: "raw", ContainerFormat: "bare", Tags: tags}).Extract()
		check(t, err)
		t.Cleanup(func() { check(t, images.Delete(context.Background(), lab.Glance, image.ID).Err) })
		return image.ID
	}
	image := create("evacuable")
	check(t, imagedata.Upload(ctx, lab.Glance, image, strings.NewReader("a disk")).Err)
	// Glance lists the newest first, by whole seconds.
	time.Sleep(time.Second)
	for range glancePage {
		create()
	}
	var first struct{ Images []struct{ ID string } }
	resp, err := lab.Glance.Get(ctx, lab.Glance.ServiceURL("images?limit=1000&visibility=all"), &first, nil)
	check(t, err)
	check(t, resp.Body.Close())
	if len(first.Images) != glancePage || slices.Contains(first.Images, struct{ ID string }{image}) {
		t.Fatalf("the tagged image is not past a first page of %d: %v", glancePage, first.Images)
	}
	return outOfSight{flavor, image}
}

func TestTagsOutOfSightAreListed(t *testing.T) {
	tagged, c := tagOutOfSight(t, lab), client(t, openrc(), nil)
	flavors, err := c.Flavors(t.Context())
	check(t, err)
	if !slices.ContainsFunc(flavors, func(f inventory.Flavor) bool { return f.Name == tagged.flavor && f.Specs["evacuable"] == "true" }) {
		t.Errorf("%s and its tag are not among %+v", tagged.flavor, flavors)
	}
	listed, err := c.Images(t.Context())
	check(t, err)
	if !slices.ContainsFunc(listed, func(i inventory.Image) bool { return i.ID == tagged.image && slices.Contains(i.Tags, "evacuable") }) {
		t.Errorf("%s and its tag are not among %d images", tagged.image, len(listed))
	}
}
