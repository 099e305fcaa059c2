package placement

import (
	"math/rand/v2"
	"slices"
	"testing"

	"lifeboat/internal/compute/inventory"
)

func TestIndexChangesNoAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	resources := func(most int64) inventory.Resources {
		r := inventory.Resources{}
		for _, class := range []string{memory, vcpu, pcpu, disk, "VGPU"} {
			if random.IntN(3) > 0 {
				r[class] = random.Int64N(most) - 1
			}
		}
		return r
	}
	for round := range 2000 {
		plain := []Host{{Name: "a", Free: resources(20)}, {Name: "b", Free: resources(20)}, {Name: "c", Free: resources(20)}}
		indexed := slices.Clone(plain)
		for i := range indexed {
			indexed[i].Index()
		}
		slow, quick := NewRoom(plain), NewRoom(indexed)
		for range 4 {
			need := Need{Resources: resources(5), Named: random.IntN(2) == 0}
			want, got := slow.Fit(need), quick.Fit(need)
			slow.Claim(need, want.Dest)
			quick.Claim(need, want.Dest)
			if got != want || quick.Safe() != slow.Safe() || quick.Ample() != slow.Ample() {
				t.Fatalf("round %d: %v on %+v fits %+v, and with an index %+v", round, need.Resources, plain, want, got)
			}
		}
	}
}
