package bmh

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// The operator keeps a host off while any annotation has this prefix.
	rebootPrefix = "reboot.metal3.io/"
	hardOff      = `{"mode":"hard"}`
	instanceHA   = rebootPrefix + "iha"

	// wasOn records that the host read on when it was told to go off, which a
	// restarted Lifeboat could not know. Its value is the generation that the
	// request made, so one left behind vouches for no later request.
	wasOn = "lifeboat/was-on"
)

// host is the part of a BareMetalHost that bears on power.
type host struct {
	Metadata struct {
		ResourceVersion string
		Generation      int64
		Annotations     map[string]string
	}
	Spec   struct{ Online, DisablePowerOff bool }
	Status *struct {
		PoweredOn         *bool
		OperationalStatus string
		ErrorType         string
		Provisioning      struct{ State string }
	}
}

type patch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"` // nil removes one
	} `json:"metadata"`
	Spec struct {
		Online bool `json:"online"`
	} `json:"spec"`
}

func (h host) has(annotation string) bool {
	_, ok := h.Metadata.Annotations[annotation]
	return ok
}

// unmanaged says why the operator would not switch the host off, or why its status means nothing.
func (h host) unmanaged() error {
	for _, annotation := range []string{"baremetalhost.metal3.io/detached", "baremetalhost.metal3.io/paused"} {
		if h.has(annotation) {
			return fmt.Errorf("it has the annotation %s, so Metal3 neither switches nor reads its power; remove that, or fence the host through its BMC", annotation)
		}
	}
	switch s := h.Status; {
	case h.Spec.DisablePowerOff:
		return errors.New("spec.disablePowerOff turns a power-off into a reboot; unset it, or use another device")
	case s == nil:
		return errors.New("it has no status; check that the baremetal-operator runs and watches this namespace")
	case s.OperationalStatus != "OK":
		return fmt.Errorf("its operationalStatus is %.60q, so its power state may be stale; see its status.errorMessage, and check its BMC",
			strings.TrimSuffix(s.OperationalStatus+": "+s.ErrorType, ": "))
	case s.Provisioning.State != "provisioned" && s.Provisioning.State != "externally provisioned":
		return fmt.Errorf("its provisioning state is %.60q, in which Metal3 ignores the request; check that this is the host's BareMetalHost", s.Provisioning.State)
	case s.PoweredOn == nil:
		return errors.New("it has no status.poweredOn; check the baremetal-operator's log")
	}
	return nil
}

// heldWhileOn reports that the request under this annotation was made while the host read on, and still stands.
func (h host) heldWhileOn(annotation string) bool {
	return h.Metadata.Annotations[annotation] == hardOff && !h.Spec.Online &&
		h.Metadata.Annotations[wasOn] == strconv.FormatInt(h.Metadata.Generation, 10)
}

// holds returns the annotations that keep the host off.
func (h host) holds() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Metadata.Annotations)), func(a string) bool { return !strings.HasPrefix(a, rebootPrefix) })
}

// offPatch applies only to the version in hand, on which its record rests.
func (h host) offPatch(annotation string, on bool) (p patch) {
	p.Metadata.ResourceVersion = h.Metadata.ResourceVersion
	p.Metadata.Annotations = map[string]*string{annotation: new(hardOff), wasOn: nil}
	if on {
		generation := h.Metadata.Generation
		if h.Spec.Online { // which this patch changes
			generation++
		}
		p.Metadata.Annotations[wasOn] = new(strconv.FormatInt(generation, 10))
	}
	return p
}

func onPatch(annotation string) (p patch) {
	p.Metadata.Annotations = map[string]*string{annotation: nil, instanceHA: nil, wasOn: nil}
	p.Spec.Online = true
	return p
}
