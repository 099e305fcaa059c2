// Package instanceha lets Lifeboat stand in for InstanceHA. It only translates:
// InstanceHA's files and variables into a config.Config, and Lifeboat's events
// and status into InstanceHA's health paths, metrics and Kubernetes events.
package instanceha

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/beacon"
	"lifeboat/internal/compute"
	"lifeboat/internal/compute/detect"
	"lifeboat/internal/compute/move"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/config"
	"lifeboat/internal/dropin/instanceha/dialect"
	"lifeboat/internal/openstack"
	"lifeboat/internal/reason"
	"lifeboat/internal/userfile"
)

// The variables that name files.
const (
	configPath  = "INSTANCEHA_CONFIG_PATH"
	cloudsPath  = "CLOUDS_CONFIG_PATH"
	securePath  = "SECURE_CONFIG_PATH"
	fencingPath = "FENCING_CONFIG_PATH"
)

// Source says where InstanceHA's settings are.
type Source struct {
	Config, Clouds, Secure, Fencing string
	// Credential is the folder that holds an application credential.
	Credential string
	Cloud      string
	Getenv     func(string) string
}

// SourceFrom returns the places that the variables name, or else those of the operator's pod.
func SourceFrom(getenv func(string) string) Source {
	s := Source{Credential: "/secrets/ac-credentials", Getenv: getenv}
	s.Config = s.variable(configPath, "/var/lib/instanceha/config.yaml")
	s.Clouds = s.variable(cloudsPath, "/home/cloud-admin/.config/openstack/clouds.yaml")
	s.Secure = s.variable(securePath, "/home/cloud-admin/.config/openstack/secure.yaml")
	s.Fencing = s.variable(fencingPath, "/secrets/fencing.yaml")
	s.Cloud = s.variable("OS_CLOUD", "overcloud")
	return s
}

func (s Source) variable(name, byDefault string) string {
	return cmp.Or(strings.TrimSpace(s.Getenv(name)), byDefault)
}

// translation is InstanceHA's settings in Lifeboat's terms.
type translation struct {
	// Config has the native defaults for its store, socket and metrics.
	Config config.Config
	// Warnings tell of what was written but could not be used as it stood.
	Warnings []reason.Reason

	keys      keys
	noConfig  bool
	apiServer string
	// listed holds the hosts of fencing.yaml, with those whose entries cannot work.
	listed []string
	// http is where InstanceHA's health paths and metrics are served.
	http string
}

func (s *translation) warn(r reason.Reason) { s.Warnings = append(s.Warnings, r) }

// translate reads config.yaml, fencing.yaml and the variables. It sends nothing.
// BareMetalHosts are at apiServer or, if that is empty, in this pod's cluster.
func translate(src Source, apiServer string) (*translation, error) {
	s := &translation{Config: config.Default(), apiServer: apiServer}
	if err := s.readKeys(src.Config, src.Getenv); err != nil {
		return nil, err
	}
	if err := s.readFencing(src.Fencing); err != nil {
		return nil, err
	}
	s.keys.disabled = s.keys.disabled || src.Getenv("INSTANCEHA_DISABLED") == "True"
	s.Config.Log.Level = s.keys.logLevel
	s.Config.Compute = config.DefaultCompute()
	s.Config.Compute.Cloud, s.Config.Compute.Policy = src.Cloud, s.keys.policy()
	if err := s.listeners(src); err != nil {
		return nil, err
	}
	s.checkNames()
	var unusable []reason.Reason
	s.Config, unusable = s.Config.Usable()
	s.Warnings = append(s.Warnings, unusable...)
	return s, nil
}

// validate reports what the native rules refuse, under the name that InstanceHA has for it.
func validate(c config.Config) error {
	problems := c.Validate()
	for i, p := range problems {
		problems[i].Key = cmp.Or(map[string]string{
			"socket":                   StateVariable,
			"compute.shared_storage":   "SHARED_STORAGE",
			"compute.tag":              "EVACUABLE_TAG",
			"compute.heartbeat.listen": "HEARTBEAT_PORT",
		}[p.Key], p.Key)
	}
	return problems.Err()
}

func (k *keys) policy() compute.Policy {
	p := compute.DefaultPolicy()
	p.Dialect = dialect.InstanceHA()

	d := &p.Detect
	// The controller would not believe one network any sooner.
	d.SilentFor = max(k.delta, detect.OneNetworkFloor)
	d.UnsureFor = d.SilentFor
	if !k.spareReachable {
		d.FenceReachableAfter = d.SilentFor
	}
	d.MaxDown = detect.Limit{N: k.threshold, Percent: true}

	r := &p.Recover
	r.MaxFences, r.FenceWindow, r.Delay = k.hostsPerCycle, k.poll, k.delay
	r.Rejoin, r.ForceEnable, r.RejoinOnly = !k.leaveDisabled, k.forceEnable, k.disabled
	if k.reserved {
		r.Spares, r.SpareTarget = recovery.SparesByZone, k.forceReserved
		if k.taggedAggregates {
			r.Spares = recovery.SparesByAggregate
		}
	}

	m := &p.Move
	// InstanceHA lets Nova choose the destination, and never migrates a healthy server.
	m.Domains.From = move.NoDomains
	m.Tag, m.SharedStorage, m.MoveStopped = k.tag, k.sharedStorage, true
	m.Select = move.Selection{Aggregates: k.taggedAggregates, Flavors: k.taggedFlavors, Images: k.taggedImages,
		AllUntilTagged: k.taggedFlavors || k.taggedImages, SkipNames: k.skipNames}
	m.Parallel, m.PerHost = k.threads, max(1, k.threads/k.workers)
	m.Ordered, m.Attempts, m.Stagger, m.Timeout = k.orchestrated, k.retries, k.stagger, k.evacuationTimeout
	return p
}

