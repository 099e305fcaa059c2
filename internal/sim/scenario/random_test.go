package scenario

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Int("seeds", 40, "how many random stories to play")

// randomStory fails hosts and parts while tenants act, then mends everything.
func randomStory(seed uint64) string {
	rng := rand.New(rand.NewPCG(seed, 0))
	one := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	var b strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }

	add("cloud spawn=%s %s", one("2s", "20s"), one("", "", "resume-guests"))
	ram := one("6", "8", "64")
	add("hosts c1 c3 c5 ram=%s in=rack zone=east\nhosts c2 c4 c6 ram=%[1]s in=rack zone=%s", ram, one("east", "west"))
	add("hosts spare ram=8 in=rack\ndisable spare reason=reserved\ngroup apart anti-affinity")
	add("policy parallel=%s %s %s", one("1", "32"), one("", "move_stopped", "strict", "ignore-group-policy heal"), one("", "spares=aggregate", "spares=aggregate spare_target instanceha"))
	for h := 1; h <= 4; h++ {
		add("servers a%d on=c%d %s", h, h, one("", "group=apart", "local", "priority=900"))
		add("servers b%d on=c%d %s", h, h, one("", "", "state=stopped", "locked"))
	}
	add("group close affinity\nservers pair on=%s count=2 group=close", one("c5", "c6"))
	at := 25
	for range 3 + rng.IntN(8) {
		at += 1 + rng.IntN([]int{5, 40, 150}[rng.IntN(3)])
		host, server := one("c1", "c2", "c3", "c4", "c5"), one("a", "b")+one("1", "2", "3", "4")
		if rng.IntN(4) == 0 {
			add("at %ds lifeboat %s may-fail", at, one("drain "+host, "drain "+host+" ignore-group-policy", "release "+host+" bring-back", "move "+server, "heal apart", "cancel "+host))
			at += rng.IntN(15)
		}
		add("at %ds %s", at, one("crash "+host, "crash "+host, "hang "+host, "wreck "+host, "reboot "+host, "comes-on "+host,
			"stop "+server, "delete "+server, "lose-reply", "delay-request by=20s", "fail-spawns "+host, "lifeboat start",
			"bmc "+host+" "+one("down", "up"), "part "+one("nova", "placement", "scheduler")+" "+one("down", "up")))
	}
	at += 120
	for _, part := range []string{"nova", "placement", "scheduler"} {
		add("at %ds part %s up", at, part)
	}
	for h := 1; h <= 5; h++ {
		add("at %ds bmc c%d up\nat %[1]ds mend-spawns c%[2]d", at, h)
	}
	add("at %ds expect lifeboat live=true\nat %[1]ds expect job open=false|none", at+8*60)
	return b.String()
}

func TestRandomStoriesKeepThePromises(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			story := randomStory(seed)
			s, err := Parse(story)
			if err != nil {
				t.Fatal(err)
			}
			result := play(t, s, Options{})
			// Nova may refuse a tenant, as it would in life.
			failures := slices.DeleteFunc(result.Failures, func(f string) bool {
				return strings.Contains(f, " (stop ") || strings.Contains(f, " (delete ")
			})
			if len(failures) > 0 {
				t.Errorf("\n%s\n%s\n%s", story, result.Log, strings.Join(failures, "\n"))
			}
		})
	}
}
