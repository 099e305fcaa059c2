package sim

import (
	"fmt"

	"lifeboat/internal/sim/bmc"
)

func (w *World) powerOff(h *host, cause string) {
	if !h.powered {
		return
	}
	w.log(h, "power-off", cause)
	h.powered, h.booted, h.hung = false, false, false
	h.boots++
	for _, d := range h.domains {
		d.power = guestShutdown
	}
	w.endAgent(h)
	w.breakArrivals(h)
}

func (w *World) powerOn(h *host, cause string) {
	if h.powered || !h.mains {
		return
	}
	w.log(h, "power-on", cause)
	h.powered, h.cameOnEarly, h.commanded = true, h.movesOpenOrWaiting(), false
	if h.cameOnItself = cause != kindBMC && cause != kindPDU; h.cameOnItself {
		h.changed = w.now
	}
	if !h.wrecked {
		w.boot(h)
	}
}

func (w *World) boot(h *host) {
	boot := h.boots
	w.after(w.opt.BootTime, func() {
		if h.boots == boot {
			h.booted, h.bootedAt = true, w.now
			w.log(h, "booted", "")
			w.startAgent(h)
			w.noteSilence(h)
		}
	})
}

// device is a Redfish endpoint that switches a host: its BMC, or the PDU outlet that feeds both.
type device struct {
	w      *World
	kind   string
	owner  *host
	target *host // the owner, unless miswired
	health Health
	// judged means that its commands are judged as they are sent, however late they take effect.
	judged  bool
	redfish *bmc.BMC
}

const (
	kindBMC = "bmc"
	kindPDU = "pdu"
)

func (w *World) addDevices(h *host) {
	add := func(kind string) *device {
		d := &device{w: w, kind: kind, owner: h, target: h}
		d.redfish = bmc.New(d, Username, Password)
		return d
	}
	h.bmc = add(kindBMC)
	if h.spec.PDU {
		h.pdu = add(kindPDU)
	}
}

func (d *device) reach() Health {
	if d.kind == kindBMC && !d.target.mains {
		return Down
	}
	return d.health
}

// Powered implements bmc.Machine.
func (d *device) Powered() bool {
	defer d.w.enter()()
	return pick(d.kind == kindPDU, d.target.mains, d.target.powered)
}

// judge checks a command as it is sent. Call arrived when it has left the network.
func (d *device) judge(on bool) (arrived func()) {
	defer d.w.enter()()
	d.judged = true
	if d.check(on); on {
		return func() {}
	}
	d.target.offsUnderWay++
	return func() {
		defer d.w.enter()()
		d.target.offsUnderWay--
	}
}

func (d *device) check(on bool) {
	if on {
		d.w.checkPowerOn(d.target)
	} else {
		d.w.checkPowerOff(d.target)
	}
}

// SetPower implements bmc.Machine.
func (d *device) SetPower(on bool) {
	defer d.w.enter()()
	w, h := d.w, d.target
	if d.kind == kindPDU {
		if h.mains == on {
			return
		}
		h.mains = on
		w.log(h, pick(on, "outlet-on", "outlet-off"), "")
	}
	if !d.judged {
		d.check(on)
	}
	if on {
		w.powerOn(h, d.kind)
	} else {
		h.orderedOff = false
		w.powerOff(h, d.kind)
	}
}

func (w *World) findDevice(kind, name string) (*device, error) {
	h, err := w.findHost(name)
	if err != nil {
		return nil, err
	}
	if d := pick(kind == kindPDU, h.pdu, h.bmc); d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("host %s has no PDU; give it one when it is added", name)
}

func (w *World) device(kind, name string) (*device, error) {
	defer w.enter()()
	return w.findDevice(kind, name)
}

// BMC returns a host's BMC, to set its quirks and count its sessions.
func (w *World) BMC(host string) (*bmc.BMC, error) {
	d, err := w.device(kindBMC, host)
	if err != nil {
		return nil, err
	}
	return d.redfish, nil
}

// SetBMC puts a host's BMC out of reach, or back.
func (w *World) SetBMC(host string, health Health) error { return w.setDevice(kindBMC, host, health) }

// SetPDU puts a host's PDU out of reach, or back.
func (w *World) SetPDU(host string, health Health) error { return w.setDevice(kindPDU, host, health) }

func (w *World) setDevice(kind, name string, health Health) error {
	defer w.enter()()
	d, err := w.findDevice(kind, name)
	if err == nil {
		d.health = health
		w.log(d.owner, kind, health.String())
		w.wakeHanging()
	}
	return err
}

// Miswire makes the BMC at host's address read and switch another machine.
// Naming the host itself undoes it.
func (w *World) Miswire(host, machine string) error {
	defer w.enter()()
	d, err := w.findDevice(kindBMC, host)
	if err != nil {
		return err
	}
	target, err := w.findHost(machine)
	if err == nil {
		d.target = target
	}
	return err
}
