package config

import (
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (d *decoder) deviceFields(dev *Device) fields {
	return fields{
		"agent":         d.agent(&dev.Agent),
		"address":       d.text(&dev.Address),
		"username":      d.text(&dev.Username),
		"password":      d.secret(&dev.Password),
		"password_file": d.path(&dev.PasswordFile),
		"timeout":       d.needsUnit(parsed(d, &dev.Timeout, wantDuration+", above zero", parsePositiveDuration)),
		"cipher": parsed(d, &dev.Cipher, "17 or 3", func(s string) (int, bool) {
			n, ok := parseInt(s)
			return n, ok && n > 0 // suite 0, which has no login, must not pass for "unset"
		}),
		"privilege": choice(d, &dev.Privilege, map[string]string{"administrator": "administrator", "operator": "operator"}),
		"system":    d.text(&dev.System),
		"ca_file":   d.path(&dev.CAFile),
		"cert_file": d.path(&dev.CertFile),
		"key_file":  d.path(&dev.KeyFile),
		"insecure":  d.boolean(&dev.Insecure),

		"namespace":  d.text(&dev.Namespace),
		"name":       d.text(&dev.Name),
		"annotation": d.text(&dev.Annotation),
		"token":      d.secret(&dev.Token),
		"token_file": d.path(&dev.TokenFile),

		"options": d.options(&dev.Options),
	}
}

// agent takes noop only as spelled, since it turns fencing off.
func (d *decoder) agent(to *string) field {
	return d.scalar(agentNames, func(typed string) bool {
		name := strings.TrimSpace(typed)
		if !filepath.IsAbs(name) {
			name = fold(name)
		}
		if _, known := agentNamed(name); !known || name == noopAgent && typed != noopAgent {
			return false
		}
		*to = name
		return true
	})
}

// options keeps those already read, so that a device's own win over the defaults'.
func (d *decoder) options(to *Options) field {
	return func(v value) {
		for _, e := range d.entries(v) {
			d.scalar("the option's value", func(s string) bool {
				if *to == nil {
					*to = Options{}
				}
				if _, set := (*to)[fold(e.name)]; !set {
					(*to)[fold(e.name)] = s
				}
				return true
			})(e)
		}
	}
}

func (d *decoder) fencing(v value, defaults []value) map[string][]Level {
	all := map[string][]Level{}
	deviceKeys := d.deviceFields(new(Device))
	for _, host := range d.entries(v) {
		// Taken as a host, "password: abc" would show abc as an address.
		if deviceKeys[strings.ToLower(host.name)] != nil {
			d.fail(host, "is a device's key, not a host", "indent it under a host, or move it to fence_defaults")
			continue
		}
		d.origins[host.key] = origin{host.key, host.line}
		var levels []Level
		for l, level := range d.items(host) {
			d.origins[levelKey(host.name, l)] = origin{level.key, level.line}
			var devices Level
			for i, device := range d.items(level) {
				devices = append(devices, d.device(deviceKey(host.name, l, i), device, defaults))
			}
			levels = append(levels, devices)
		}
		all[host.name] = levels
	}
	return all
}

// device reads one device and fills its gaps from the defaults. Validate knows it as key.
func (d *decoder) device(key string, v value, defaults []value) Device {
	var dev Device
	read := d.deviceFields(&dev)
	d.origins[key] = origin{v.key, v.line}
	var own []value
	switch v.node.Kind {
	case yaml.MappingNode:
		own = d.section(v, read)
	case yaml.ScalarNode:
		v.name = "address"
		read[v.name](v)
		own = []value{v}
	default:
		d.fail(v, "is a list inside a level", "a level is one device or a flat list of devices")
	}

	set := map[string]bool{}
	use := func(e value) {
		set[e.name] = true
		d.origins[key+"."+e.name] = origin{e.key, e.line}
	}
	for _, e := range own {
		use(e)
	}
	// A device's own choice of one of these rules out a default for the other.
	overridden := map[string]bool{
		"password": set["password_file"], "password_file": set["password"],
		"token": set["token_file"], "token_file": set["token"],
		"insecure": set["ca_file"], "ca_file": dev.Insecure,
	}
	inherit := func(wanted func(name string) bool) {
		for _, e := range defaults {
			switch {
			case overridden[e.name] || !wanted(e.name):
			case !set[e.name]:
				read[e.name](e)
				use(e)
			case e.name == "options":
				read[e.name](e)
			}
		}
	}
	inherit(func(name string) bool { return name == "agent" })
	agent, known := agentNamed(dev.Agent)
	inherit(agent.takes)
	if agent.isBMC && !set["password"] && !set["password_file"] && !set["cert_file"] {
		d.note(v.key, v.line, "has no password", `set password_file or password, here or in fence_defaults; "" is an empty one`)
	}
	for _, e := range own {
		if known && !agent.takes(e.name) {
			d.fail(e, fmt.Sprintf("does not apply to agent %s", dev.Agent), "remove it, or change the agent")
		}
	}
	return dev
}
