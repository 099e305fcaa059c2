package daemon

import (
	"context"
	"strings"
	"testing"

	"lifeboat/internal/config"
)

func TestReplacedGroupDatabaseIsClosed(t *testing.T) {
	s := newSite(t)
	password := s.write("database-password", "p")
	c := config.Config{Compute: config.DefaultCompute()}
	c.Compute.Probe.Method = config.NoProbe
	c.Compute.ServerGroups = config.ServerGroups{Database: strings.Replace(s.cloud, "http://", "mysql://lifeboat@", 1) + "/nova_api", PasswordFile: password, Heal: true}

	r := &computeRole{}
	old, err := r.build(c)
	must(t, err)
	next, err := r.build(c)
	must(t, err)
	defer next.closeExcept(adapters{})
	old.closeExcept(next)
	// With a context that has ended, an open handle fails too, but in other words and without connecting.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for want, a := range map[bool]adapters{true: old, false: next} {
		if _, err := a.settings.GroupDatabase.Relaxed(ended); err == nil || strings.Contains(err.Error(), "database is closed") != want {
			t.Errorf("closed should be %t, and a read gives %v", want, err)
		}
	}
	if !next.settings.Policy.HealGroups {
		t.Error("heal does not reach the controller")
	}
}
