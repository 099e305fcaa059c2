//go:build e2e

package router

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"lifeboat/e2e/harness"
)

// neutron is the test's own view, which shares no code with Lifeboat's.
type neutron struct {
	t *testing.T
	*gophercloud.ServiceClient
}

func (n neutron) create(kind string, body harness.JSON) string {
	n.t.Helper()
	var reply map[string]struct{ ID string }
	_, err := n.Post(n.t.Context(), n.ServiceURL(kind+"s"), harness.JSON{kind: body}, &reply, nil) //nolint:bodyclose // gophercloud closes it
	check(n.t, err)
	n.t.Cleanup(func() {
		_, err := n.Delete(context.Background(), n.ServiceURL(kind+"s", reply[kind].ID), nil) //nolint:bodyclose // as above
		check(n.t, err)
	})
	return reply[kind].ID
}

func (n neutron) put(body harness.JSON, path ...string) {
	n.t.Helper()
	_, err := n.Put(context.Background(), n.ServiceURL(path...), body, nil, &gophercloud.RequestOpts{OkCodes: []int{200}}) //nolint:bodyclose // as above
	check(n.t, err)
}

func (n neutron) get(reply any, path ...string) {
	n.t.Helper()
	_, err := n.Get(n.t.Context(), n.ServiceURL(path...), reply, nil) //nolint:bodyclose // as above
	check(n.t, err)
}

// node is keepalived in a network namespace, its port in Neutron, and its Lifeboat.
type node struct {
	lifeboat
	namespace, address, port, dir string
	env                           []string
	keepalived, daemon            process
}

const keepalivedConfig = `global_defs {
  vrrp_version 3
  vrrp_notify_fifo %s/fifo
  fifo_write_vrrp_states_on_reload
}
vrrp_instance VI_1 {
  interface vrrp0
  virtual_router_id 1
  priority %d
  advert_int 0.5
  virtual_ipaddress {
    198.18.0.100/24
  }
}
`

func (n *node) startKeepalived() {
	n.keepalived = start(n.t, nil, "ip", "netns", "exec", n.namespace, "keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
		"-f", n.dir+"/keepalived.conf", "-p", n.dir+"/pid", "-r", n.dir+"/vrrp.pid")
}

func (n *node) startLifeboat() { n.daemon = start(n.t, n.env, n.binary, "run", "-c", n.file) }

func TestKeepalivedFailsOverAndNeutronFollows(t *testing.T) {
	t.Parallel()
	lab, err := harness.OpenLab(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	client, err := openstack.NewNetworkV2(lab.Keystone.ProviderClient, gophercloud.EndpointOpts{})
	check(t, err)
	api, binary := neutron{t, client}, build(t)
	type object = harness.JSON

	outside, inside := api.create("network", object{"router:external": true}), api.create("network", object{})
	api.create("subnet", object{"network_id": outside, "ip_version": 4, "cidr": "198.18.1.0/24", "enable_dhcp": false})
	subnet := api.create("subnet", object{"network_id": inside, "ip_version": 4, "cidr": "198.18.0.0/24", "enable_dhcp": false})
	gateway := api.create("router", object{"external_gateway_info": object{"network_id": outside}})
	api.put(object{"subnet_id": subnet}, "routers", gateway, "add_router_interface")
	t.Cleanup(func() {
		api.put(object{"router": object{"routes": []object{}}}, "routers", gateway)
		api.put(object{"subnet_id": subnet}, "routers", gateway, "remove_router_interface")
	})
	api.put(object{"router": object{"routes": []object{{"destination": "198.18.8.0/24", "nexthop": "198.18.0.8"}}}}, "routers", gateway)
	floating := api.create("floatingip", object{"floating_network_id": outside})

	var a, b node
	for i, n := range []*node{&a, &b} {
		n.dir, n.namespace, n.address = folder(t), fmt.Sprintf("lifeboat-vrrp-%d-%d", os.Getpid(), i), fmt.Sprintf("198.18.0.%d", 11+i)
		n.port = api.create("port", object{"network_id": inside, "fixed_ips": []object{{"ip_address": n.address}}})
		n.env = []string{"OS_CLIENT_CONFIG_FILE=" + filepath.Join(lab.Dir, "clouds.yaml"), "OS_CLIENT_SECURE_FILE=" + filepath.Join(lab.Dir, "secure.yaml")}
		n.lifeboat = lifeboat{t, binary, write(t, n.dir, "lifeboat.yaml", fmt.Sprintf(`socket: s
metrics: ""
router:
  keepalived_fifo: fifo
  check_every: 2s
  neutron: {cloud: overcloud}
  groups:
    - instance: VI_1
      actions:
        - neutron_floating_ip: {id: %s, port: %s}
        - neutron_route: {router: %s, destination: 198.18.9.0/24, next_hop: %s}
`, floating, n.port, gateway, n.address))}
		write(t, n.dir, "keepalived.conf", fmt.Sprintf(keepalivedConfig, n.dir, 200-100*i))
		run(t, "ip", "netns", "add", n.namespace)
		t.Cleanup(func() { run(t, "ip", "netns", "delete", n.namespace) })
	}
	run(t, "ip", "-n", a.namespace, "link", "add", "vrrp0", "type", "veth", "peer", "name", "vrrp0", "netns", b.namespace)
	for _, n := range []*node{&a, &b} {
		run(t, "ip", "-n", n.namespace, "address", "add", n.address+"/24", "dev", "vrrp0")
		run(t, "ip", "-n", n.namespace, "link", "set", "vrrp0", "up")
		n.startLifeboat()
		n.awaitOutput("status", "1 unknown", "keepalived is not reporting")
	}
	follows := func(n *node) {
		t.Helper()
		n.awaitOutput("status", "1 master")
		await(t, func() error {
			var now struct {
				FloatingIP struct {
					Port string `json:"port_id"`
				}
				Router struct {
					Routes []struct{ Destination, NextHop string }
				}
			}
			api.get(&now, "floatingips", floating)
			api.get(&now, "routers", gateway)
			hops := map[string]string{}
			for _, r := range now.Router.Routes {
				hops[r.Destination] += r.NextHop
			}
			if now.FloatingIP.Port != n.port || hops["198.18.9.0/24"] != n.address || hops["198.18.8.0/24"] != "198.18.0.8" {
				return fmt.Errorf("want port %s and next hop %s, and the other route kept: %+v", n.port, n.address, now)
			}
			return nil
		})
	}

	a.startKeepalived()
	follows(&a)
	b.startKeepalived()
	b.awaitOutput("status", "1 backup", "at "+a.port)

	t.Log("The master's keepalived is killed.")
	a.keepalived.kill()
	a.awaitOutput("status", "1 unknown")
	follows(&b)
	b.awaitOutput("incidents", "VI_1", "moved")

	t.Log("It comes back, and preempts.")
	a.startKeepalived()
	follows(&a)
	b.awaitOutput("status", "1 backup")

	t.Log("Lifeboat restarts and keepalived reloads. Neither repeats that it is master, yet a theft is repaired.")
	check(t, a.daemon.Process.Signal(syscall.SIGTERM))
	check(t, a.daemon.Wait())
	a.startLifeboat()
	a.awaitOutput("status", "1 master", a.port+"  held")
	check(t, a.keepalived.Process.Signal(syscall.SIGHUP))
	check(t, harness.Sleep(t.Context(), 2*time.Second))
	a.awaitOutput("status", "1 master", a.port+"  held")
	api.put(object{"floatingip": object{"port_id": b.port}}, "floatingips", floating)
	a.awaitOutput("incidents", "repaired")
	follows(&a)
}
