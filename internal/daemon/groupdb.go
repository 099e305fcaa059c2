package daemon

import (
	"lifeboat/internal/compute"
	"lifeboat/internal/config"
	"lifeboat/internal/novadb"
)

// groupDatabase returns nil without a database. It reads the account's files, and does not connect.
func groupDatabase(c *config.Compute) (compute.GroupDatabase, error) {
	if c.ServerGroups.Database == "" {
		return nil, nil
	}
	login, problems := c.ServerGroups.Login()
	if err := problems.Err(); err != nil {
		return nil, err
	}
	db, err := novadb.Open(login.Address, string(login.Password), login.TLS)
	if err != nil {
		return nil, err
	}
	return db, nil
}