// checkNames deals with the two lists.
func (s *translation) checkNames() {
	m := &s.Config.Compute.Policy.Move
	for i, pattern := range m.Select.SkipNames {
		if move.CheckGlob(pattern) != nil {
			// Python takes a bracket that opens no class as itself.
			m.Select.SkipNames[i] = strings.ReplaceAll(pattern, "[", "[[]")
		}
	}
	if len(m.SharedStorage) == 0 {
		s.Warnings = slices.Insert(s.Warnings, 0, reason.New("no-shared-storage",
			"SHARED_STORAGE is not set, so a server with a root or ephemeral disk that is not a volume is NOT evacuated, unless it, its flavor or its image "+
				"is tagged %s; it is restarted when its host returns. InstanceHA evacuated such servers, and a local disk's data was lost", m.Tag).
			Fix(`if hosts share instance disks (Ceph, NFS), set SHARED_STORAGE to their aggregates or to "all"`))
	}
}

func (s *translation) listeners(src Source) error {
	ip, port, err := parseBind(src.variable("LIFEBOAT_BIND", ""))
	if err != nil {
		return err
	}
	s.http = net.JoinHostPort(ip, cmp.Or(port, "8080"))
	udp := func(variable, byDefault string) string {
		port, ok := parsePort(src.variable(variable, byDefault))
		if !ok {
			port = byDefault
			s.warn(reason.New("config-value", "%s is not a port, so %s is used", variable, port).Fix("correct it"))
		}
		return net.JoinHostPort(ip, port)
	}
	c, k := s.Config.Compute, &s.keys
	if k.kdump {
		c.Kdump, c.Policy.Recover.KdumpWait = &config.Kdump{Listen: udp("UDP_PORT", "7410")}, k.kdumpTimeout
	}
	if !k.heartbeat {
		return nil
	}
	h := &config.Heartbeat{Listen: udp("HEARTBEAT_PORT", "7411"),
		KeyFile: absolute(src.variable("HEARTBEAT_HMAC_KEY_PATH", "")), PreviousKeyFile: absolute(src.variable("HEARTBEAT_HMAC_KEY_PREVIOUS_PATH", ""))}
	// InstanceHA starts without its keys, and so must its stand-in.
	switch current, previous := h.Keys().Check(); {
	case current != nil:
		s.warn(reason.New("heartbeat-key", "heartbeats are not used, though CHECK_HEARTBEAT is set: %v", current).
			Fix("name a file in HEARTBEAT_HMAC_KEY_PATH, %s, and restart", beacon.KeyRemedy))
		return nil
	case previous != nil:
		s.warn(reason.New("heartbeat-key", "the previous heartbeat key is not used: %v", previous).Fix(beacon.KeyRemedy))
		h.PreviousKeyFile = ""
	}
	c.Heartbeat = h
	c.Policy.Detect.Heartbeats = detect.Heartbeats{Timeout: k.heartbeatTimeout, CliffPercent: k.cliffThreshold, CliffFor: k.poll * time.Duration(k.cliffCycles)}
	return nil
}

func parseBind(text string) (ip, port string, err error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return addr.String(), "", nil
	}
	if _, err := netip.ParseAddrPort(text); err == nil {
		return net.SplitHostPort(text)
	}
	if text != "" {
		err = config.Problems{{Key: "LIFEBOAT_BIND", Cause: "is not an address to listen on", Remedy: "write IP, or IP:PORT to move the HTTP port too, such as 127.0.0.2 or [::1]:8081"}}
	}
	return "", "", err
}

// nativeAdvice matches the remedies that only `lifeboat run` would heed.
var nativeAdvice = regexp.MustCompile(`, or OS_\w+$|compute\.cloud or `)

// login reads clouds.yaml and secure.yaml, which no OS_* variable overrides, as in InstanceHA.
func (s *translation) login(src Source) (openstack.Login, error) {
	overrides := map[string]string{"OS_CACERT": s.keys.caBundle}
	if src.Getenv("AC_ENABLED") == "True" {
		id, idErr := readSecret(filepath.Join(src.Credential, "AC_ID"))
		secret, secretErr := readSecret(filepath.Join(src.Credential, "AC_SECRET"))
		if err := cmp.Or(idErr, secretErr); err != nil {
			s.warn(reason.New("no-credential", "AC_ENABLED is set, but AC_ID or AC_SECRET in %s cannot be read (%v), so the password is used", src.Credential, err).
				Fix("mount the credential's secret there"))
		} else {
			overrides["OS_AUTH_TYPE"] = "v3applicationcredential"
			overrides["OS_APPLICATION_CREDENTIAL_ID"], overrides["OS_APPLICATION_CREDENTIAL_SECRET"] = id, secret
		}
	}
	files := openstack.Files{Clouds: src.Clouds}
	if !absent(src.Secure) {
		files.Secure = src.Secure
	}
	login, err := files.Login(src.Cloud, func(name string) string { return overrides[name] })
	problems := config.ProblemsOf("", err)
	for i, p := range problems {
		problems[i].Cause = nativeAdvice.ReplaceAllString(p.Cause, "")
	}
	s.Config.Compute.Region = login.Region()
	return login, problems.Err()
}

func readSecret(path string) (string, error) {
	data, err := userfile.ReadRegular(path, maxFile)
	text := strings.TrimSpace(string(data))
	if err == nil && text == "" {
		err = errors.New("the file is empty")
	}
	return text, err
}

// absolute keeps a path's meaning in a file that is saved elsewhere.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}
