package config

import (
	"testing"

	"lifeboat/internal/api/apitest"
	"lifeboat/internal/novadb"
)

func TestServerGroupsSection(t *testing.T) {
	const account = `database: "mysql://lifeboat@db/nova_api", password_file: password`
	dir := t.TempDir()
	write(t, dir, "password", "\uFEFFhunter2\r\n")
	trusting := account + ", ca_file: " + apitest.NewCertificate(t).CertFile
	for section, want := range map[string]string{
		`database: ""`:                   "",
		`heal: true`:                     "",
		trusting + ", allow_owners: yes": "",
		`allow_owners: true`:             "database: is missing",
		`database: "mysql://u@db/nova"`:  "password_file: is missing",
		account + "-gone":                "password_file: cannot read",
		account + ", ca_file: password":  "holds no PEM certificate",
		`database: "mysql://u:hunter2@db/nova_api", password_file: password`: "holds a password",
	} {
		wantVerdict(t, dir, "compute:\n  server_groups: {"+section+"}", want)
	}
	login, problems := load(t, dir, "compute:\n  server_groups: {"+trusting+"}").Compute.ServerGroups.Login()
	must(t, problems.Err())
	if login.Address != (novadb.Address{User: "lifeboat", HostPort: "db:3306", Database: "nova_api"}) || login.Password != "hunter2" || login.TLS.RootCAs == nil {
		t.Errorf("got %+v", login)
	}
}
