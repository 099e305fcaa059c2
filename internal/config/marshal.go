package config

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Marshal returns a lifeboat.yaml with what differs from the defaults. It holds no
// secret: a password or token becomes the name of a file, and an option a key with
// no value. Load refuses the result until those have been supplied.
func Marshal(c Config) []byte {
	base := Default()
	root := slices.Concat(
		differ(general(c), general(base)),
		storeSections(c),
		apiSection(c.API).under("api"),
		checkSection(c.Check).under("check"),
		webhooksSection(c.Webhooks),
		fencingSections(c.Fencing),
	)
	if c.Compute != nil {
		root = append(root, pair{"compute", computeSection(c.Compute).node()})
	}
	if c.Router != nil {
		root = append(root, pair{"router", routerSection(c.Router).node()})
	}
	if c.Provision != nil {
		root = append(root, pair{"provision", provisionSection(c.Provision).node()})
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

func list[T any](items []T) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		n.Content = append(n.Content, text(fmt.Sprint(item)))
	}
	return n
}

func general(c Config) pairs {
	log := differ(pairs{
		{"level", word(strings.ToLower(c.Log.Level.String()))},
		{"format", either(c.Log.JSON, "json", "text")},
	}, pairs{{"level", word("info")}, {"format", word("text")}})
	return append(pairs{{"store", optional(c.Store)}, {"socket", optional(c.Socket)}, {"metrics", text(c.Metrics)}}, log.under("log")...)
}
