// Package agent controls a host's power through a ClusterLabs fence agent.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"lifeboat/internal/fence"
)

const (
	// Some agents wait for ever on a silent device. One that switches also waits
	// for the change, by default for 20 s.
	statusTimeout = 30 * time.Second
	switchTimeout = time.Minute

	exitOff  = 2
	maxQuote = 200 // characters
)

var (
	statusLine    = regexp.MustCompile(`(?m)^Status: (ON|OFF)\r?$`)
	ignoredOption = regexp.MustCompile(`Ignoring (?:unknown )?option '([a-z0-9_.-]+)`)
	// A time in an error would make each one new.
	logPrefix = regexp.MustCompile(`^(\d{4}-\d\d-\d\d [\d:,]+ )?[A-Z]+:(root:)? ?`)
)

// Device is one outlet or BMC, as an agent reaches it.
type Device struct {
	program string
	address fence.Address // Port is zero for the agent's default
	plug    string
	input   string // every line but the action
	secrets []string
}

// State needs the exit code and the printed status to agree: shells, Python and
// argument parsers exit with 2 as well.
func (d *Device) State(ctx context.Context) (fence.Power, error) {
	r, err := d.run(ctx, "status", statusTimeout)
	if err != nil {
		return fence.Unknown, err
	}
	// An agent only warns of a mistyped option, and may then speak of another machine.
	if option := ignoredOption.FindStringSubmatch(r.stderr); option != nil {
		return fence.Unknown, fmt.Errorf("%s: the agent ignores the option %s; correct or remove it (`%s -o metadata` lists them)", d, d.quote(option[1]), d.name())
	}
	switch said := statusLine.FindAllStringSubmatch(r.stdout, 2); {
	case len(said) != 1:
	case said[0][1] == "ON" && r.exit == 0:
		return fence.On, nil
	case said[0][1] == "OFF" && r.exit == exitOff:
		return fence.Off, nil
	}
	return fence.Unknown, d.explain("status gave no power state", r)
}

// Off runs the action off.
func (d *Device) Off(ctx context.Context) error { return d.command(ctx, "off") }

// On runs the action on.
func (d *Device) On(ctx context.Context) error { return d.command(ctx, "on") }

func (d *Device) command(ctx context.Context, action string) error {
	r, err := d.run(ctx, action, switchTimeout)
	if err == nil && r.exit != 0 {
		return d.explain("power-"+action+" failed", r)
	}
	return err
}

func (d *Device) String() string {
	where := d.address.Host
	if d.address.Port != 0 {
		where = d.address.String()
	}
	return d.name() + " " + strings.Trim(where+"/"+d.plug, "/")
}

// Identity is equal for two devices that name the same outlet or BMC, whichever
// agent or built-in device reaches it.
func (d *Device) Identity() string {
	address := d.address
	if slices.Contains(usualPorts, address.Port) {
		address.Port = 0
	}
	return strings.TrimSuffix(cmp.Or(address.Identity(), d.name())+"/"+d.plug, "/")
}

func (d *Device) name() string { return filepath.Base(d.program) }

func (d *Device) explain(what string, r result) error {
	said := ""
	if line := cmp.Or(lastWord(d.redact(r.stderr)), lastWord(d.redact(r.stdout))); line != "" {
		said = ", " + d.quote(line)
	}
	return fmt.Errorf("%s: %s (%s%s); check the address, login and options by running %s by hand", d, what, r.ending, said, d.name())
}

// lastWord returns the last line that says anything, which is also the point of a traceback.
func lastWord(output string) (last string) {
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(logPrefix.ReplaceAllString(line, "")); line != "" && !strings.HasPrefix(line, "Please use '-h'") {
			last = line
		}
	}
	return last
}

func (d *Device) redact(text string) string {
	for _, secret := range d.secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}

func (d *Device) quote(text string) string { return fmt.Sprintf("%.*q", maxQuote, text) }
