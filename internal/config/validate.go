package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/api"
)

const day = 24 * time.Hour

// Validate returns every problem, by key. It reads the secret and CA files, and sends nothing.
func (c Config) Validate() Problems {
	var ps Problems
	if c.NeedsStore() {
		ps.store(c)
	}
	ps.socket(c.Socket)
	if c.Metrics != "" {
		ps.listenAddress("metrics", c.Metrics, `127.0.0.1:9750, or "" for none`)
	}
	_, fencing := c.Fencers()
	ps = append(ps, fencing...)
	ps.api(c)
	ps.check(c)
	_, webhooks := c.Receivers()
	ps = append(ps, webhooks...)
	if c.Compute != nil {
		ps.compute(c)
	}
	if c.Router != nil {
		ps.router(c)
	}
	if c.Provision != nil {
		ps.provision(c)
	}
	if c.Compute == nil && c.Router == nil && c.Provision == nil {
		ps.add("compute", "is missing, so there is nothing to run", "add the line `compute:`, or a router or provision section")
	}
	return ps
}

const noHome = "has no default, because this user has no home directory"

func (ps *Problems) socket(path string) {
	if path == "" {
		ps.add("socket", noHome, "set it in the config file")
	} else if err := api.CheckSocketPath(path); err != nil {
		ps.add("socket", err.Error(), "")
	}
}

func (ps *Problems) listenAddress(key, address, example string) {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		ps.add(key, "is not an address to listen on", "write HOST:PORT, such as "+example)
	}
}

func within[T int | time.Duration](ps *Problems, key string, v, least, most T) {
	if v < least || v > most {
		ps.add(key, fmt.Sprintf("%v is out of range", v), fmt.Sprintf("use %v to %v", least, most))
	}
}

// sameHosts maps a name to another that could be the same host. Full names in different domains are different hosts.
func sameHosts(hosts []string) map[string]string {
	plain := func(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }
	first, twins := map[string]string{}, map[string]string{}
	for _, host := range slices.Backward(hosts) {
		first[plain(host)] = host
	}
	for _, host := range hosts {
		short, _, _ := strings.Cut(plain(host), ".")
		for _, other := range []string{first[short], first[plain(host)]} {
			if other != "" && other != host {
				twins[host] = other
			}
		}
	}
	return twins
}

func (ps *Problems) sameHost(key, host, other string) {
	ps.add(key+"."+host, "is the same host as "+other, "keep one entry, or write both names in full if they are different hosts")
}
