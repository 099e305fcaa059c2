// Package bmh controls a host's power through its Metal3 BareMetalHost.
//
// The object's status.poweredOn has no timestamp, and keeps its value when the
// operator or Ironic stops. So false alone is never Off: only a fall from true is.
package bmh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/kube"
)

const (
	// fallCounts is how long after a read of true a false is news. It outlasts the
	// slowest pace at which a silent host is read, and little more: the operator
	// powers on a host that it finds off.
	fallCounts = 2 * time.Minute
	// settles is how long the status may lag a request. Ironic reads the BMC
	// each 120 s, and the operator reads Ironic each 60 s.
	settles  = 5 * time.Minute
	offTries = 3 // against concurrent writers
)

var keyPattern = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`)

// Config names a BareMetalHost.
type Config struct {
	Kube            kube.Config
	Namespace, Name string
	Key             string // ends the annotation reboot.metal3.io/KEY; "lifeboat" if empty
}

// Device is one BareMetalHost. It is a fence.Latch.
type Device struct {
	client     *kube.Client
	ref        kube.Ref
	annotation string

	mu     sync.Mutex
	memory memory
}

// memory is what this process has seen and done. What must outlast it is on the object.
type memory struct {
	readOn   time.Time // when the latest read of true began
	asked    time.Time // when a request was last accepted
	offTried bool      // since the last On
}

// New checks cfg and sends nothing.
func New(cfg Config) (*Device, error) {
	ref := kube.Ref{Group: "metal3.io", Version: "v1alpha1", Resource: "baremetalhosts", Namespace: plain(cfg.Namespace), Name: plain(cfg.Name)}
	client, err := kube.New(cfg.Kube)
	problems := []error{err, ref.Check()}
	if ref.Name == "" {
		problems = append(problems, errors.New("name is empty; give the BareMetalHost's name"))
	}
	key := cmp.Or(strings.TrimSpace(cfg.Key), "lifeboat")
	if !keyPattern.MatchString(key) {
		problems = append(problems, fmt.Errorf("key %q cannot end an annotation; use up to 63 letters, digits, dashes, dots and underscores", key))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return &Device{client: client, ref: ref, annotation: rebootPrefix + key}, nil
}

// plain spells a name as Kubernetes does, which has no capitals.
func plain(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// State is Off only for a status that is known to have fallen from true.
func (d *Device) State(ctx context.Context) (fence.Power, error) {
	h, err := d.read(ctx)
	if err != nil {
		return fence.Unknown, d.named(err)
	}
	power, err := d.judge(h, d.recall())
	return power, d.named(err)
}

func (d *Device) judge(h host, m memory) (fence.Power, error) {
	on, held := *h.Status.PoweredOn, h.has(d.annotation) || h.has(instanceHA)
	settling := time.Since(m.asked) < settles
	switch {
	case on && !held:
		return fence.On, nil
	case on && settling:
		return fence.Unknown, nil
	case on: // not On, which would bar confirm-off when the operator died with the host
		return fence.Unknown, errors.New("a power-off is pending, and Metal3 has not carried it out; check the baremetal-operator and Ironic, or withdraw it with `lifeboat host power HOST on`")
	case h.heldWhileOn(d.annotation):
		return fence.Off, nil
	case !m.offTried && time.Since(m.readOn) < fallCounts:
		// A witness only. A fence needs the annotation too, or the operator undoes it.
		return fence.Off, nil
	case !held && len(h.holds()) > 0:
		return fence.Unknown, fmt.Errorf("someone else holds it off with %.200q; to power it on, remove that annotation", h.holds()[0])
	case !m.offTried && settling:
		return fence.Unknown, nil
	case m.offTried && !held:
		return fence.Unknown, fmt.Errorf("it reads off, but lacks the annotation %s, so Metal3 may power it on; check that the account has the verb \"patch\" on it, and that nothing removes the annotation", d.annotation)
	}
	return fence.Unknown, errors.New("status.poweredOn is false, but was not seen to fall from true, so it may be stale; read the power on the host's BMC")
}

// Off holds the host off until On. It asks nothing of a host that Metal3 would
// not switch off now, since the request would lie in wait.
func (d *Device) Off(ctx context.Context) (err error) {
	d.note(func(m *memory) { m.offTried = true })
	for range offTries {
		if err = d.hold(ctx); !errors.Is(err, kube.ErrConflict) {
			break
		}
	}
	if err == nil {
		d.note(func(m *memory) { m.asked = time.Now() })
	}
	return d.named(err)
}

func (d *Device) hold(ctx context.Context) error {
	h, err := d.read(ctx)
	if err != nil || h.heldWhileOn(d.annotation) {
		return err
	}
	_, err = kube.MergePatch[struct{}](ctx, d.client, d.ref, h.offPatch(d.annotation, time.Since(d.recall().readOn) < fallCounts))
	return err
}

// On withdraws our request and InstanceHA's, and leaves anyone else's.
func (d *Device) On(ctx context.Context) error {
	// From here the host may be booting, so no earlier read of true makes a false fresh.
	d.note(func(m *memory) { m.readOn = time.Time{} })
	_, err := kube.MergePatch[struct{}](ctx, d.client, d.ref, onPatch(d.annotation))
	if err == nil {
		d.note(func(m *memory) { m.asked, m.offTried = time.Now(), false })
	}
	return d.named(err)
}

// Latch marks a fence.Latch.
func (*Device) Latch() {}

func (d *Device) String() string { return "bmh " + d.ref.Namespace + "/" + d.ref.Name }

// Identity is equal for two devices that name the same object on the same server.
func (d *Device) Identity() string {
	return "bmh:" + d.ref.Name + ":" + d.ref.Namespace + "@" + strings.TrimSuffix(d.client.Host(), ":443")
}

// read returns a host whose status can be believed.
func (d *Device) read(ctx context.Context) (host, error) {
	began := time.Now()
	h, err := kube.Get[host](ctx, d.client, d.ref)
	if err != nil {
		return h, err
	}
	if err := h.unmanaged(); err != nil {
		d.note(func(m *memory) { m.readOn = time.Time{} })
		return h, err
	}
	if *h.Status.PoweredOn {
		d.note(func(m *memory) { m.readOn = began })
	}
	return h, nil
}

func (d *Device) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", d, err)
}

func (d *Device) recall() memory {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.memory
}

func (d *Device) note(change func(*memory)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.memory)
}
