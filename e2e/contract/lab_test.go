//go:build e2e

package contract

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute"
	"lifeboat/internal/novadb"
	"lifeboat/internal/sim"
)

type labRig struct{ *harness.Lab }

func (r labRig) do(args ...string) error { return r.Run(context.Background(), args...) }

func (r labRig) Crash(host string) error     { return r.do("crash", host) }
func (r labRig) Hang(host string) error      { return r.do("hang", host) }
func (r labRig) KillAgent(host string) error { return r.do("kill-agent", host) }
func (r labRig) Restore(host string) error   { return r.do("restore", host) }
func (r labRig) CrashGuest(id string) error  { return r.do("crash-guest", id) }

func (r labRig) bus(up bool) error {
	if up {
		return r.do("resume", "rabbitmq")
	}
	return r.do("pause", "rabbitmq")
}

func (r labRig) SetSpawn(id string, takes time.Duration, fail bool) error {
	metadata := harness.JSON{"lab_spawn_seconds": strconv.Itoa(int(takes.Seconds()))}
	if fail {
		metadata["lab_fail_spawn"] = "1"
	}
	return r.label(id, metadata)
}

func (r labRig) migration(id string, fate sim.Fate) error {
	return r.label(id, map[sim.Fate]harness.JSON{
		sim.Completes: {}, sim.NeverEnds: {"lab_migrate_seconds": "3600"}, sim.AlwaysFails: {"lab_fail_migrate": "1"},
	}[fate])
}

func (r labRig) label(id string, metadata harness.JSON) error {
	return r.Nova(context.Background(), http.MethodPut, "servers/"+id+"/metadata", harness.JSON{"metadata": metadata}, nil)
}

func (r labRig) groups(t *testing.T) compute.GroupDatabase {
	url, passwordFile := r.GroupDatabase()
	password := strings.TrimSpace(string(must(os.ReadFile(passwordFile))(t)))
	db := must(novadb.Open(must(novadb.ParseAddress(url))(t), password, nil))(t)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

func (r labRig) runsOn(id string) ([]string, error) {
	var hosts []string
	for _, host := range r.Hosts {
		short, _, _ := strings.Cut(host, ".")
		dir := filepath.Join(r.Dir, "hosts", short)
		if _, err := os.Stat(filepath.Join(dir, "lost-power")); err == nil {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, "guests.json"))
		if err != nil {
			return nil, err
		}
		var guests map[string]struct{ State int }
		if err := json.Unmarshal(data, &guests); err != nil {
			return nil, err
		}
		if guests[id].State == 1 {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

func TestLab(t *testing.T) {
	ctx := context.Background()
	lab, err := harness.OpenLab(ctx)
	check(t, err)
	defer func() { check(t, lab.Close()) }()
	if len(lab.Hosts) < 3 {
		t.Fatalf("the stories need 3 hosts, and the lab in %s has %d", lab.Dir, len(lab.Hosts))
	}
	check(t, lab.Reset(ctx))
	pace := pace{
		poll: 200 * time.Millisecond, report: 10 * time.Second, slowSpawn: 8 * time.Second,
		rpcTimeout: time.Minute, patience: 100 * time.Second,
	}
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			defer func() { check(t, lab.Reset(ctx)) }()
			story.tell(t, newCloud(t, labRig{lab}, pace, lab.AuthURL(), lab.Password, lab.Hosts))
		})
	}
}
