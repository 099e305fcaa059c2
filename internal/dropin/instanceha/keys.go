package instanceha

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/compute/move"
	"lifeboat/internal/reason"
	"lifeboat/internal/userfile"
)

// keys is config.yaml.
type keys struct {
	poll, delta, delay, kdumpTimeout, fencingTimeout, hashInterval time.Duration
	heartbeatTimeout, checkInterval, stagger, evacuationTimeout    time.Duration

	threshold, workers, cliffThreshold, cliffCycles, hostsPerCycle, threads, retries int

	disabled, taggedImages, taggedFlavors, taggedAggregates, smart, reserved, forceReserved bool
	leaveDisabled, forceEnable, kdump, heartbeat, verify, orchestrated, spareReachable      bool

	logLevel                     slog.Level
	tag, caBundle, cert, certKey string
	skipNames, sharedStorage     []string
}

// key is one setting: its default, and how a value is read into its place.
type key struct {
	name, byDefault string
	// set returns what it made of a value that it could not take as written, or "".
	set func(text string) (objection string)
	// list takes the place of set for a key with several values.
	list *[]string
	// variable means that an environment variable of the same name stands in for the default.
	variable bool
}

func (k *keys) table() []key {
	return []key{
		seconds("POLL", &k.poll, 45, 15, 600),
		seconds("DELTA", &k.delta, 30, 10, 300),
		number("THRESHOLD", &k.threshold, 50, 0, 100),
		number("WORKERS", &k.workers, 4, 1, 100),
		seconds("DELAY", &k.delay, 0, 0, 300),
		{name: "LOGLEVEL", byDefault: "INFO", set: k.setLogLevel},
		flag("DISABLED", &k.disabled, false),
		{name: "EVACUABLE_TAG", byDefault: "evacuable", set: k.setTag},
		flag("TAGGED_IMAGES", &k.taggedImages, true),
		flag("TAGGED_FLAVORS", &k.taggedFlavors, true),
		flag("TAGGED_AGGREGATES", &k.taggedAggregates, true),
		flag("SMART_EVACUATION", &k.smart, false),
		flag("RESERVED_HOSTS", &k.reserved, false),
		flag("FORCE_RESERVED_HOST_EVACUATION", &k.forceReserved, false),
		flag("LEAVE_DISABLED", &k.leaveDisabled, false),
		flag("FORCE_ENABLE", &k.forceEnable, false),
		flag("CHECK_KDUMP", &k.kdump, false),
		seconds("KDUMP_TIMEOUT", &k.kdumpTimeout, 30, 5, 300),
		seconds("FENCING_TIMEOUT", &k.fencingTimeout, 30, 5, 120),
		orVariable(flag("SSL_VERIFY", &k.verify, true)),
		orVariable(file("SSL_CA_BUNDLE", &k.caBundle)),
		orVariable(file("SSL_CERT_PATH", &k.cert)),
		orVariable(file("SSL_KEY_PATH", &k.certKey)),
		seconds("HASH_INTERVAL", &k.hashInterval, 60, 30, 300),
		flag("CHECK_HEARTBEAT", &k.heartbeat, false),
		seconds("HEARTBEAT_TIMEOUT", &k.heartbeatTimeout, 120, 30, 600),
		number("HEARTBEAT_CLIFF_THRESHOLD", &k.cliffThreshold, 50, 10, 100),
		number("HEARTBEAT_CLIFF_MAX_CYCLES", &k.cliffCycles, 3, 1, 20),
		number("MAX_HOSTS_PER_CYCLE", &k.hostsPerCycle, 10, 1, 200),
		seconds("K8S_API_CHECK_INTERVAL", &k.checkInterval, 15, 5, 120),
		flag("ORCHESTRATED_RESTART", &k.orchestrated, false),
		{name: "SKIP_SERVERS_WITH_NAME", list: &k.skipNames},
		number("EVACUATION_MAX_THREADS", &k.threads, 32, 1, 512),
		number("EVACUATION_RETRIES", &k.retries, 5, 1, 20),
		seconds("EVACUATION_STAGGER", &k.stagger, 0, 0, 60),
		seconds("EVACUATION_TIMEOUT", &k.evacuationTimeout, 300, 60, 3600),

		// These two are Lifeboat's own.
		flag("SPARE_REACHABLE", &k.spareReachable, true),
		{name: "SHARED_STORAGE", list: &k.sharedStorage},
	}
}

// unreadKey is in InstanceHA's own template, and nothing reads it.
const unreadKey = "WATCHDOG_TIMEOUT"

