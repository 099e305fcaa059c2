package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/router/aws/ec2test"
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

func TestAReloadThatOneRoleRefusesChangesNoOther(t *testing.T) {
	newRouterPair(t, ec2test.Options{})
	s := newSite(t)
	const probes = "compute: {cloud: test, probe: {method: tcp, port: %d}}"
	const routes = `router: {listen: "127.0.0.1:0", groups: [{interface: Hu0, vrid: 1, actions: [{aws_vip: {device_index: %d, address: 10.0.2.100}}]}]}`
	s.configure(fmt.Sprintf(probes, 22), fmt.Sprintf(routes, 1))
	d, _ := s.start()
	for _, c := range []struct {
		device, port int
		refused      bool
	}{{5, 22, true}, {1, 2222, false}} {
		s.configure(fmt.Sprintf(probes, 2222), fmt.Sprintf(routes, c.device))
		_, err := d.Reload(t.Context(), s.load)
		if port := d.compute.adapters.from.Probe.Port; (err != nil) != c.refused || port != c.port {
			t.Errorf("with device %d, compute probes port %d after the error %v", c.device, port, err)
		}
	}
}
