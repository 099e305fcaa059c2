package config

import "testing"

func TestIgnoringGroupPolicyIsKeptWithADatabase(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "password", "p")
	c := load(t, dir, `compute:
  recover: {ignore_group_policy: true}
  server_groups: {database: "mysql://lifeboat@127.0.0.1/nova_api", password_file: password}`)
	if !c.Compute.Policy.Move.IgnoreGroups {
		t.Error("ignore_group_policy was not read")
	}
	wantRoundTrip(t, dir, c)
}
