package daemon

import (
	"fmt"
	"io"
	"os"
	"strings"

	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/openstack"
	"lifeboat/internal/probe"
)

// Load reads a config file, and checks the cloud's login with it. Its error is config.Problems.
func Load(path string) (config.Config, error) {
	return config.Load(path, func(c config.Config) config.Problems {
		if c.Compute == nil {
			return nil
		}
		_, problems := connect(c.Compute, nil)
		return problems
	})
}

// connect reads clouds.yaml and the environment unless a login is given, and sends nothing.
func connect(c *config.Compute, given *openstack.Login) (*openstack.Client, config.Problems) {
	var (
		client *openstack.Client
		login  openstack.Login
		err    error
	)
	if given != nil {
		login = given.InRegion(c.Region)
	} else {
		login, err = openstack.LoadLoginIn(c.Cloud, c.Region, os.Getenv)
	}
	if err == nil {
		client, err = openstack.New(login, nil)
	}
	return client, config.ProblemsOf("compute.cloud", err)
}

// adapters are the settings built from one configuration.
type adapters struct {
	settings compute.Settings
	prober   *probe.Prober // nil when probes are off
	from     config.Compute
}

// build keeps the old prober if it still fits, so that a reload costs no round of probes.
func (r *computeRole) build(c config.Config) (adapters, error) {
	fencers, problems := c.Fencers()
	cloud, loginProblems := connect(c.Compute, r.login)
	if err := append(problems, loginProblems...).Err(); err != nil {
		return adapters{}, err
	}
	probes := c.Compute.Probe
	a := adapters{
		settings: compute.Settings{Cloud: cloud, Fencers: fencers, Addresses: probes.Addresses, Hold: r.hold, Policy: c.Compute.Policy},
		from:     *c.Compute,
	}
	if r.listener != nil {
		a.settings.Listener = r.listener
	}
	if c.Compute.Kdump != nil {
		a.settings.KdumpAddresses = c.Compute.Kdump.Addresses
	}
	a.settings.Policy.HealGroups = c.Compute.ServerGroups.Heal
	var err error
	if a.settings.GroupDatabase, err = groupDatabase(c.Compute); err != nil {
		return adapters{}, err
	}
	if probes.Method == config.NoProbe {
		return a, nil
	}
	a.prober = r.adapters.prober
	if old := r.adapters.from.Probe; probes.Method != old.Method || probes.Port != old.Port {
		if a.prober, err = probe.New(probes.Method, uint16(probes.Port)); err != nil {
			a.closeExcept(r.adapters)
			return adapters{}, fmt.Errorf("compute.probe.method: %w", err)
		}
	}
	a.settings.Prober = a.prober
	return a, nil
}

// closeExcept releases what a does not share with kept.
func (a adapters) closeExcept(kept adapters) {
	if a.prober != nil && a.prober != kept.prober {
		a.prober.Close()
	}
	if db, ok := a.settings.GroupDatabase.(io.Closer); ok && a.settings.GroupDatabase != kept.settings.GroupDatabase {
		_ = db.Close() // its transactions have ended, so nothing can be lost
	}
}

// productUUID is, inside a Nova server, that server's ID.
const productUUID = "/sys/class/dmi/id/product_uuid"

func identify() (*compute.Self, error) {
	var err error
	self := &compute.Self{Name: strings.TrimSpace(os.Getenv("NODE_NAME"))}
	if self.Name == "" {
		if self.Name, err = os.Hostname(); err != nil {
			return nil, fmt.Errorf("cannot tell this machine's name: %w; set NODE_NAME", err)
		}
	}
	if id, err := os.ReadFile(productUUID); err == nil {
		self.ServerID = strings.ToLower(strings.TrimSpace(string(id)))
	}
	if self.Owns, err = probe.Owns(); err != nil {
		return nil, err
	}
	return self, nil
}

// keepFixed undoes what only a restart can change. The records are one region's,
// and a policy must not wait for packets that no port takes, nor the reverse.
func keepFixed(old, next config.Compute) *config.Compute {
	next.Region = old.Region
	if (old.Kdump == nil) != (next.Kdump == nil) {
		next.Kdump, next.Policy.Recover.KdumpWait = old.Kdump, old.Policy.Recover.KdumpWait
	}
	if (old.Heartbeat == nil) != (next.Heartbeat == nil) {
		next.Heartbeat, next.Policy.Detect.Heartbeats = old.Heartbeat, old.Policy.Detect.Heartbeats
	}
	return &next
}

// computeRestartKeys names the changes that take effect only at a restart.
func computeRestartKeys(old, next *config.Compute) []string {
	was, is := listenerConfig(old), listenerConfig(next)
	return changedKeys(map[string]bool{
		"compute.region":           old.Region != next.Region,
		"compute.kdump.listen":     was.Kdump != is.Kdump,
		"compute.heartbeat.listen": was.Heartbeat != is.Heartbeat,
	})
}
