package snapshot_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/groups"
	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/compute/maintenance"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/sim"
	"lifeboat/internal/snapshot"
	"lifeboat/internal/snapshot/snapshottest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const secret = "hunter2"

// secretive is a cloud with a secret wherever a tenant can write, beside the marks that Lifeboat reads.
func secretive(t *testing.T) (*sim.World, *openstack.Client) {
	w := sim.New(sim.Options{})
	t.Cleanup(w.Close)
	fields := func(key, value string) map[string]string {
		return map[string]string{key: value, "password": secret, "evacuable_password": secret, "lifeboat:password": secret, secret: "true"}
	}
	flavor := sim.Flavor{Specs: fields("trait:CUSTOM_X", "required")}
	must(t, w.AddHost(sim.HostSpec{Name: "c1", Aggregates: []string{"rack"}}))
	w.LabelAggregate("rack", fields("lifeboat:fault_domain", "true"))
	w.AddFlavor(sim.Flavor{Name: "ha", Specs: fields("evacuable", "true")})
	w.AddImage(sim.Image{Name: "ha", Tags: []string{secret, "evacuable " + secret}, Properties: fields("hw_tpm_version", "2.0")})
	must(t, w.AddServer(sim.ServerSpec{Name: "a", Host: "c1", Flavor: flavor, LocalDisk: true, Image: "ha", Locked: true, LockReason: secret,
		Tags: []string{secret, "Evacuable"}, Metadata: fields("lifeboat:priority", "9")}))
	cloud, err := openstack.New(openstack.PasswordLogin(sim.AuthURL, sim.Username, sim.Password, sim.Project), w.Transport())
	must(t, err)
	return w, cloud
}

func TestTakeKeepsMarksAndNoSecrets(t *testing.T) {
	_, cloud := secretive(t)
	s, err := snapshot.Take(t.Context(), cloud, "evacuable")
	must(t, err)
	data, err := json.Marshal(s.File())
	must(t, err)
	if text := string(data); strings.Contains(text, secret) || strings.Contains(text, sim.Password) {
		t.Errorf("a secret is in %s", text)
	}
	a := s.Servers[0]
	got := fmt.Sprint(a.Metadata, a.Tags, a.Flavor.Specs, s.Images[0].ID == a.ImageID, s.Images[0].Tags, s.Images[0].Properties, s.Flavors[0].Specs, s.Aggregates[0].Metadata, s.Pins)
	if want := "map[lifeboat:priority:9] [evacuable] map[trait:CUSTOM_X:required] true [evacuable] map[hw_tpm_version:2.0] map[evacuable:true] map[lifeboat:fault_domain:true] false"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// A key that the controller learns to read must be kept too, or rehearsals would silently differ.
func TestEveryMarkOfLifeboatsIsKept(t *testing.T) {
	source, err := os.ReadFile("../compute/marks/marks.go")
	must(t, err)
	metadata := map[string]string{}
	for _, key := range regexp.MustCompile(`"(lifeboat:\w+)"`).FindAllSubmatch(source, -1) {
		metadata[string(key[1])] = "1"
	}
	w, cloud := secretive(t)
	must(t, w.AddServer(sim.ServerSpec{Name: "b", Host: "c1", Metadata: metadata}))
	s, err := snapshot.Take(t.Context(), cloud, "evacuable")
	must(t, err)
	if len(metadata) < 6 || !reflect.DeepEqual(s.Servers[1].Metadata, metadata) {
		t.Errorf("kept %v of %v", s.Servers[1].Metadata, metadata)
	}
}

func TestTakeDoesWithoutGlanceButNotPlacement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, cloud := secretive(t)
		must(t, w.SetPart(sim.Glance, sim.Down))
		if s, err := snapshot.Take(t.Context(), cloud, "evacuable"); err != nil || s.Unread.Images == "" || len(s.Servers) != 1 {
			t.Errorf("got %+v, %v", s, err)
		}
		must(t, w.SetPart(sim.Placement, sim.Down))
		if _, err := snapshot.Take(t.Context(), cloud, "evacuable"); err == nil {
			t.Error("a snapshot was taken with no word of room")
		}
	})
}

type counted struct {
	snapshot.Cloud
	readings int
}

func (c *counted) Services(ctx context.Context) (inventory.Services, error) {
	c.readings++
	return c.Cloud.Services(ctx)
}

func TestCacheServesBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, client := secretive(t)
		cloud, cache := &counted{Cloud: client}, snapshot.NewCache()
		for _, step := range []struct {
			after    time.Duration
			tag      string
			readings int
		}{{0, "a", 1}, {time.Second, "a", 1}, {0, "b", 2}, {3 * time.Second, "b", 3}} {
			time.Sleep(step.after)
			if s, err := cache.Take(t.Context(), cloud, step.tag); err != nil || s.Tag != step.tag || cloud.readings != step.readings {
				t.Errorf("%+v: %d readings, %v", step, cloud.readings, err)
			}
		}
	})
}

