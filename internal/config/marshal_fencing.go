package config

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// secretFiles gives each distinct secret a file name, so that hosts which share one still do.
type secretFiles map[Secret]string

func (files secretFiles) name(kind string, secret Secret, file string) *yaml.Node {
	if secret == "" {
		return text(file)
	}
	if files[secret] == "" {
		files[secret] = fmt.Sprintf("%s-%d", kind, len(files)+1)
	}
	n := text(files[secret])
	n.LineComment = "create this file, with the " + kind + " in it"
	return n
}

func (files secretFiles) deviceKeys(d Device) pairs {
	var options pairs
	for _, name := range slices.Sorted(maps.Keys(d.Options)) {
		options = append(options, pair{name, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "~", LineComment: "fill in"}})
	}
	var emptyPassword *yaml.Node
	if a, _ := agentNamed(d.Agent); a.isBMC && d.Password == "" && d.PasswordFile == "" && d.CertFile == "" {
		emptyPassword = text("")
	}
	return pairs{
		{"agent", text(d.Agent)},
		{"address", text(d.Address)},
		{"system", text(d.System)},
		{"namespace", text(d.Namespace)},
		{"name", text(d.Name)},
		{"annotation", text(d.Annotation)},
		{"username", text(d.Username)},
		{"password", emptyPassword},
		{"password_file", files.name("password", d.Password, d.PasswordFile)},
		{"token_file", files.name("token", d.Token, d.TokenFile)},
		{"cipher", number(d.Cipher)},
		{"privilege", text(d.Privilege)},
		{"ca_file", text(d.CAFile)},
		{"cert_file", text(d.CertFile)},
		{"key_file", text(d.KeyFile)},
		{"insecure", truth(d.Insecure)},
		{"timeout", span(d.Timeout)},
		{"options", options.node()},
	}
}

func fencingSections(fencing map[string][]Level) pairs {
	files := secretFiles{}
	unset := files.deviceKeys(Device{})
	keys := func(d Device) pairs {
		agent, _ := agentNamed(d.Agent)
		return slices.DeleteFunc(differ(files.deviceKeys(d), unset), func(p pair) bool { return !agent.takes(p.key) })
	}
	hosts := slices.Sorted(maps.Keys(fencing))
	var devices []pairs
	for _, host := range hosts {
		for _, d := range slices.Concat(fencing[host]...) {
			devices = append(devices, keys(d))
		}
	}
	var defaults, entries pairs
	for _, p := range unset {
		if value := shared(p.key, devices); value != nil {
			defaults = append(defaults, pair{p.key, value})
		}
	}
	for _, host := range hosts {
		var levels []*yaml.Node
		for _, level := range fencing[host] {
			var nodes []*yaml.Node
			for _, d := range level {
				nodes = append(nodes, deviceNode(differ(keys(d), defaults)))
			}
			levels = append(levels, oneOrList(nodes))
		}
		entries = append(entries, pair{host, oneOrList(levels)})
	}
	return slices.Concat(defaults.under("fence_defaults"), entries.under("fencing"))
}

// shared returns the commonest value of a key, if several devices have it and none would inherit it by mistake.
func shared(key string, devices []pairs) (best *yaml.Node) {
	// What tells one host from another stays with the host, and options are not known to be alike.
	if key == "address" || key == "name" || key == "options" {
		return nil
	}
	counts, most := map[string]int{}, 1
	for _, d := range devices {
		value, agent := d.get(key), agent{}
		if name := d.get("agent"); name != nil {
			agent, _ = agentNamed(name.Value)
		}
		switch {
		case value == nil && agent.takes(key):
			return nil
		case value == nil || key == "agent" && value.Value == noopAgent:
		default:
			if counts[value.Value]++; counts[value.Value] > most {
				best, most = value, counts[value.Value]
			}
		}
	}
	return best
}

func deviceNode(keys pairs) *yaml.Node {
	if len(keys) == 1 && keys[0].key == "address" {
		return keys[0].value
	}
	n := keys.node()
	if !slices.ContainsFunc(keys, func(p pair) bool { return p.value.LineComment != "" || p.value.Kind != yaml.ScalarNode }) {
		n.Style = yaml.FlowStyle
	}
	return n
}

// oneOrList keeps the list around a lone list, which would else be read as levels.
func oneOrList(nodes []*yaml.Node) *yaml.Node {
	if len(nodes) == 1 && nodes[0].Kind != yaml.SequenceNode {
		return nodes[0]
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: nodes}
}
