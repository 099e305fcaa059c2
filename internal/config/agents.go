package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"lifeboat/internal/fence"
	clusterlabs "lifeboat/internal/fence/agent"
	"lifeboat/internal/fence/bmh"
	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/fence/noop"
	"lifeboat/internal/fence/redfish"
	"lifeboat/internal/kube"
)

// agent is one kind of fence device. To add one, add its row to agents, and
// any new key to Device, deviceFields and deviceKeys.
type agent struct {
	keys []string // beside commonKeys
	// A BMC needs an address and a password.
	isBMC bool
	// renamed maps the words that start the device's own errors to our keys.
	renamed map[string]string
	// build sends nothing.
	build func(b *builder, key string, d Device) (identified, error)
}

// identified is a device that says what it switches, so that two hosts on one BMC are found.
type identified interface {
	fence.Device
	// Identity is empty if it switches nothing.
	Identity() string
}

const (
	noopAgent  = "noop"
	agentNames = "ipmi, redfish, bmh, noop or a ClusterLabs agent such as fence_apc_snmp"
)

var (
	commonKeys = []string{"agent", "timeout"}
	loginKeys  = []string{"address", "username", "password", "password_file"}
)

var agents = map[string]agent{
	"ipmi": {
		keys:  append([]string{"cipher", "privilege"}, loginKeys...),
		isBMC: true,
		build: func(b *builder, key string, d Device) (identified, error) {
			return ipmi.New(ipmi.Config{
				Address: d.Address, Username: d.Username, Password: b.password(key, d), Cipher: d.Cipher, Privilege: d.Privilege,
			})
		},
	},
	"redfish": {
		keys:  append([]string{"system", "ca_file", "cert_file", "key_file", "insecure"}, loginKeys...),
		isBMC: true,
		build: func(b *builder, key string, d Device) (identified, error) {
			return redfish.New(redfish.Config{
				Address: d.Address, Username: d.Username, Password: b.password(key, d), System: d.System, TLS: b.tls(key, tlsFiles{d.CAFile, d.CertFile, d.KeyFile, d.Insecure}),
			})
		},
	},
	"bmh": {
		keys:    []string{"namespace", "name", "annotation", "address", "token", "token_file", "ca_file"},
		renamed: map[string]string{"server": "address", "key": "annotation"},
		build: func(b *builder, key string, d Device) (identified, error) {
			return bmh.New(bmh.Config{Kube: b.cluster(key, d), Namespace: d.Namespace, Name: d.Name, Key: d.Annotation})
		},
	},
	noopAgent: {build: func(*builder, string, Device) (identified, error) { return noop.New(), nil }},
}

var external = agent{
	keys:    append([]string{"options"}, loginKeys...),
	renamed: map[string]string{"program": "agent"},
	build: func(b *builder, key string, d Device) (identified, error) {
		return clusterlabs.New(clusterlabs.Config{
			Program: d.Agent, Address: d.Address, Username: d.Username, Password: b.password(key, d), Options: d.Options,
		})
	},
}

func agentNamed(name string) (agent, bool) {
	if strings.HasPrefix(name, "fence_") || filepath.IsAbs(name) && strings.HasPrefix(filepath.Base(name), "fence_") {
		return external, true
	}
	a, ok := agents[name]
	return a, ok
}

func (a agent) takes(key string) bool {
	return slices.Contains(commonKeys, key) || slices.Contains(a.keys, key)
}

// cluster offers this pod's token to no server but its own.
func (b *builder) cluster(key string, d Device) kube.Config {
	if d.Token != "" && d.TokenFile != "" {
		b.add(key+".token_file", "is set together with token", "keep one of the two")
	}
	c := kube.Config{Server: d.Address}
	if d.Address == "" {
		c, _ = kube.InCluster(os.Getenv) // outside a pod, bmh.New asks for the address
	}
	c.Token, c.TokenFile, c.CAFile = string(d.Token), cmp.Or(d.TokenFile, c.TokenFile), cmp.Or(d.CAFile, c.CAFile)
	return c
}
