package config

import (
	"crypto/tls"

	"lifeboat/internal/novadb"
)

// ServerGroups configures updates of server groups' policies.
type ServerGroups struct {
	Database     string // URL of Nova's API database; empty is off
	PasswordFile string
	CAFile       string
	// AllowOwners lets members of a project update its groups, as admins can any.
	AllowOwners bool
	// Heal moves members, unasked, until their group's policy is met.
	Heal bool
}

const (
	serverGroupsKey = "compute.server_groups"
	wantDatabase    = "mysql://USER@HOST:3306/nova_api"
)

func (d *decoder) serverGroups(v value) (g ServerGroups) {
	d.section(v, fields{
		"database":      d.text(&g.Database),
		"password_file": d.path(&g.PasswordFile),
		"ca_file":       d.path(&g.CAFile),
		"allow_owners":  d.boolean(&g.AllowOwners),
		"heal":          d.boolean(&g.Heal),
	})
	return g
}

// DatabaseLogin is what novadb.Open needs.
type DatabaseLogin struct {
	Address  novadb.Address
	Password Secret
	TLS      *tls.Config // nil without ca_file
}

// Login reads the files of a section that has a database.
func (g ServerGroups) Login() (l DatabaseLogin, _ Problems) {
	var b builder
	var err error
	if l.Address, err = novadb.ParseAddress(g.Database); err != nil {
		b.add(serverGroupsKey+".database", err.Error(), "write "+wantDatabase)
	}
	if g.PasswordFile == "" {
		b.add(serverGroupsKey+".password_file", "is missing", "name a file that holds the password of the database's account")
	}
	l.Password = Secret(b.password(serverGroupsKey, Device{PasswordFile: g.PasswordFile}))
	if g.CAFile != "" {
		l.TLS = b.tls(serverGroupsKey, tlsFiles{ca: g.CAFile})
	}
	return l, b.Problems
}

func (ps *Problems) serverGroups(c Config) {
	g := c.Compute.ServerGroups
	if g.Database != "" {
		_, problems := g.Login()
		*ps = append(*ps, problems...)
	} else if g.PasswordFile != "" || g.CAFile != "" || g.AllowOwners {
		ps.add(serverGroupsKey+".database", "is missing, and password_file, ca_file and allow_owners do nothing without it", "write "+wantDatabase+", or remove them")
	}
}

func serverGroupsSection(g ServerGroups) pairs {
	return differ(pairs{
		{"database", optional(g.Database)},
		{"password_file", optional(g.PasswordFile)},
		{"ca_file", optional(g.CAFile)},
		{"allow_owners", truth(g.AllowOwners)},
		{"heal", truth(g.Heal)},
	}, pairs{{"allow_owners", truth(false)}, {"heal", truth(false)}})
}
