package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
	"lifeboat/internal/router/telemetry"
)

// Router configures the router role.
type Router struct {
	Telemetry      telemetry.Config
	KeepalivedFIFO string
	CheckEvery     time.Duration
	AWS            aws.Config
	Neutron        Neutron
	Groups         []router.Group
	// NeedsCloudToStart makes any failure of the first check end the start, and not only a missing resource.
	NeedsCloudToStart bool
}

// Neutron names a login, as Compute does.
type Neutron struct{ Cloud, Region string }

// DefaultRouter returns the configuration of an empty router section.
func DefaultRouter() *Router {
	return &Router{Telemetry: telemetry.Config{Listen: ":50051"}, CheckEvery: 10 * time.Second}
}

// HearsXR is false beside keepalived alone, where no port is opened.
func (r *Router) HearsXR() bool {
	return r.KeepalivedFIFO == "" || slices.ContainsFunc(r.Groups, func(g router.Group) bool { return g.Session.Instance == "" })
}

func (d *decoder) router(v value) *Router {
	r := DefaultRouter()
	tls := &r.Telemetry.TLS
	d.section(v, fields{
		"listen":          d.text(&r.Telemetry.Listen),
		"tls":             d.nested(fields{"cert_file": d.path(&tls.CertFile), "key_file": d.path(&tls.KeyFile), "client_ca_file": d.path(&tls.ClientCAFile)}),
		"allowed_peers":   d.allowedPeers(&r.Telemetry.AllowedPeers),
		"keepalived_fifo": d.path(&r.KeepalivedFIFO),
		"check_every":     d.duration(&r.CheckEvery),
		"aws": d.nested(fields{
			"endpoint": d.text(&r.AWS.Endpoint), "region": d.awsID(&r.AWS.Region, "", "eu-west-1"), "instance_id": d.awsID(&r.AWS.InstanceID, "i-", "i-0a1b2c3d"),
		}),
		"neutron": d.nested(fields{"cloud": d.text(&r.Neutron.Cloud), "region": d.text(&r.Neutron.Region)}),
		"groups": func(v value) {
			for i, item := range d.items(v) {
				item.key = fmt.Sprintf("%s[%d]", v.key, i)
				r.Groups = append(r.Groups, d.vrrpGroup(item))
			}
		},
	})
	return r
}

func (d *decoder) allowedPeers(to *[]netip.Prefix) field {
	return func(v value) {
		items := d.items(v)
		if len(items) == 0 {
			d.fail(v, "is empty, which could mean nobody or anybody", "list the router's addresses, or remove the key")
		}
		for _, item := range items {
			var p netip.Prefix
			d.network(&p)(item)
			*to = append(*to, p)
		}
	}
}

// network takes a bare address for a network of one.
func (d *decoder) network(to *netip.Prefix) field {
	return parsed(d, to, "an address, or a network with no host bits such as 192.0.2.0/24", func(s string) (netip.Prefix, bool) {
		if a, ok := unicast(s); ok {
			return netip.PrefixFrom(a, a.BitLen()), true
		}
		p, err := netip.ParsePrefix(s)
		return p, err == nil && p == p.Masked()
	})
}

func unicast(s string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(s)
	return a.Unmap(), err == nil && a.Zone() == "" && !a.IsUnspecified() && !a.IsMulticast()
}

func (d *decoder) vrrpGroup(v value) (g router.Group) {
	d.origins[v.key] = origin{v.key, v.line}
	id := &g.Session
	d.section(v, fields{
		"interface": d.text(&id.Interface),
		"vrid":      d.integer(&id.VRID),
		"family":    choice(d, &id.IPv6, map[string]bool{"ipv4": false, "ipv6": true}),
		"instance":  d.text(&id.Instance),
		"actions": func(v value) {
			for i, item := range d.items(v) {
				item.key = fmt.Sprintf("%s[%d]", v.key, i)
				if a := d.routerAction(item); a != nil {
					g.Actions = append(g.Actions, a)
				} else {
					d.failed[v.key] = true
				}
			}
		},
	})
	return g
}

const maxRouterActions = 1024

func (ps *Problems) router(c Config) {
	r := c.Router
	if r.HearsXR() {
		ps.listenAddress("router.listen", r.Telemetry.Listen, `":50051"`)
	}
	switch tls := r.Telemetry.TLS; {
	case tls == telemetry.TLS{}:
	case tls.CertFile == "" || tls.KeyFile == "":
		ps.add("router.tls", "needs a certificate and its key", "set both cert_file and key_file")
	default:
		if _, err := tls.Load(); err != nil {
			ps.add("router.tls", err.Error(), "name PEM files that this user can read")
		}
	}
	within(ps, "router.check_every", r.CheckEvery, time.Second, day)
	if _, err := aws.ParseEndpoint(r.AWS.Endpoint); r.AWS.Endpoint != "" && err != nil {
		ps.add("router.aws.endpoint", err.Error(), "correct it, or remove it to use the region's")
	}
	if len(r.Groups) == 0 {
		ps.add("router.groups", "is empty, so nothing would ever move", "add a VRRP session and its actions")
	}
	sessions, moves, count := map[router.SessionID]bool{}, map[string]router.Action{}, 0
	for i, g := range r.Groups {
		key := fmt.Sprintf("router.groups[%d]", i)
		ps.vrrpSession(key, g.Session, r)
		if sessions[g.Session] {
			ps.add(key, "repeats a session", "list all its actions in one group")
		}
		sessions[g.Session] = true
		if count += len(g.Actions); len(g.Actions) == 0 {
			ps.add(key+".actions", "is empty", "list what moves when this session becomes master")
		}
		for j, a := range g.Actions {
			resource := a.Traits().Resource
			if other, ok := moves[resource]; ok && (other != a || slices.Index(g.Actions, a) < j) {
				ps.add(key+".actions", fmt.Sprintf("moves %s, and another action moves %s", a, other), "keep one of the two")
			}
			moves[resource] = a
		}
	}
	if count > maxRouterActions {
		ps.add("router.groups", fmt.Sprintf("has more than %d actions", maxRouterActions), "route a prefix in place of many addresses")
	}
}

func (ps *Problems) vrrpSession(key string, id router.SessionID, r *Router) {
	const either = "set interface and vrid for IOS XR, or instance alone for keepalived"
	switch {
	case id.Instance != "" && id != router.SessionID{Instance: id.Instance}:
		ps.add(key, "names both kinds of session", either)
	case id.Instance != "" && r.KeepalivedFIFO == "":
		ps.add(key+".instance", "nothing would report it", "set router.keepalived_fifo to the path of keepalived's vrrp_notify_fifo")
	case id.Instance != "":
	case id.Interface == "":
		ps.add(key, "names no session", either)
	case strings.ContainsAny(id.Interface, " \t") || id.Interface != router.Printable(id.Interface):
		ps.add(key+".interface", "has a space, so no router would report it", "write its long name in one word, such as HundredGigE0/0/0/1")
	default:
		within(ps, key+".vrid", id.VRID, 1, 255)
	}
}