func sample() *snapshot.Snapshot {
	s := snapshottest.Generate(snapshottest.Shape{Hosts: 4, Servers: 120})
	s.Flavors = []inventory.Flavor{{Name: "ha", Specs: map[string]string{"evacuable": "true"}}}
	a := &s.Servers[0]
	a.Task, a.Locked, a.LockReason, a.Tags, a.Launched = "migrating", true, "instanceha-evacuation", []string{"evacuable"}, false
	s.Services.Compute[0].Flags = inventory.Flags{ForcedDown: true, Disabled: true, DisabledReason: "<repair>"}
	return s
}

func TestWithStatus(t *testing.T) {
	s, failing := sample(), reason.New("bmc-failing", "no answer")
	hard := s.Groups[0]
	s.Groups[0].Policy = inventory.SoftAntiAffinity
	got := s.WithStatus(compute.Status{
		Relaxed: []groups.Override{{GroupID: hard.ID, Original: hard.Spec()}},
		Hosts: []compute.HostStatus{
			{Name: "c1", Lock: &maintenance.Lock{Host: "c1"}, Warnings: []reason.Reason{{Code: "no-probe"}, failing}},
			{Name: "c2", Why: reason.Reason{Code: "runs-lifeboat"}},
		},
	})
	want := &snapshot.Daemon{Locks: []maintenance.Lock{{Host: "c1"}}, Devices: map[string]reason.Reason{"c1": failing}, Self: "c2"}
	if !reflect.DeepEqual(got.Daemon, want) || got.Groups[0].Policy != hard.Policy || s.Groups[0].Hard() || s.Daemon != nil {
		t.Errorf("got %+v and %+v", got.Daemon, got.Groups[0])
	}
}

func TestWriteAndRead(t *testing.T) {
	dir, s := t.TempDir(), sample()
	s.Daemon = &snapshot.Daemon{Pauses: []compute.Pause{{By: "ann", At: s.Taken}}}
	path := filepath.Join(dir, "cloud.json")
	for _, other := range []string{"compute: {}\n", `{"compute": {}}`} {
		must(t, os.WriteFile(path, []byte(other), 0o644))
		err := s.File().Write(path)
		if left, _ := os.ReadFile(path); err == nil || string(left) != other {
			t.Errorf("writing over %q: %v", other, err)
		}
	}
	must(t, os.WriteFile(path, nil, 0o644))
	must(t, sample().File().Write(path))
	must(t, s.File().Write(path))
	info, err := os.Stat(path)
	must(t, err)
	if entries, _ := os.ReadDir(dir); info.Mode().Perm() != 0o600 || len(entries) != 1 {
		t.Errorf("mode %v, entries %v", info.Mode(), entries)
	}
	if read, err := snapshot.Read(path); err != nil || !reflect.DeepEqual(read, s) {
		t.Errorf("%v: read\n%+v\nwant\n%+v", err, read, s)
	}
	for _, bad := range []string{dir, filepath.Join(dir, "missing", "cloud.json")} {
		if err := s.File().Write(bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("writing %s: %v", bad, err)
		}
	}
}

func TestReadRefusesByName(t *testing.T) {
	data, err := json.MarshalIndent(sample().File(), "", " ")
	must(t, err)
	good := string(data)
	unsigned := regexp.MustCompile(`,\s*"sha256": "\w+"`).ReplaceAllString(good, "")
	edit := func(old, next string) string { return strings.Replace(unsigned, old, next, 1) }
	for _, c := range []struct{ name, text, want string }{
		{"saved on Windows", "\uFEFF" + strings.ReplaceAll(good, "\n", "\r\n"), ""},
		{"edited on purpose", edit(`"up": true`, `"up": false`), ""},
		{"changed", strings.Replace(good, `"up": true`, `"up": false`, 1), "does not match its checksum"},
		{"newer", `{"lifeboat_snapshot": 2, "servers": {}}`, "has format 2"},
		{"cut short", good[:len(good)/2], "is damaged: it stops being JSON"},
		{"empty", "", "is damaged"},
		{"another file", "password: " + secret, "is damaged"},
		{"other JSON", `{"lifeboat_records": 1}`, "has no format number"},
		{"nested", strings.Repeat("[", 100_000), "is damaged"},
		{"mistyped key", edit(`"pinned_zone"`, `"pined_zone"`), "pined_zone"},
		{"quoted number", edit(`"power": 1`, `"power": "1"`), "power"},
		{"no such flavor", edit(`"flavor": 0`, `"flavor": 99`), "not in server_flavors"},
		{"no such host", edit(`"host": "compute-0001"`, `"host": "gone"`), "has no service"},
		{"negative size", edit(`"vcpus": `, `"vcpus": -`), "below zero"},
		{"twins", strings.ReplaceAll(unsigned, "00000003-0000-4000-8000-000000000001", "00000003-0000-4000-8000-000000000002"), "no ID of its own"},
		{"too many rows", `{"lifeboat_snapshot": 1, "images": [` + strings.Repeat("{},", snapshot.MaxRows) + "{}]}", "more than 500000 rows"},
	} {
		path := filepath.Join(t.TempDir(), "cloud.json")
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		_, err := snapshot.Read(path)
		text := fmt.Sprint(err)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(text, c.want) || !strings.Contains(text, path)) || strings.Contains(text, secret) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
	if _, err := snapshot.Read(filepath.Join(t.TempDir(), "none")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}
