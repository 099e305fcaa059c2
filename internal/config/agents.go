package config

import (
	"maps"
	"slices"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/ipmi"
	"lifeboat/internal/fence/redfish"
)

// agent is one kind of fence device. To add one, add its row to agents, and
// any new key to Device and deviceFields.
type agent struct {
	keys []string // beside commonKeys
	// build does no I/O but through b.
	build func(b *builder, key string, d Device) (identified, error)
}

// identified is a device that says what it switches, so that two hosts on one BMC are found.
type identified interface {
	fence.Device
	Identity() string
}

var commonKeys = []string{"agent", "address", "username", "password", "password_file", "timeout"}

var agents = map[string]agent{
	"ipmi": {
		keys: []string{"cipher", "privilege"},
		build: func(b *builder, key string, d Device) (identified, error) {
			return ipmi.New(ipmi.Config{
				Address: d.Address, Username: d.Username, Password: b.password(key, d), Cipher: d.Cipher, Privilege: d.Privilege,
			})
		},
	},
	"redfish": {
		keys: []string{"system", "ca_file", "cert_file", "key_file", "insecure"},
		build: func(b *builder, key string, d Device) (identified, error) {
			return redfish.New(redfish.Config{
				Address: d.Address, Username: d.Username, Password: b.password(key, d), System: d.System, TLS: b.tls(key, d),
			})
		},
	},
}

func (a agent) takes(key string) bool {
	return slices.Contains(commonKeys, key) || slices.Contains(a.keys, key)
}

func agentNames() string { return oneOf(slices.Sorted(maps.Keys(agents))) }
