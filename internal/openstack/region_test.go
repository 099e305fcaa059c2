package openstack

import (
	"path/filepath"
	"testing"
)

func TestLoadLoginIn(t *testing.T) {
	dir := t.TempDir()
	getenv := environment("OS_REGION_NAME=a OS_CLIENT_SECURE_FILE=" + write(t, filepath.Join(dir, "secure.yaml"), "clouds: {}") +
		" OS_CLIENT_CONFIG_FILE=" + write(t, filepath.Join(dir, "clouds.yaml"), `
clouds:
  c:
    auth: {auth_url: "http://127.0.0.1/v3", user_id: u, password: p, project_id: p}
    regions:
      - {name: a, values: {compute_endpoint_override: "http://127.0.0.2"}}
      - {name: b, values: {compute_endpoint_override: "http://127.0.0.3"}}`))
	for region, want := range map[string]route{
		"":         {region: "a", iface: "public", override: "http://127.0.0.2"},
		"b":        {region: "b", iface: "public", override: "http://127.0.0.3"},
		"unlisted": {region: "unlisted", iface: "public"},
	} {
		if l, err := LoadLoginIn("c", region, getenv); err != nil || l.routes[nova] != want {
			t.Errorf("region %q gives %+v, %v; want %+v", region, l.routes[nova], err, want)
		}
	}
}
