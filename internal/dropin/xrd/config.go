// Package xrd stands in for Cisco's xrd-ha-app: its config file, variables and log, mapped to the router role.
package xrd

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"lifeboat/internal/config"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/userfile"
)

// DefaultFile is where the Helm chart mounts the configuration.
const DefaultFile = "/etc/ha_app/config.yaml"

const (
	maxFile   = 1 << 20 // the most that a ConfigMap holds
	maxValues = 100_000
	typeVIP   = "aws_activate_vip"
	typeRoute = "aws_update_route_table"
)

// reader gathers every problem of one file.
type reader struct {
	file     string
	problems config.Problems
}

// value is a node and its place.
type value struct {
	*yaml.Node
	key string
}

func (r *reader) fail(v value, cause, remedy string) {
	r.problems = append(r.problems, config.Problem{File: r.file, Line: v.Line, Key: v.key, Cause: cause, Remedy: remedy})
}

// Load reads xrd-ha-app's config.yaml by its rules. The error is config.Problems.
func Load(path string) (*config.Router, error) {
	data, err := userfile.ReadRegular(path, maxFile)
	if err != nil {
		return nil, config.Problems{{File: path, Cause: err.Error(), Remedy: "mount the config file there, or name it with --config"}}
	}
	r := &reader{file: path}
	root, faults := userfile.Parse(data, maxValues)
	for _, f := range faults {
		r.problems = append(r.problems, config.Problem{File: path, Line: f.Line, Cause: f.Cause, Remedy: f.Remedy})
	}
	c := config.DefaultRouter()
	if root != nil {
		r.mapping(value{Node: root}, keys{
			"global": func(v value) { r.global(v, c) },
			"groups": func(v value) { c.Groups = r.groups(v) },
		}, "groups")
	}
	slices.SortStableFunc(r.problems, func(a, b config.Problem) int { return a.Line - b.Line })
	return c, r.problems.Err()
}

type keys map[string]func(value)

// pythonKeys is how PyYAML reads a mapping.
var pythonKeys = userfile.Keys{CaseMatters: true, LastWins: true}

