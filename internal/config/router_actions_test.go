package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnAbbreviatedActionSuggestsItsOwn(t *testing.T) {
	for short, want := range map[string]string{"AWS_EIP": "aws_elastic_ip", "neutron_fip": "neutron_floating_ip", "aws_vp": "aws_vip"} {
		path := filepath.Join(t.TempDir(), "lifeboat.yaml")
		if err := os.WriteFile(path, []byte("router: {groups: [{instance: a, actions: [{"+short+": {}}]}]}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "did you mean "+want+"?") {
			t.Errorf("%s: %v", short, err)
		}
	}
}
