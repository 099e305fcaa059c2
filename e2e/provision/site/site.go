//go:build linux

// Package site is a provisioning network in namespaces: a real etcd, nodes that
// run the real binary, and this process as their client. Call netlab.Enter first.
package site

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"lifeboat/internal/provision/netlab"
)

// Bridge is the provisioning network, and this process's interface on it.
const Bridge = "boot"

// Site has two networks. Nodes reach the store over one, and serve on the other.
type Site struct {
	Dir, Shared string
	// Address is the one that moves. Client is this process's beside it, and Hub its own beside the store.
	Address     netip.Prefix
	Client, Hub netip.Addr
	Nodes       []*Node
	// Store is the part of lifeboat.yaml that names the store.
	Store string

	binary string
	etcd   *exec.Cmd
}

// Build compiles lifeboat into dir.
func Build(dir string) (string, error) {
	binary := filepath.Join(dir, "lifeboat")
	cmd := exec.Command("go", "build", "-o", binary, "lifeboat/cmd/lifeboat")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}

// New makes a site whose nodes a, b and c each have an address of their own on both networks.
// With ipv6, no interface has an IPv4 address.
func New(binary string, ipv6 bool) (s *Site, err error) {
	boot, store := "198.19.80.%d/24", "198.19.81.%d/24"
	if ipv6 {
		boot, store = "fd80::%d/64", "fd81::%d/64"
	}
	host := func(network string, n int) netip.Prefix { return netip.MustParsePrefix(fmt.Sprintf(network, n)) }
	s = &Site{binary: binary, Address: host(boot, 3), Client: host(boot, 2).Addr(), Hub: host(store, 1).Addr()}
	if s.Dir, err = os.MkdirTemp("", "lifeboat-site"); err != nil {
		return nil, err
	}
	s.Shared = filepath.Join(s.Dir, "shared")
	const noDAD = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"
	_, err = netlab.Shell(`%s; mkdir -p %s/html/node
		ip link add boot address 02:00:00:00:80:02 up promisc on type bridge mcast_snooping 0; ip address add %s dev boot
		echo 0 >/proc/sys/net/ipv6/conf/boot/accept_ra
		ip link add store address 02:00:00:00:81:01 up type bridge mcast_snooping 0; ip address add %s dev store`,
		noDAD, s.Shared, host(boot, 2), host(store, 1))
	for i, name := range []string{"a", "b", "c"} {
		n := &Node{Name: name, MAC: fmt.Sprintf("02:00:00:00:80:1%d", i), site: s, own: host(store, 11+i).Addr(), Dir: filepath.Join(s.Dir, name)}
		s.Nodes = append(s.Nodes, n)
		_, failed := netlab.Shell(`n=%s; ip netns add $n; ip netns exec $n sh -c '%s'; ip -n $n link set lo up
			ip link add $n-boot up master boot type veth peer name eth1 address %s netns $n
			ip link add $n-store up master store type veth peer name eth0 netns $n
			ip -n $n address add %s dev eth1; ip -n $n link set eth1 up
			ip -n $n address add %s dev eth0; ip -n $n link set eth0 up
			mkdir -p %[6]s/id; printf $n >%[6]s/id/name`, name, noDAD, n.MAC, host(boot, 11+i), host(store, 11+i), n.Dir)
		err = errors.Join(err, failed)
	}
	if err == nil {
		err = s.startEtcd()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Site) startEtcd() error {
	const peer = "http://127.0.0.1:2380"
	at := netip.AddrPortFrom(s.Hub, 2379).String()
	s.Store = fmt.Sprintf("store: 'etcd://%s/site'", at)
	etcd := exec.Command("etcd", "--data-dir="+filepath.Join(s.Dir, "etcd"), "--listen-client-urls=http://"+at, "--advertise-client-urls=http://"+at,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer, "--heartbeat-interval=20", "--election-timeout=200")
	etcd.Env = []string{}
	if err := Await(time.Minute, "the store's network", func() bool {
		l, err := net.Listen("tcp", at)
		return err == nil && l.Close() == nil
	}); err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return fmt.Errorf("%w; put etcd on PATH", err)
	}
	s.etcd = etcd
	return Await(time.Minute, "etcd", func() bool {
		_, err := get(context.Background(), "http://"+at+"/health")
		return err == nil
	})
}

// Close ends and removes everything.
func (s *Site) Close() error {
	for _, n := range s.Nodes {
		n.Kill()
	}
	if s.etcd != nil {
		_ = s.etcd.Process.Kill()
		_ = s.etcd.Wait()
	}
	_, err := netlab.Shell(`for n in a b c; do ip link delete $n-boot; ip link delete $n-store; ip netns delete $n; done
		ip link delete boot; ip link delete store`)
	return errors.Join(err, os.RemoveAll(s.Dir))
}

// URL is that of a path on the address that moves.
func (s *Site) URL(path string) string {
	return "http://" + netip.AddrPortFrom(s.Address.Addr(), 80).String() + path
}

// AwaitAnswer starts a request on a new connection every 5 ms, until a node other than not answers one.
func (s *Site) AwaitAnswer(limit time.Duration, not *Node) (*Node, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	answered := make(chan *Node, 1)
	for pace := time.Tick(5 * time.Millisecond); ; {
		go func() {
			ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
			defer cancel()
			name, _ := get(ctx, s.URL("/node/name"))
			for _, n := range s.Nodes {
				if n.Name == name && n != not {
					select {
					case answered <- n:
					default:
					}
				}
			}
		}()
		select {
		case n := <-answered:
			return n, nil
		case <-ctx.Done():
			return nil, fmt.Errorf("no new holder answered on %s within %s", s.Address.Addr(), limit)
		case <-pace:
		}
	}
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, at string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 500 * time.Millisecond}).DialContext(ctx, network, at)
}}}

func get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), err
}

// Await polls until done.
func Await(limit time.Duration, what string, done func() bool) error {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s in vain for %s", limit, what)
		}
	}
	return nil
}
