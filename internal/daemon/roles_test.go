package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/api"
)

func TestARouterAloneOpensNoStore(t *testing.T) {
	s := newSite(t)
	const id = "11111111-2222-3333-4444-555555555555"
	general := "store: file://./state\nmetrics: 127.0.0.1:0\nsocket: " + s.socket
	s.write("lifeboat.yaml", general+`
router:
  listen: 127.0.0.1:0
  neutron: {cloud: test}
  groups: [{interface: eth0, vrid: 1, actions: [{neutron_floating_ip: {id: `+id+`, port: `+id+`}}]}]`)
	s.login("refused") // a router starts without its cloud
	d, _ := s.start()
	if _, err := os.Stat(filepath.Join(s.dir, "state")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the store's directory: %v", err)
	}
	s.write("lifeboat.yaml", general+"\ncompute: {cloud: test}")
	_, _ = d.Reload(t.Context(), s.load)
	got, err := api.NewClient(s.socket).Status(t.Context())
	if err != nil || got.Router == nil || got.Compute != nil || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0].Text, "router is running, and its section is gone") {
		t.Errorf("status = %+v, %v", got, err)
	}
}
