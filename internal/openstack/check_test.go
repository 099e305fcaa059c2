package openstack

import (
	"fmt"
	"net/http"
	"testing"

	"lifeboat/internal/compute/inventory"
)

func withCinder(f *fake, kind string) {
	f.breakKeystone(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Subject-Token", "token")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token": {"expires_at": "2999-01-01T00:00:00.000000Z", "catalog": [
			{"type": %q, "endpoints": [{"interface": "public", "region": "one", "url": "%s/volume/v3/project"}]}]}}`, kind, f.url)
	})
}

func TestEncryptedServers(t *testing.T) {
	for _, kind := range []string{"volumev3", "block-storage"} {
		f, c := onWire(t)
		withCinder(f, kind)
		f.serve("/volume/v3/project/volumes/detail", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("marker") == "" {
				fmt.Fprint(w, `{"volumes": [{"encrypted": false, "attachments": [{"server_id": "a"}]}, {"encrypted": true, "attachments": [{"server_id": "b"}, {"server_id": "c"}]}],
					"volumes_links": [{"rel": "next", "href": "http://wrong.invalid/volumes/detail?marker=v2"}]}`)
			} else {
				fmt.Fprint(w, `{"volumes": [{"encrypted": false, "attachments": [{"server_id": "b"}]}, {"encrypted": true, "attachments": [{"server_id": "d"}]}]}`)
			}
		})
		got, err := c.EncryptedServers(t.Context())
		must(t, err)
		equal(t, got, map[string]bool{"b": true, "c": true, "d": true})
		equal(t, f.requests()[1], "GET /volume/v3/project/volumes/detail?all_tenants=1&marker=v2&status=in-use []")
	}
}

func TestOnlyAMissingCinderPassesForNoEncryptedVolumes(t *testing.T) {
	f, c := onWire(t)
	got, err := c.EncryptedServers(t.Context())
	must(t, err)
	equal(t, len(got)+len(f.requests()), 0)

	f, c = onWire(t)
	withCinder(f, "volumev3")
	f.serve("/volume/", answer(http.StatusForbidden, `{"forbidden": {"message": "Policy."}}`))
	_, err = c.EncryptedServers(t.Context())
	wantError(t, err, "Cinder answered 403", inventory.ErrDenied)
}
