package agent

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/dial"
)

// Distributions install agents here, which is often not on a user's PATH.
const agentDir = "/usr/sbin"

var (
	programName = regexp.MustCompile(`^fence_[A-Za-z0-9_.-]+$`)
	optionName  = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)
	secretName  = regexp.MustCompile(`pass|secret|token|key|community|credential|_kg$`)

	// IPMI, HTTPS, HTTP, SSH, Telnet and SNMP: naming one of these names no other device.
	usualPorts = []uint16{0, 623, 443, 80, 22, 23, 161}
)

const notOurs = "would replace the power command; remove it"

// refused maps the options that a configuration may not set to cause and remedy.
var refused = map[string]string{
	"action": notOurs, "option": notOurs, "help": notOurs, "version": notOurs,
	"ip": "is set by address; give it there", "ipaddr": "is set by address; give it there",
	"username": "is set by username; give it there", "login": "is set by username; give it there",
	"password": "is set by password; give it there", "passwd": "is set by password; give it there",
	"port_as_ip":     "makes the plug an address; give that as address",
	"plug_separator": "serves a list of plugs; give each plug as a device of the same level",
	"missing_as_off": "makes a mistyped plug read off; remove it",
}

// Config says which agent to run, and what to tell it.
type Config struct {
	Program            string // fence_NAME, on PATH or in /usr/sbin, or an absolute path
	Address            string // host or host:port; empty for an agent that takes none
	Username, Password string
	Options            map[string]string // the agent's own, such as plug or lanplus
}

// New checks cfg and finds the program, without running it.
func New(cfg Config) (*Device, error) {
	d := &Device{}
	options, err := checkOptions(cfg.Options)
	problems := []error{d.find(strings.TrimSpace(cfg.Program)), err, d.locate(cfg.Address, options),
		oneLine("username", cfg.Username), oneLine("password", cfg.Password)}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	d.aim(options)
	for name, value := range map[string]string{"ip": d.address.Host, "username": cfg.Username, "password": cfg.Password} {
		if value != "" {
			options[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		value := options[name]
		if secret := strings.TrimSpace(value); secret != "" && secretName.MatchString(name) {
			d.secrets = append(d.secrets, secret)
		}
		// An agent strips blanks and then one pair of quotes.
		if value != strings.TrimSpace(value) || strings.HasPrefix(value, `"`) {
			value = `"` + value + `"`
		}
		d.input += name + "=" + value + "\n"
	}
	// One secret may hold another.
	slices.SortFunc(d.secrets, func(a, b string) int { return len(b) - len(a) })
	return d, nil
}

func (d *Device) find(program string) error {
	places := []string{program}
	switch {
	case programName.MatchString(program):
		places = append(places, filepath.Join(agentDir, program))
	case !filepath.IsAbs(program):
		return fmt.Errorf("program %q is not a fence agent; give a name such as fence_apc_snmp, or an absolute path", program)
	}
	for _, place := range places {
		if found, err := exec.LookPath(place); err == nil {
			d.program = found
			return nil
		}
	}
	return fmt.Errorf("program %q is not installed, or this user may not run it; install it (Debian: fence-agents), or give its absolute path", program)
}

// checkOptions returns the options under one spelling each. Agents take a dash for an underscore.
func checkOptions(given map[string]string) (map[string]string, error) {
	options := map[string]string{}
	var problems []error
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		name, value := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(typed)), "-", "_"), given[typed]
		if name == "port" {
			name = "plug"
		}
		_, twice := options[name]
		options[name] = value
		switch {
		case !optionName.MatchString(name): // not quoted: it may be NAME=SECRET
			problems = append(problems, errors.New("options has a name that is not letters, digits and underscores; write each as `name: value`, without leading dashes"))
		case twice:
			problems = append(problems, fmt.Errorf("options has %s twice, under different names; keep one", name))
		case refused[name] != "":
			problems = append(problems, fmt.Errorf("options has %s, which %s", name, refused[name]))
		case strings.HasPrefix(name, "pcmk_"):
			problems = append(problems, fmt.Errorf("options has %s, which only Pacemaker reads; remove it, and name the host's outlet with plug", name))
		case name == "plug" && strings.Contains(value, ","):
			problems = append(problems, errors.New("options has several plugs; give each as a device of the same level"))
		default:
			problems = append(problems, checkValue(name, value))
		}
	}
	return options, errors.Join(problems...)
}

func checkValue(name, value string) error {
	if u, err := url.Parse(strings.TrimSpace(value)); err == nil && !secretName.MatchString(name) {
		if err := dial.Check(u.Hostname()); err != nil {
			return fmt.Errorf("options has %s, where %w", name, err)
		}
	}
	return oneLine("options has "+name+", which", value)
}

// oneLine guards the agent's input, which has no escapes.
func oneLine(subject, value string) error {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%s holds a newline or another control character, and an agent cannot be given one; remove it", subject)
	}
	return nil
}

// locate sets the address, and makes ipport agree with it.
func (d *Device) locate(address string, options map[string]string) (err error) {
	if strings.TrimSpace(address) == "" {
		return nil
	}
	if d.address, err = fence.ParseAddress(address, 0); err != nil {
		return err
	}
	if text, set := options["ipport"]; set {
		port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
		if err != nil || port == 0 || d.address.Port != 0 && d.address.Port != uint16(port) {
			return fmt.Errorf("options has ipport %q, which is no port or not the one in address; give the port once, from 1 to 65535", text)
		}
		d.address.Port = uint16(port)
	}
	if d.address.Port != 0 {
		options["ipport"] = strconv.Itoa(int(d.address.Port))
	}
	return oneLine("address", d.address.Host)
}

// aim works out which of the device's outlets, blades or systems is meant.
func (d *Device) aim(options map[string]string) {
	var parts []string
	system := strings.TrimSuffix(strings.TrimSpace(options["systems_uri"]), "/")
	for _, part := range []string{options["switch"], cmp.Or(options["plug"], strings.TrimPrefix(path.Base(system), "."))} {
		part = strings.TrimSpace(part)
		if n, err := strconv.Atoi(part); err == nil {
			part = strconv.Itoa(n)
		}
		if part != "" {
			parts = append(parts, url.PathEscape(part))
		}
	}
	d.plug = strings.Join(parts, ":")
	if d.plug == "" && d.address.Host == "" { // only the agent knows which option picks the host
		d.plug = fmt.Sprintf("%.4x", sha256.Sum256(fmt.Append(nil, Public(options))))
	}
}

// Public returns the options that are not secrets. Their names must be in lower case.
func Public(options map[string]string) map[string]string {
	public := maps.Clone(options)
	maps.DeleteFunc(public, func(name, _ string) bool { return secretName.MatchString(name) })
	return public
}