// readKeys takes every file that InstanceHA would start with, and warns of what it passes over.
func (s *translation) readKeys(path string, getenv func(string) string) error {
	table := s.keys.table()
	object := func(where, name, objection string) {
		if objection != "" {
			s.warn(reason.New("config-value", "%s: %s %s", where, name, objection).Fix("correct it"))
		}
	}
	for _, k := range table {
		if k.set != nil {
			k.set(k.byDefault)
		}
		if text := strings.TrimSpace(getenv(k.name)); k.variable && text != "" {
			object("the environment", k.name, k.set(text))
		}
	}
	if s.noConfig = absent(path); s.noConfig {
		s.warn(reason.New("no-config", "there is no %s, so every key has its default", path).Fix("if that is not meant, set %s", configPath))
		return nil
	}
	entries, err := s.readSection(path, "config")
	for _, e := range entries {
		i := slices.IndexFunc(table, func(k key) bool { return strings.EqualFold(k.name, e.name) })
		switch {
		case e.name == unreadKey:
		case !userfile.IsName(e.name):
			// It may be DISABLED, so a default must not take its place.
			return e.problem("this line is not a key with a value", "use plain spaces, with one after the colon")
		case i < 0:
			object(e.place(), e.name, "is not a key, so it is ignored")
		default:
			if e.replaces != nil {
				object(e.place(), e.name, "is also set on line "+strconv.Itoa(e.replaces.Line)+", and the later value is used")
			}
			object(e.place(), e.name, table[i].read(e))
		}
	}
	return err
}

func (k key) read(e entry) (objection string) {
	if k.list == nil {
		if text, ok := e.word(); ok {
			return k.set(text)
		}
		return "has no single value, so its default is used"
	}
	for _, item := range e.items() {
		text, ok := item.word()
		names := []string{text}
		switch {
		case item.node.Tag == "!!null":
			continue
		case !ok:
			objection = "holds something that is not a name, which is ignored"
			continue
		case item.node == e.node: // a list's items may hold commas
			names = strings.Split(text, ",")
		}
		for _, name := range names {
			if name = strings.TrimSpace(name); name != "" {
				*k.list = append(*k.list, name)
			}
		}
	}
	return objection
}

func integer(name string, byDefault, least, most int, store func(int)) key {
	return key{name: name, byDefault: strconv.Itoa(byDefault), set: func(text string) string {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil && !errors.Is(err, strconv.ErrRange) || strings.ContainsAny(strings.ToLower(text), "nx") { // NaN, Inf and hex
			store(byDefault)
			return "is not a number, so " + strconv.Itoa(byDefault) + " is used"
		}
		n := int(math.Max(float64(least), math.Min(f, float64(most))))
		store(n)
		if float64(n) != f {
			return "is not a whole number from " + strconv.Itoa(least) + " to " + strconv.Itoa(most) + ", so " + strconv.Itoa(n) + " is used"
		}
		return ""
	}}
}

func number(name string, to *int, byDefault, least, most int) key {
	return integer(name, byDefault, least, most, func(n int) { *to = n })
}

func seconds(name string, to *time.Duration, byDefault, least, most int) key {
	return integer(name, byDefault, least, most, func(n int) { *to = time.Duration(n) * time.Second })
}

// truth reads a switch. Any text that is not true is false, but only some is known to mean that.
func truth(text string) (value, known bool) {
	text = strings.ToLower(text)
	value = slices.Contains([]string{"true", "1", "yes", "on", "enabled"}, text)
	return value, value || slices.Contains([]string{"false", "0", "no", "off", "disabled"}, text)
}

func flag(name string, to *bool, byDefault bool) key {
	return key{name: name, byDefault: strconv.FormatBool(byDefault), set: func(text string) string {
		var known bool
		if *to, known = truth(text); !known {
			return "is neither true nor false, so false is used"
		}
		return ""
	}}
}

func file(name string, to *string) key {
	return key{name: name, set: func(text string) string {
		if text != "" && absent(text) {
			return "names a file that does not exist, so it is ignored"
		}
		*to = absolute(text)
		return ""
	}}
}

func orVariable(k key) key {
	k.variable = true
	return k
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError, "critical": slog.LevelError,
}

func (k *keys) setLogLevel(text string) string {
	var known bool
	if k.logLevel, known = logLevels[strings.ToLower(text)]; !known {
		return "is not DEBUG, INFO, WARNING, ERROR or CRITICAL, so INFO is used"
	}
	return ""
}

func (k *keys) setTag(text string) string {
	if text == "" {
		return "is empty, so " + move.DefaultPolicy().Tag + " is used"
	}
	k.tag = text
	return ""
}
