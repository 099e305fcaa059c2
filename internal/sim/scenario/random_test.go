package scenario

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/sim/seeded"
)

func TestRandomStories(t *testing.T) {
	seeded.Suite{Name: "random", Seeds: 300, Tell: tell, Play: func(story string) []string {
		s, err := Parse(story)
		if err != nil {
			return []string{err.Error()}
		}
		return Run(s, Options{}).Failures
	}}.Run(t)
}

// teller writes one random story.
type teller struct {
	*rand.Rand
	hosts, servers []string
	setup          []string
	timed          []timedAct
	// struck is the host that failed last, at which later trouble mostly aims.
	struck string
	// witness is what the cloud has in place of, or beside, one probed network.
	witness string
}

type timedAct struct {
	at   time.Duration
	text string
}

func tell(rng *rand.Rand) string {
	t := &teller{Rand: rng}
	t.build()
	at := 12*time.Second + t.upTo(10*time.Second)
	t.struck = t.one(t.hosts...)
	// Most stories dwell on one kind of trouble: rare meetings of two faults then come up more often.
	kinds := []func(time.Duration){t.hostFails, t.hostFails, t.deviceFails, t.novaFails, t.networkFails, t.lifeboatFails, t.tenantActs, t.operatorActs}
	deck := slices.Clone(kinds)
	for range 3 {
		deck = append(deck, slices.Repeat([]func(time.Duration){kinds[t.IntN(len(kinds))]}, 3)...)
	}
	acts := 3 + t.IntN(8)
	for i, sure := 0, t.IntN(3); i < acts; i++ {
		if i == sure {
			t.hostFails(at)
		} else {
			deck[t.IntN(len(deck))](at)
		}
		at += t.upTo([]time.Duration{time.Second, 4 * time.Second, 10 * time.Second, 45 * time.Second}[t.IntN(4)])
	}
	t.timed = slices.DeleteFunc(t.timed, func(a timedAct) bool { return a.at > at+30*time.Second })
	slices.SortStableFunc(t.timed, func(a, b timedAct) int { return int(a.at - b.at) })
	t.at(max(at, t.timed[len(t.timed)-1].at), "settle")
	lines := t.setup
	for _, act := range t.timed {
		lines = append(lines, fmt.Sprintf("at %s %s", act.at, act.text))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (t *teller) one(choices ...string) string { return choices[t.IntN(len(choices))] }

// rarely returns each of the words once in n times.
func (t *teller) rarely(n int, words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(string) bool { return t.IntN(n) > 0 }), " ")
}

// with returns the word if the cloud has that witness.
func (t *teller) with(witness, word string) string {
	if strings.HasPrefix(t.witness, witness) {
		return word
	}
	return ""
}

func (t *teller) upTo(d time.Duration) time.Duration {
	return time.Duration(t.Int64N(int64(d))).Round(10 * time.Millisecond)
}

// spell is how long a fault lasts.
func (t *teller) spell() time.Duration {
	return time.Second + t.upTo([]time.Duration{3 * time.Second, 20 * time.Second, 100 * time.Second}[t.IntN(3)])
}

func (t *teller) host() string { return t.one(t.struck, t.one(t.hosts...)) }

func (t *teller) server() string { return t.one(t.one("a", "b")+t.struck[1:], t.one(t.servers...)) }

func (t *teller) add(words ...string) { t.setup = append(t.setup, strings.Join(words, " ")) }

func (t *teller) at(at time.Duration, words ...string) {
	t.timed = append(t.timed, timedAct{at, strings.Join(words, " ")})
}

func (t *teller) build() {
	t.add("cloud boot=35s spawn="+t.one("2s", "2s", "15s"), t.rarely(4, "resume-guests"), t.rarely(10, "microversion=104", "token-life=1m", "page=2", "skew="+t.one("-1h", "90s")))
	t.add("network services=" + t.one("0s", "600ms", "1s", "1s", "1s"))
	t.add("group apart anti-affinity\ngroup close affinity")
	t.hosts = []string{"c1", "c2", "c3", "c4", "c5"}[:3+t.IntN(3)]
	if t.IntN(4) == 0 {
		t.witness = t.one("no-probes", "vital lost_for=20s", "kdump_wait=30s", "heartbeat_timeout=60s\nheartbeats up")
	}
	ram, west, pool := t.one("4", "6", "64"), t.one("east", "west"), t.rarely(4, "pool=ceph")
	for i, h := range t.hosts {
		t.add("hosts", h, "ram="+ram, "in=rack", "zone="+[]string{"east", west}[i%2], pool, t.rarely(8, "pdu"), t.with("vital", "two-networks"))
	}
	spares := t.rarely(5, t.one("spares=aggregate", "spares=aggregate spare_target"))
	if spares != "" {
		t.add("hosts spare1 ram=8 in=rack zone=east", pool, "\ndisable spare1 reason=reserved")
	}
	t.add("policy unsure_for="+t.one("1m", "1m", "1m", "5m"), "steady_for="+t.one("5s", "5s", "30s"), spares, strings.Replace(pool, "pool", "shared_storage", 1),
		t.rarely(8, "parallel=1", "move_stopped", "strict", "ignore-group-policy", "heal", "instanceha", "restart_crashed", "ordered", "wait_for_return=20s"), t.witness)
	copies := "migrate=" + t.one("2s", "2s", "10s")
	for i, h := range t.hosts {
		a, b := fmt.Sprint("a", i+1), fmt.Sprint("b", i+1)
		t.servers = append(t.servers, a, b)
		t.add("servers", a, "ram=1 on="+h, copies, t.one("", "", "group=apart", "local", "local tags=evacuable", "priority=900"))
		t.add("servers", b, "ram=2 on="+h, copies, t.one("", "", "", "state=stopped", "state=stopped", "locked", "state=paused", "metadata=lifeboat:recovery_action~stop"), t.rarely(12, "migration="+t.one("fails", "never-ends")))
	}
	if ram != "4" && t.IntN(3) == 0 {
		t.add("servers pair1 pair2 ram=1 group=close on=" + t.one(t.hosts...))
		t.servers = append(t.servers, "pair1", "pair2")
	}
}

