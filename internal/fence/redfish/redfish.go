// Package redfish controls a host's power over Redfish.
package redfish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"lifeboat/internal/fence"
)

// Device is one system behind a BMC. It uses Basic authentication, which takes
// none of the BMC's few sessions and leaves none behind.
type Device struct {
	scheme             string
	address            fence.Address
	system             string // as configured
	slash              string // ends our own paths if it ended the address: some BMCs insist
	username, password string
	client             *http.Client

	mu    sync.Mutex
	links links
}

// links is what the BMC has told us, kept so that a fence takes two requests.
type links struct {
	system, reset string
	task          string // of the latest command
}

type link struct {
	ID string `json:"@odata.id"`
}

type system struct {
	PowerState string
	ETag       string `json:"@odata.etag"`
	Actions    struct {
		// Its list of allowed types is not read: some BMCs garble it.
		Reset struct {
			Target string `json:"target"`
		} `json:"#ComputerSystem.Reset"`
	}
}

// State reads the system. A state on its way, such as PoweringOff, is Unknown.
func (d *Device) State(ctx context.Context) (fence.Power, error) {
	s, err := d.readSystem(ctx)
	switch {
	case err != nil:
		return fence.Unknown, d.named(err)
	case s.PowerState == "On":
		return fence.On, nil
	case s.PowerState == "Off":
		return fence.Off, nil
	}
	return fence.Unknown, nil
}

// Off cuts the power without asking the operating system.
func (d *Device) Off(ctx context.Context) error { return d.named(d.reset(ctx, "ForceOff")) }

// On restores the power. ForceOn is not used, as not every BMC has it.
func (d *Device) On(ctx context.Context) error { return d.named(d.reset(ctx, "On")) }

// Failure reads the task of the latest command, the only place where some BMCs refuse one.
func (d *Device) Failure(ctx context.Context) error {
	ref := d.known().task
	if ref == "" {
		return nil
	}
	var task struct {
		TaskState string
		Messages  []message
	}
	// A task that cannot be read may still be running.
	if _, err := get(ctx, d, ref, &task); err == nil && slices.Contains([]string{"Exception", "Killed", "Cancelled"}, task.TaskState) {
		return d.named(fmt.Errorf("accepted the command, but its task failed%s; check the BMC's event log", d.quote(task.Messages)))
	}
	return nil
}

func (d *Device) String() string {
	name := d.address.String()
	if d.scheme != "https" {
		name = d.scheme + "://" + name
	}
	return "redfish " + d.withSystem(name)
}

// Identity is equal for two devices that name the same BMC and system.
func (d *Device) Identity() string { return d.withSystem(d.address.Identity()) }

func (d *Device) withSystem(address string) string {
	if d.system == "" {
		return address
	}
	return address + "/" + url.PathEscape(d.system)
}

func (d *Device) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", d, err)
}

func (d *Device) known() links {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.links
}

func (d *Device) learn(change func(*links)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.links)
}

func (d *Device) findSystem(ctx context.Context) (string, error) {
	if d.system != "" {
		return systemsPath + "/" + url.PathEscape(d.system) + d.slash, nil
	}
	if ref := d.known().system; ref != "" {
		return ref, nil
	}
	var systems struct {
		Members []link
		Count   int    `json:"Members@odata.count"`
		Next    string `json:"Members@odata.nextLink"`
	}
	if _, err := get(ctx, d, systemsPath+d.slash, &systems); err != nil {
		return "", err
	}
	if len(systems.Members) == 0 || systems.Members[0].ID == "" {
		return "", errors.New("the BMC lists no system; check that the address is a server's BMC")
	}
	if len(systems.Members) > 1 || systems.Count > 1 || systems.Next != "" {
		ids := make([]string, len(systems.Members))
		for i, m := range systems.Members {
			ids[i] = path.Base(m.ID)
		}
		return "", fmt.Errorf("the BMC has several systems (%s); set system to this host's", d.text(strings.Join(ids, ", ")))
	}
	return systems.Members[0].ID, nil
}

func (d *Device) readSystem(ctx context.Context) (system, error) {
	ref, err := d.findSystem(ctx)
	if err != nil {
		return system{}, err
	}
	var s system
	header, err := get(ctx, d, ref, &s)
	if err != nil {
		return system{}, err
	}
	if tag := header.Get("ETag"); tag != "" {
		s.ETag = tag
	}
	d.learn(func(l *links) { l.system, l.reset = ref, s.Actions.Reset.Target })
	return s, nil
}

// reset returns nil for any 2xx, whatever its body: iLO reports success in an error object.
func (d *Device) reset(ctx context.Context, resetType string) error {
	d.learn(func(l *links) { l.task = "" })
	target := d.known().reset
	if target == "" {
		s, err := d.readSystem(ctx)
		if err != nil {
			return err
		}
		if target = s.Actions.Reset.Target; target == "" {
			return errors.New("the system has no reset action; check system, the account's role and the BMC's licence")
		}
	}
	// If-Match goes only to a BMC that asks for it, since iDRAC10 refuses it.
	post := request{method: http.MethodPost, ref: target, what: resetType, body: `{"ResetType":"` + resetType + `"}`}
	r, err := d.send(ctx, post)
	if r.status == http.StatusPreconditionRequired || r.status == http.StatusPreconditionFailed {
		s, readErr := d.readSystem(ctx)
		if readErr != nil {
			return readErr
		}
		if post.ifMatch = s.ETag; post.ifMatch != "" {
			r, err = d.send(ctx, post)
		}
	}
	if r.status == http.StatusAccepted {
		d.learn(func(l *links) { l.task = r.task() })
	}
	return err
}
