package config

import (
	"cmp"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/kube"
	"lifeboat/internal/store"
	"lifeboat/internal/store/etcd"
	"lifeboat/internal/store/file"
	"lifeboat/internal/store/kubernetes"
)

const (
	fileScheme = "file://"
	etcdPort   = 2379
)

// StoreLogin says how a shared store is reached. Each store takes only some of the fields.
type StoreLogin struct {
	CAFile string

	CertFile, KeyFile      string
	Username, PasswordFile string

	// Server is the Kubernetes API. Without it, that of this pod's cluster is used.
	Server, TokenFile string
}

// Replicas says how the replicas of the compute role work together on a shared store.
type Replicas struct {
	// Listen is where the leader takes commands from the others.
	Listen string
	// Advertise is the HOST or HOST:PORT at which they reach it. Empty means to work it out.
	Advertise string
	Lease     time.Duration
}

func defaultReplicas() Replicas { return Replicas{Listen: ":9751", Lease: 5 * time.Second} }

// NeedsStore reports that a role keeps records or a lease.
func (c Config) NeedsStore() bool { return c.Compute != nil || c.Provision != nil }

// SharedStore reports that other processes may use the store too.
func (c Config) SharedStore() bool { return !strings.HasPrefix(c.Store, fileScheme) }

// StoreDir returns the directory of a file:// store.
func (c Config) StoreDir() string { return strings.TrimPrefix(c.Store, fileScheme) }

// OpenStore locks a file store. It does not wait for a shared one to answer.
func (c Config) OpenStore() (store.Backend, error) {
	open, problems := c.storeOpener()
	if len(problems) > 0 {
		return nil, problems
	}
	return open()
}

func (d *decoder) store(to *string) field {
	return d.scalar("a URL such as file:///var/lib/lifeboat", func(s string) bool {
		*to = strings.TrimSpace(s)
		if scheme, rest, ok := strings.Cut(*to, "://"); ok {
			// Validate refuses file://var/lib, which may be relative or lack a slash.
			if first, _, _ := strings.Cut(rest, "/"); fold(scheme) == "file" && (first == "." || first == "..") {
				rest = d.absolute(rest)
			}
			*to = fold(scheme) + "://" + rest
		}
		return true
	})
}

func (d *decoder) storeLogin(l *StoreLogin) field {
	return d.nested(fields{
		"ca_file": d.path(&l.CAFile), "cert_file": d.path(&l.CertFile), "key_file": d.path(&l.KeyFile),
		"username": d.text(&l.Username), "password_file": d.path(&l.PasswordFile),
		"server": d.text(&l.Server), "token_file": d.path(&l.TokenFile),
	})
}

func (d *decoder) replicas(r *Replicas) field {
	return d.nested(fields{"listen": d.text(&r.Listen), "advertise": d.text(&r.Advertise), "lease": d.duration(&r.Lease)})
}

func storeLoginKeys(l StoreLogin) pairs {
	return differ(pairs{
		{"ca_file", optional(l.CAFile)}, {"cert_file", optional(l.CertFile)}, {"key_file", optional(l.KeyFile)},
		{"username", optional(l.Username)}, {"password_file", optional(l.PasswordFile)},
		{"server", optional(l.Server)}, {"token_file", optional(l.TokenFile)},
	}, nil)
}

func storeSections(c Config) pairs {
	if !c.SharedStore() || c.Store == "" {
		return nil
	}
	keys := func(r Replicas) pairs {
		return pairs{{"listen", text(r.Listen)}, {"advertise", text(r.Advertise)}, {"lease", span(r.Lease)}}
	}
	return append(storeLoginKeys(c.StoreLogin).under("store_login"), differ(keys(c.Replicas), keys(defaultReplicas())).under("replicas")...)
}

func (ps *Problems) store(c Config) {
	_, found := c.storeOpener()
	*ps = append(*ps, found...)
	if c.Compute == nil || !c.SharedStore() {
		return
	}
	ps.listenAddress("replicas.listen", c.Replicas.Listen, defaultReplicas().Listen+" for every address")
	within(ps, "replicas.lease", c.Replicas.Lease, time.Second, time.Minute)
	if c.Replicas.Advertise != "" {
		if _, err := fence.ParseAddress(c.Replicas.Advertise, 1); err != nil {
			ps.add("replicas.advertise", "is not one machine's address", "write this replica's HOST or HOST:PORT, with an IPv6 address in brackets")
		}
	}
}

type opener func() (store.Backend, error)