func (t *teller) hostFails(at time.Duration) {
	t.struck = t.one(t.struck, t.one(t.hosts...), t.one(t.hosts...))
	fault := t.one("crash", "crash", "crash", "hang", "hang", "wreck", "reboot", "panic", "kill-agent", "cut")
	switch special := t.IntN(2) == 0; {
	case fault == "kill-agent" && t.witness == "no-probes":
		// With Nova as the only witness, that is a dead host.
		fault = "hang"
	case special && t.with("vital", "yes") != "":
		t.at(at, "second-network", t.struck, "down")
		t.at(at+t.spell(), "second-network", t.struck, "up")
		return
	case special && t.with("kdump", "yes") != "":
		t.at(at, "panic", t.struck)
		t.at(at+3*time.Second, "kdump", t.struck, "up if-panicked")
		t.at(at+3*time.Second+t.spell(), "kdump", t.struck, "down")
		return
	}
	t.at(at, fault, t.struck)
	if t.IntN(4) == 0 {
		t.at(at+t.spell(), t.one("comes-on", "restore"), t.struck)
	}
}

func (t *teller) deviceFails(at time.Duration) {
	host := t.host()
	if t.IntN(3) == 0 {
		t.at(at, "quirks", host, t.one("off-delay=8s", "off-delay=45s", "on-delay=20s", "refuse-off=500", "refuse-on-for=40s", "hide-power"))
		return
	}
	t.at(at, "bmc", host, t.one("down", "down", "hanging"))
	t.at(at+t.spell(), "bmc", host, "up")
}

func (t *teller) novaFails(at time.Duration) {
	part := t.one("part nova", "part nova", "part bus", "part conductor", "part scheduler", "part placement", "part keystone", "part glance", "part database", "cell cell1", "")
	if part == "" {
		host := t.one(t.hosts...)
		t.at(at, "fail-spawns", host)
		t.at(at+t.spell(), "mend-spawns", host)
		return
	}
	health, lasts := t.one("down", "down", "hanging"), t.spell()
	if health == "hanging" {
		// The promises rest on a bound to how late a request can arrive.
		lasts = min(lasts, 25*time.Second)
	}
	t.at(at, part, health)
	t.at(at+lasts, part, "up")
}

func (t *teller) networkFails(at time.Duration) {
	switch t.IntN(6) {
	case 0:
		t.at(at, "isolate")
		t.at(at+t.spell(), "reconnect")
	case 1:
		t.at(at, "network lossy="+t.one("10", "40"))
		t.at(at+t.spell(), "network lossy=0")
	default:
		t.at(at, t.one("lose-reply", "delay-request by=20s", "network lose-answer", "network late=3s", "network late=25s", "network listing=3s"))
	}
}

func (t *teller) lifeboatFails(at time.Duration) {
	switch t.IntN(8) {
	case 2:
		t.at(at, "lifeboat reload may-fail")
	case 0:
		t.at(at, "lifeboat kill")
		t.at(at+t.spell(), "lifeboat start")
	case 1:
		t.at(at, "store", t.one("down", "hanging"))
		t.at(at+t.spell(), "store up")
	default:
		t.at(at, fmt.Sprintf("lifeboat dies in-steps=%d for=%s", 1+t.IntN(24), t.spell()), t.rarely(6, "forget"))
	}
}

func (t *teller) tenantActs(at time.Duration) {
	act, server := t.one("stop", "stop", "stop", "start", "delete", "pause", "lock", "rename", "crash-guest", "migrate-anywhere"), t.server()
	t.at(at, act, server, "may-fail")
	if act == "stop" && t.IntN(3) == 0 {
		t.at(at+t.spell(), "start", server, "may-fail")
	}
}

func (t *teller) operatorActs(at time.Duration) {
	host := t.host()
	var commands []string
	switch t.IntN(8) {
	case 0:
		t.at(at, "disable", host, "reason=new+disks may-fail")
	case 1:
		commands = []string{"lock " + host, "unlock " + host}
	case 2, 3:
		host = t.one(slices.DeleteFunc(slices.Clone(t.hosts), func(h string) bool { return h == t.struck })...)
		commands = []string{"drain " + host + " timeout=1m " + t.one("", "", "force", "ignore-group-policy"),
			t.one("cancel ", "maintain ", "maintain ") + host, "release " + host + " timeout=1m " + t.one("", "bring-back")}
	default:
		commands = []string{t.one("move "+t.server()+" timeout=1m "+t.rarely(3, "ignore-group-policy"), "heal apart timeout=1m",
			"update apart policy="+t.one("soft-anti-affinity", "anti-affinity"), "pause "+t.one(host, "")+" for="+t.spell().String(),
			"recover "+host, "confirm-off "+host+" if-off", "power "+host+" on")}
	}
	for _, command := range commands {
		t.at(at, "lifeboat", command, "may-fail")
		at += time.Second + t.upTo(20*time.Second)
	}
}
