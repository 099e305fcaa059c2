// Package starter writes a first lifeboat.yaml for the hosts that a cloud has.
package starter

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/config"
	"lifeboat/internal/dropin/instanceha"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

// Cloud is what is read of OpenStack.
type Cloud interface {
	Services(ctx context.Context) (inventory.Services, error)
	Hypervisors(ctx context.Context) ([]inventory.Hypervisor, error)
	Aggregates(ctx context.Context) ([]inventory.Aggregate, error)
}

// Options say what to write, and from what.
type Options struct {
	// Path is the config to write. Passwords go into a folder beside it.
	Path string
	// CloudName is the one in clouds.yaml, if any was named.
	CloudName string
	// Fencing is an InstanceHA fencing.yaml, and CSV a table of BMCs. At most one is set.
	Fencing, CSV string
}

// Result says what was written. It holds no secret, and no list in it is nil.
type Result struct {
	Config      string   `json:"config"`
	SecretFiles []string `json:"secret_files"`
	// Fenced are the hosts with an entry, and Unfenced the rest.
	Fenced   []string `json:"fenced"`
	Unfenced []string `json:"unfenced"`
	// Aggregates are the candidates for shared_storage.
	Aggregates []string `json:"aggregates"`
	// Warnings name the BMCs that were left out, and why.
	Warnings []reason.Reason `json:"warnings"`
}

// Write changes nothing in the cloud and asks no BMC. It writes all its files or none, and replaces none.
func Write(ctx context.Context, cloud Cloud, o Options) (Result, error) {
	if _, err := os.Lstat(o.Path); err == nil {
		return Result{}, inTheWay(o.Path)
	}
	listed, warnings, err := readBMCs(o)
	if err != nil {
		return Result{}, err
	}
	hosts, aggregates, err := readCloud(ctx, cloud)
	if err != nil {
		return Result{}, err
	}
	c := config.Default()
	var strays, unusable []reason.Reason
	c.Fencing, strays = compute.Assign(compute.NewNames(hosts), "fencing", listed)
	c, unusable = c.Usable()
	for i := range unusable {
		unusable[i].Remedy = "add a correct entry by hand"
	}
	r := Result{Config: o.Path, Fenced: []string{}, Unfenced: []string{}, Aggregates: aggregates, Warnings: append([]reason.Reason{}, slices.Concat(warnings, strays, unusable)...)}
	for _, host := range hosts {
		if c.Fencing[host] != nil {
			r.Fenced = append(r.Fenced, host)
		} else {
			r.Unfenced = append(r.Unfenced, host)
		}
	}
	secrets := moveSecrets(c.Fencing)
	r.SecretFiles, err = create(o.Path, render(c, o.CloudName, r), secrets)
	return r, err
}

func readCloud(ctx context.Context, cloud Cloud) (hosts, aggregates []string, _ error) {
	services, err := cloud.Services(ctx)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := cloud.Hypervisors(ctx)
	if err != nil {
		return nil, nil, err
	}
	all, err := cloud.Aggregates(ctx)
	if err != nil {
		return nil, nil, err
	}
	ironic := map[string]bool{}
	for _, node := range nodes {
		ironic[node.Host] = node.Ironic
	}
	for _, s := range services.Compute {
		if !ironic[s.Host] {
			hosts = append(hosts, s.Host)
		}
	}
	if len(hosts) == 0 {
		return nil, nil, reason.Refuse(reason.New("no-hosts", "Nova lists no compute host").Fix("check the cloud and region with `openstack compute service list`"))
	}
	aggregates = []string{}
	for _, a := range all {
		aggregates = append(aggregates, a.Name)
	}
	slices.Sort(hosts)
	slices.Sort(aggregates)
	return slices.Compact(hosts), aggregates, nil
}

func readBMCs(o Options) (map[string][]config.Level, []reason.Reason, error) {
	if o.CSV != "" {
		listed, err := readCSV(o.CSV)
		return listed, nil, err
	}
	if o.Fencing == "" {
		return nil, nil, nil
	}
	// To the drop-in, a missing file is only a warning.
	if _, err := os.Stat(o.Fencing); err != nil {
		return nil, nil, config.Problems{{File: o.Fencing, Cause: err.Error(), Remedy: "correct the path"}}
	}
	listed, warnings, err := instanceha.ReadBMCs(o.Fencing)
	for _, host := range slices.Sorted(maps.Keys(listed)) {
		d := &listed[host][0][0]
		if d.Timeout < fence.DefaultTimeout {
			d.Timeout = 0
		}
		if d.Agent == "noop" {
			delete(listed, host)
			warnings = append(warnings, reason.New("noop", "the entry of %s is left out: noop switches nothing, so two copies of a server could run", host).Fix("give the host its BMC"))
		}
	}
	return listed, warnings, err
}

// moveSecrets puts the name of a file in place of each secret, and returns what the files hold. Hosts that share a secret share its file.
func moveSecrets(fencing map[string][]config.Level) map[string]config.Secret {
	files, names := map[string]config.Secret{}, map[config.Secret]string{}
	move := func(secret *config.Secret, file *string) {
		if *secret == "" {
			return
		}
		if names[*secret] == "" {
			names[*secret] = fmt.Sprintf("%s/bmc-%d", secretsDir, len(names)+1)
		}
		*file = names[*secret]
		files[*file], *secret = *secret, ""
	}
	for _, host := range slices.Sorted(maps.Keys(fencing)) {
		d := &fencing[host][0][0]
		move(&d.Password, &d.PasswordFile)
		move(&d.Token, &d.TokenFile)
	}
	return files
}