// storeOpener reads the login's files, and sends nothing.
func (c Config) storeOpener() (opener, Problems) {
	const remedy = "write file:///absolute/directory, or file://./directory for one beside the config file"
	const shared = "; replicas need etcd://HOST:PORT/PREFIX or kubernetes://NAMESPACE/NAME"
	var b builder
	var open opener
	var takes []string
	switch scheme, rest, isURL := strings.Cut(c.Store, "://"); {
	case c.Store == "":
		b.add("store", "is empty, or "+noHome, remedy)
	case !isURL:
		b.add("store", "is not a URL", remedy)
	case scheme == "file" && !filepath.IsAbs(rest):
		b.add("store", "could mean an absolute or a relative directory", remedy)
	case scheme == "file":
		open = func() (store.Backend, error) { return file.Open(rest) }
	case scheme != "etcd" && scheme != "kubernetes":
		b.add("store", "is not a kind of store that Lifeboat has", remedy+shared)
	case strings.ContainsAny(rest, "@?#"):
		b.add("store", "holds a login or a query", "leave it out, since the URL is logged, and use store_login")
	case scheme == "etcd":
		open, takes = b.etcdStore(rest, c.StoreLogin), []string{"ca_file", "cert_file", "key_file", "username", "password_file"}
	default:
		open, takes = b.kubernetesStore(rest, c.StoreLogin), []string{"ca_file", "server", "token_file"}
	}
	for _, set := range storeLoginKeys(c.StoreLogin) {
		if open != nil && !slices.Contains(takes, set.key) {
			b.add("store_login."+set.key, "means nothing to this kind of store", "remove the key, or correct store")
		}
	}
	return open, b.Problems
}

func (b *builder) etcdStore(location string, l StoreLogin) opener {
	const remedy = "write etcd://HOST:PORT/PREFIX, with commas between several HOST:PORT, and an IPv6 address in brackets"
	hosts, prefix, _ := strings.Cut(location, "/")
	cfg := etcd.Config{Prefix: "/" + strings.Trim(prefix, "/"), Username: l.Username}
	remote := false
	for host := range strings.SplitSeq(hosts, ",") {
		address, err := fence.ParseAddress(strings.TrimSpace(host), etcdPort)
		if err != nil {
			b.add("store", "has an endpoint that is not one machine's address", remedy)
			return nil
		}
		ip, _ := netip.ParseAddr(address.Host)
		remote = remote || !ip.IsLoopback() && address.Host != "localhost"
		cfg.Endpoints = append(cfg.Endpoints, address.String())
	}
	if cfg.Prefix == "/" || strings.ContainsAny(prefix, ",: \t") {
		b.add("store", "has no prefix, or one with a space, comma or colon", remedy)
	}
	if files := (tlsFiles{ca: l.CAFile, cert: l.CertFile, key: l.KeyFile}); files != (tlsFiles{}) {
		cfg.TLS = b.tls("store_login", files)
	}
	switch cfg.Password = b.password("store_login", Device{PasswordFile: l.PasswordFile}); {
	case (l.Username == "") != (l.PasswordFile == ""):
		b.add("store_login", "has only one of username and password_file", "set both, or neither")
	case l.Username != "" && cfg.TLS == nil && remote:
		b.add("store_login.password_file", "would cross the network in the clear", "set ca_file, which turns TLS on")
	}
	return func() (store.Backend, error) { return etcd.New(cfg), nil }
}

func (b *builder) kubernetesStore(location string, l StoreLogin) opener {
	namespace, name, _ := strings.Cut(strings.TrimSuffix(location, "/"), "/")
	if !kube.IsLabel(namespace) || !kube.IsLabel(name) {
		b.add("store", "does not name a namespace and a store in it",
			"write kubernetes://NAMESPACE/NAME, each with up to 63 lower-case letters, digits and dashes")
	}
	cfg := kube.Config{Server: l.Server}
	if l.Server == "" {
		var inPod bool
		if cfg, inPod = kube.InCluster(os.Getenv); !inPod {
			b.add("store", "names no cluster, and this is not a pod", "set server, token_file and ca_file under store_login")
			return nil
		}
	}
	cfg.TokenFile, cfg.CAFile = cmp.Or(l.TokenFile, cfg.TokenFile), cmp.Or(l.CAFile, cfg.CAFile)
	api, err := kube.New(cfg)
	b.Problems = append(b.Problems, ProblemsOf("store_login", err)...)
	return func() (store.Backend, error) { return kubernetes.New(api, namespace, name), nil }
}