func (r *reader) mapping(v value, known keys, needed ...string) {
	if v.Kind != yaml.MappingNode && (v.key != "" || !userfile.IsNull(v.Node)) {
		r.fail(v, "must hold keys and values", "write key: value, indented under it")
		return
	}
	child := func(name string) string { return strings.TrimPrefix(v.key+"."+name, ".") }
	entries, refused := pythonKeys.Entries(v.Node)
	for _, e := range slices.Concat(entries, refused) {
		if read := known[e.Name]; read != nil {
			read(value{e.Node, child(e.Name)})
			continue
		}
		at := value{&yaml.Node{Line: e.Line}, v.key}
		if userfile.IsName(e.Name) {
			at.key = child(e.Name)
		}
		r.fail(at, "unknown key", "check its spelling and indentation; the keys here are "+strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	for _, name := range needed {
		if !slices.ContainsFunc(entries, func(e userfile.Entry) bool { return e.Name == name }) {
			r.fail(value{v.Node, child(name)}, "is missing", "set it")
		}
	}
}

func (r *reader) global(v value, c *config.Router) {
	endpoint := func(v value) {
		if userfile.IsNull(v.Node) {
			return
		}
		c.AWS.Endpoint = strings.TrimSpace(v.Value)
		if _, err := aws.ParseEndpoint(c.AWS.Endpoint); err != nil {
			r.fail(v, err.Error(), "correct it, or remove it to use the region's")
		}
	}
	r.mapping(v, keys{
		"port": func(v value) { c.Telemetry.Listen = fmt.Sprint(":", r.integer(v, 1024, math.MaxUint16)) },
		"consistency_check_interval_seconds": func(v value) {
			c.CheckEvery = time.Duration(r.integer(v, 1, math.MaxInt32)) * time.Second
		},
		"aws": func(v value) {
			if !userfile.IsNull(v.Node) {
				r.mapping(v, keys{"ec2_private_endpoint_url": endpoint})
			}
		},
	})
}

func (r *reader) groups(v value) (groups []router.Group) {
	if v.Kind != yaml.SequenceNode {
		r.fail(v, "must be a list", "start each group with a dash, or write [] for none")
		return nil
	}
	lines := map[router.SessionID]int{}
	for i, item := range userfile.Items(v.Node) {
		var g router.Group
		at, before := value{item.Node, fmt.Sprintf("groups[%d]", i)}, len(r.problems)
		r.mapping(at, keys{
			"xr_interface": func(v value) { g.Session.Interface = r.text(v) },
			"vrid":         func(v value) { g.Session.VRID = r.integer(v, 1, 255) },
			"action":       func(v value) { g.Actions = []router.Action{r.action(v)} },
		}, "xr_interface", "vrid", "action")
		if line, repeated := lines[g.Session]; repeated && len(r.problems) == before {
			r.fail(at, fmt.Sprintf("repeats the session of line %d", line), "keep one; a lifeboat.yaml can give a session several actions")
		}
		lines[g.Session], groups = item.Line, append(groups, g)
	}
	return groups
}

func (r *reader) action(v value) router.Action {
	kind := ""
	entries, _ := pythonKeys.Entries(v.Node)
	if i := slices.IndexFunc(entries, func(e userfile.Entry) bool { return e.Name == "type" }); i >= 0 {
		kind = entries[i].Node.Value
	}
	switch kind {
	case typeVIP:
		var a aws.VIP
		r.mapping(v, keys{
			"type":         func(value) {},
			"device_index": func(v value) { a.DeviceIndex = r.integer(v, 0, math.MaxInt32) },
			"vip": func(v value) {
				if a.Address = ipv4(v); !a.Address.IsValid() {
					r.fail(v, "is not an IPv4 address", "write one with no mask or leading zeros; IPv6 needs a lifeboat.yaml")
				}
			},
		}, "device_index", "vip")
		return a
	case typeRoute:
		var a aws.Route
		r.mapping(v, keys{
			"type":                     func(value) {},
			"route_table_id":           func(v value) { a.Table = r.text(v) },
			"target_network_interface": func(v value) { a.Target.ID = r.text(v) },
			"destination":              func(v value) { a.Destination = r.network(v) },
		}, "route_table_id", "destination", "target_network_interface")
		return a
	}
	r.fail(value{v.Node, v.key + ".type"}, "is missing or unknown", "write "+typeVIP+" or "+typeRoute)
	return nil
}

func (r *reader) text(v value) string {
	text := strings.TrimSpace(v.Value)
	if v.Kind != yaml.ScalarNode || userfile.IsNull(v.Node) || text == "" || text != router.Printable(text) {
		r.fail(v, "is not a name", "write it on one line")
	}
	return text
}

// integerForm is YAML 1.1's, in which 010 is 8, and 08 and 0o10 are text.
var integerForm = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)$`)

func wholeNumber(v value) (int64, bool) {
	if v.Style != 0 && v.Tag != "!!int" || !integerForm.MatchString(v.Value) {
		return 0, false
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(v.Value, "_", ""), 0, 64)
	return n, err == nil
}

func (r *reader) integer(v value, least, most int64) int {
	n, ok := wholeNumber(v)
	if !ok || n < least || n > most {
		r.fail(v, "is not a valid number", fmt.Sprintf("write a whole number from %d to %d, without quotes or leading zeros", least, most))
	}
	return int(n)
}

// ipv4 also takes an integer, as Python does. The result is not valid for anything else.
func ipv4(v value) netip.Addr {
	if n, ok := wholeNumber(v); ok && n >= 0 && n <= math.MaxUint32 {
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(n))))
	}
	return dotted(v.Value)
}

func dotted(text string) netip.Addr {
	if a, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && a.Is4() {
		return a
	}
	return netip.Addr{}
}

// network takes a bare address, or one with a length, a netmask or a hostmask.
func (r *reader) network(v value) string {
	p := netip.PrefixFrom(ipv4(v), 32)
	if address, mask, masked := strings.Cut(strings.TrimSpace(v.Value), "/"); masked {
		p = netip.PrefixFrom(dotted(address), maskLength(mask))
	}
	if !p.IsValid() || p != p.Masked() {
		r.fail(v, "is not an IPv4 network", "write one with no host bits, such as 192.0.2.0/24; IPv6 and prefix lists need a lifeboat.yaml")
	}
	return p.String()
}

func maskLength(mask string) int {
	if n, err := strconv.ParseUint(mask, 10, 8); err == nil {
		return int(n)
	}
	if a := dotted(mask); a.IsValid() {
		netmask := binary.BigEndian.Uint32(a.AsSlice())
		for _, m := range []uint32{netmask, ^netmask} {
			if ones := bits.OnesCount32(m); ones+bits.TrailingZeros32(m) == 32 {
				return ones
			}
		}
	}
	return -1
}
