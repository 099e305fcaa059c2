package placement

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"lifeboat/internal/compute/inventory"
)

func free(cpus, ram int64) inventory.Resources {
	return inventory.Resources{vcpu: cpus, memory: ram, disk: 100}
}

func TestNeedOf(t *testing.T) {
	flavor := inventory.Flavor{VCPUs: 4, RAMMiB: 1024, RootGiB: 20, EphemeralGB: 5, SwapMiB: 1}
	with := func(specs map[string]string) inventory.Server {
		f := flavor
		f.Specs = specs
		return inventory.Server{Flavor: f}
	}
	for name, c := range map[string]struct {
		server inventory.Server
		want   inventory.Resources
	}{
		"a volume takes no root disk": {with(nil), inventory.Resources{vcpu: 4, memory: 1024, disk: 6}},
		"an image does":               {inventory.Server{Flavor: flavor, ImageID: "i"}, inventory.Resources{vcpu: 4, memory: 1024, disk: 26}},
		"pinned CPUs":                 {with(map[string]string{"hw:cpu_policy": "dedicated"}), inventory.Resources{pcpu: 4, memory: 1024, disk: 6}},
		"overrides": {with(map[string]string{"resources:VGPU": "1", "resources:DISK_GB": "0"}),
			inventory.Resources{vcpu: 4, memory: 1024, disk: 0, "VGPU": 1}},
	} {
		if got := NeedOf(c.server).Resources; !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestFit(t *testing.T) {
	room := NewRoom([]Host{
		{Name: "a", Zone: "east", Free: free(4, 4), Traits: []string{"SSD"}},
		{Name: "b", Zone: "west", Free: free(8, 8)},
		{Name: "pinned", Zone: "north", Free: inventory.Resources{pcpu: 2, memory: 2}},
		{Name: "silent", Zone: "south", Free: free(1, 64), Doubtful: true},
	})
	size := func(cpus, ram int64) inventory.Resources {
		return inventory.Resources{vcpu: cpus, memory: ram, disk: 1}
	}
	not := func(name string) func(string) bool { return func(h string) bool { return h != name } }
	for name, c := range map[string]struct {
		need  Need
		hosts int
		dest  string
	}{
		"Nova chooses among equals":           {Need{Resources: size(3, 3)}, 2, ""},
		"too large":                           {Need{Resources: size(9, 1)}, 0, ""},
		"pinned to a zone":                    {Need{Resources: size(3, 3), Zone: "east"}, 1, ""},
		"required trait":                      {Need{Resources: size(3, 3), Traits: map[string]bool{"SSD": true}}, 1, ""},
		"forbidden trait":                     {Need{Resources: size(5, 3), Traits: map[string]bool{"SSD": false}}, 1, ""},
		"Nova knows the group":                {Need{Resources: size(3, 3), Group: not("b")}, 1, ""},
		"Nova does not know the pool":         {Need{Resources: size(3, 3), Within: not("b")}, 1, "a"},
		"even if none outside has room now":   {Need{Resources: size(5, 5), Within: not("a")}, 1, "b"},
		"no disk or VCPU of its own":          {Need{Resources: size(2, 2), Zone: "north"}, 1, ""},
		"a missing class":                     {Need{Resources: inventory.Resources{"VGPU": 1}}, 0, ""},
		"Nova could choose the silent host":   {Need{Resources: size(1, 3)}, 2, "b"},
		"a named host is near":                {Need{Resources: size(1, 3), Near: "east"}, 2, "a"},
		"and is not the one that just failed": {Need{Resources: size(1, 3), Near: "east", Tried: []string{"a"}}, 2, "b"},
		"a silent host is no room":            {Need{Resources: size(1, 32)}, 0, ""},
	} {
		fit := room.Fit(c.need)
		if fit.Hosts != c.hosts || fit.Dest != c.dest || (fit.Why.Remedy != "") != (c.hosts == 0) {
			t.Errorf("%s: got %+v, want %d hosts and dest %q", name, fit, c.hosts, c.dest)
		}
	}
}

// Whatever Safe allows must all fit, in any order and under any choice of hosts.
func TestSafeClaimsAlwaysFit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	together := 0
	for round := range 3000 {
		hosts := make([]Host, 1+rng.IntN(4))
		for i := range hosts {
			hosts[i] = Host{Name: fmt.Sprint("h", i), Zone: fmt.Sprint("z", rng.IntN(2)), Free: free(rng.Int64N(12), rng.Int64N(12))}
		}
		type claim struct {
			need Need
			dest string
		}
		room := NewRoom(hosts)
		var claims []claim
		for range 8 {
			need := Need{Resources: inventory.Resources{vcpu: 1 + rng.Int64N(4), memory: 1 + rng.Int64N(4)}}
			switch rng.IntN(4) {
			case 0:
				need.Zone = "z0"
			case 1:
				need.Within = func(h string) bool { return h != "h0" }
			}
			fit := room.Fit(need)
			if fit.Hosts == 0 {
				continue
			}
			room.Claim(need, fit.Dest)
			if !room.Safe() {
				if len(claims) == 0 {
					t.Fatalf("round %d: a lone server that fits is not safe", round)
				}
				break
			}
			claims = append(claims, claim{need, fit.Dest})
		}
		if len(claims) > 1 {
			together++
		}
		for range 20 {
			left := make([]inventory.Resources, len(hosts))
			for i, h := range hosts {
				left[i] = maps.Clone(h.Free)
			}
		next:
			for _, i := range rng.Perm(len(claims)) {
				c := claims[i]
				for _, j := range rng.Perm(len(hosts)) {
					size := c.need.Resources
					if (c.dest == "" || c.dest == hosts[j].Name) && (c.need.Zone == "" || c.need.Zone == hosts[j].Zone) &&
						left[j][vcpu] >= size[vcpu] && left[j][memory] >= size[memory] {
						left[j][vcpu] -= size[vcpu]
						left[j][memory] -= size[memory]
						continue next
					}
				}
				t.Fatalf("round %d: claim %+v found no room on %+v among %+v", round, c, hosts, claims)
			}
		}
	}
	if together < 500 {
		t.Errorf("only %d rounds let two servers go together", together)
	}
}
