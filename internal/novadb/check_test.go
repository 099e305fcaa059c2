//go:build e2e

package novadb

import (
	"strings"
	"testing"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/compute/inventory"
)

func TestCheckGrantsMissesNone(t *testing.T) {
	cert := apitest.NewCertificate(t)
	address, root := startMariaDB(t, cert)
	db, err := Open(address, password, cert.Trust)
	must(t, err)
	defer db.Close()
	grants := strings.Join(address.Grants(), " ")
	for _, right := range []string{"SELECT ON nova_api.instance_groups", "UPDATE (name) ON nova_api.instance_groups", "UPDATE (rules) ON nova_api.instance_group_policy"} {
		_, err := root.Exec(grants)
		must(t, err)
		must(t, db.CheckGrants(t.Context()))
		_, err = root.Exec("REVOKE " + right + " FROM lb")
		must(t, err)
		wantError(t, db.CheckGrants(t.Context()), inventory.ErrDenied, grants)
	}
}
