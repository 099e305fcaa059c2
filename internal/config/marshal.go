package config

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/compute/detect"
)

// Marshal returns a lifeboat.yaml with what differs from the defaults. It holds no
// secret: a password or token becomes the name of a file, and an option a key with
// no value. Load refuses the result until those have been supplied.
func Marshal(c Config) []byte {
	base := Default()
	root := slices.Concat(
		differ(general(c), general(base)),
		fencingSections(c.Fencing),
	)
	if c.Compute != nil {
		root = append(root, pair{"compute", computeSection(c.Compute).node()})
	}
	var out bytes.Buffer
	e := yaml.NewEncoder(&out)
	e.SetIndent(2)
	if err := e.Encode(root.node()); err != nil {
		panic(err) // only plain nodes go in, and to memory
	}
	return out.Bytes()
}

type pair struct {
	key   string
	value *yaml.Node
}

// pairs is a mapping, in the order that it is printed.
type pairs []pair

func (ps pairs) node() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, p := range ps {
		n.Content = append(n.Content, text(p.key), p.value)
	}
	return n
}

func (ps pairs) get(key string) *yaml.Node {
	if i := slices.IndexFunc(ps, func(p pair) bool { return p.key == key }); i >= 0 {
		return ps[i].value
	}
	return nil
}

// under returns ps as one section, or nothing if it is empty.
func (ps pairs) under(key string) pairs {
	if len(ps) == 0 {
		return nil
	}
	return pairs{{key, ps.node()}}
}

// differ leaves out the values that base has too, and those that are nil.
func differ(ps, base pairs) pairs {
	return slices.DeleteFunc(ps, func(p pair) bool { return p.value == nil || same(p.value, base.get(p.key)) })
}

func same(a, b *yaml.Node) bool {
	return b != nil && a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, same)
}

// text is quoted where YAML would take it for something else.
func text(s string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(s, "\uFFFD")}
}

// optional is for a key that cannot be set to nothing.
func optional(s string) *yaml.Node {
	if s == "" {
		return nil
	}
	return text(s)
}

func word(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

func number(n int) *yaml.Node { return word(strconv.Itoa(n)) }

func either(set bool, yes, no string) *yaml.Node {
	if set {
		return word(yes)
	}
	return word(no)
}

func truth(set bool) *yaml.Node { return either(set, "true", "false") }

// span writes 5m, not 5m0s.
func span(d time.Duration) *yaml.Node {
	s := d.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(s, zeros) {
			s = s[:len(s)-2]
		}
	}
	return word(s)
}

func limit(l detect.Limit) *yaml.Node {
	return either(l.Percent, fmt.Sprint(l.N, "%"), fmt.Sprint(l.N))
}

func list[T any](items []T) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		n.Content = append(n.Content, text(fmt.Sprint(item)))
	}
	return n
}

func byHost(addresses map[string][]netip.Addr) *yaml.Node {
	var ps pairs
	for _, host := range slices.Sorted(maps.Keys(addresses)) {
		ps = append(ps, pair{host, list(addresses[host])})
	}
	return ps.node()
}

func general(c Config) pairs {
	log := differ(pairs{
		{"level", word(strings.ToLower(c.Log.Level.String()))},
		{"format", either(c.Log.JSON, "json", "text")},
	}, pairs{{"level", word("info")}, {"format", word("text")}})
	return append(pairs{{"store", optional(c.Store)}, {"socket", optional(c.Socket)}, {"metrics", text(c.Metrics)}}, log.under("log")...)
}

func computeSection(c *Compute) pairs {
	base := DefaultCompute()
	base.Kdump, base.Policy.Recover.KdumpWait = &Kdump{Listen: defaultKdumpListen}, defaultKdumpWait
	base.Heartbeat, base.Policy.Detect.Heartbeats.Timeout = &Heartbeat{Listen: defaultHeartbeatListen}, defaultHeartbeatTimeout
	changed := func(section func(*Compute) pairs) pairs { return differ(section(c), section(base)) }

	ps := slices.Concat(changed(computeKeys), changed(selectKeys).under("select"), changed(probeKeys).under("probe"))
	// These two are on by being present, even when empty.
	if c.Kdump != nil {
		ps = append(ps, pair{"kdump", changed(kdumpKeys).node()})
	}
	if c.Heartbeat != nil {
		ps = append(ps, pair{"heartbeat", changed(heartbeatKeys).node()})
	}
	return slices.Concat(ps, changed(detectKeys).under("detect"), changed(recoverKeys).under("recover"))
}

func computeKeys(c *Compute) pairs {
	return pairs{
		{"cloud", text(c.Cloud)},
		{"region", text(c.Region)},
		{"shared_storage", list(c.Policy.Move.SharedStorage)},
		{"tag", text(c.Policy.Move.Tag)},
		{"markers", text(c.Policy.Dialect.Name)},
	}
}

func selectKeys(c *Compute) pairs {
	s := c.Policy.Move.Select
	return pairs{
		{"aggregates", truth(s.Aggregates)},
		{"flavors", truth(s.Flavors)},
		{"images", truth(s.Images)},
		{"metadata", truth(s.Metadata)},
		{"all_until_tagged", truth(s.AllUntilTagged)},
		{"names", list(s.Names)},
		{"skip_names", list(s.SkipNames)},
	}
}

func probeKeys(c *Compute) pairs {
	return pairs{{"method", text(string(c.Probe.Method))}, {"port", number(c.Probe.Port)}, {"addresses", byHost(c.Probe.Addresses)}}
}

func kdumpKeys(c *Compute) pairs {
	return pairs{{"listen", text(c.Kdump.Listen)}, {"wait", span(c.Policy.Recover.KdumpWait)}, {"addresses", byHost(c.Kdump.Addresses)}}
}

func heartbeatKeys(c *Compute) pairs {
	p := c.Policy.Detect.Heartbeats
	return pairs{
		{"listen", text(c.Heartbeat.Listen)},
		{"key_file", text(c.Heartbeat.KeyFile)},
		{"previous_key_file", text(c.Heartbeat.PreviousKeyFile)},
		{"timeout", span(p.Timeout)},
		{"cliff", limit(detect.Limit{N: p.CliffPercent, Percent: true})},
		{"cliff_for", span(p.CliffFor)},
	}
}

func detectKeys(c *Compute) pairs {
	p := c.Policy.Detect
	return pairs{
		{"silent_for", span(p.SilentFor)},
		{"unsure_for", span(p.UnsureFor)},
		{"fence_reachable_after", span(p.FenceReachableAfter)},
		{"max_down", limit(p.MaxDown)},
	}
}

func recoverKeys(c *Compute) pairs {
	r, m := c.Policy.Recover, c.Policy.Move
	return pairs{
		{"wait_for_return", span(r.WaitForReturn)},
		{"max_fences", number(r.MaxFences)},
		{"fence_window", span(r.FenceWindow)},
		{"delay", span(r.Delay)},
		{"spares", text(string(r.Spares))},
		{"spare_target", truth(r.SpareTarget)},
		{"stopped", either(m.MoveStopped, "move", "leave")},
		{"parallel", number(m.Parallel)},
		{"per_host", number(m.PerHost)},
		{"stagger", span(m.Stagger)},
		{"ordered", truth(m.Ordered)},
		{"attempts", number(m.Attempts)},
		{"timeout", span(m.Timeout)},
		{"late_requests", span(m.LateRequests)},
		{"rejoin", truth(r.Rejoin)},
		{"steady_for", span(r.SteadyFor)},
		{"force_enable", truth(r.ForceEnable)},
		{"rejoin_only", truth(r.RejoinOnly)},
	}
}
