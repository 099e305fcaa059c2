package metal3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"strings"
	"time"

	"lifeboat/internal/provision/address"
	"lifeboat/internal/provision/gate"
)

const (
	// initLifetime covers the start of the pod's other containers.
	initLifetime    = 300 * time.Second
	refreshLifetime = 10 * time.Second
	refreshEvery    = 5 * time.Second
	retryEvery      = time.Second
	probeWait       = 600 * time.Millisecond
)

// Held says what set-static-ip did.
type Held struct {
	Address   netip.Prefix `json:"address"`
	Interface string       `json:"interface"`
	Seconds   int          `json:"seconds"`
}

// keeper is what the two scripts share.
type keeper struct {
	target
	probing bool
	log     *slog.Logger
	// held is nil until the address was added, and once it is given up.
	held *address.Address
	// renewed is when it was last added on a link that had a carrier.
	renewed time.Time
	// warned has the last warning on each topic, which is not repeated.
	warned map[string]string
}

func newKeeper(e *Env, log *slog.Logger) (*keeper, error) {
	k := &keeper{target: e.target(e.get("PROVISIONING_IP")), log: log, warned: map[string]string{}}
	switch probe := strings.ToLower(e.get("LIFEBOAT_PROBE")); probe {
	case "", "true", "false":
		k.probing = probe != "false"
	default:
		e.fail("LIFEBOAT_PROBE", "it is neither true nor false", "set one of those")
	}
	return k, e.problems.Err()
}

// SetStaticIP puts the address on its link for five minutes. It changes nothing until every check has passed.
func SetStaticIP(ctx context.Context, e *Env, log *slog.Logger) (Held, error) {
	k, err := newKeeper(e, log)
	if err != nil {
		return Held{}, err
	}
	a, err := k.locate()
	if err == nil {
		err = k.probe(ctx, a)
	}
	if err != nil {
		return Held{}, fmt.Errorf("%w; no address was changed", err)
	}
	if err := k.clearSubnet(a); err != nil {
		return Held{}, err
	}
	if err := a.Add(initLifetime); err != nil {
		return Held{}, err
	}
	k.announce(ctx, a)
	return Held{a.Prefix, a.Link.Name, int(initLifetime.Seconds())}, nil
}

// RefreshStaticIP keeps the address until ctx ends, and then releases it. What
// is wrong at the start is an error. Later trouble is logged and waited out.
func RefreshStaticIP(ctx context.Context, e *Env, log *slog.Logger) error {
	k, err := newKeeper(e, log)
	if err != nil {
		return err
	}
	for first := true; ctx.Err() == nil; first = false {
		next := time.After(refreshEvery)
		if err := k.refresh(ctx); ctx.Err() == nil {
			if err != nil && first {
				return err
			}
			if k.warn("the address is not held; trying again each second", err); err != nil {
				next = time.After(retryEvery)
			}
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
	return k.release()
}

func (k *keeper) refresh(ctx context.Context) error {
	a, err := k.locate()
	if err != nil {
		return err
	}
	if k.held != nil && k.held.Link.Index != a.Link.Index {
		if err := k.release(); err != nil {
			return err
		}
	}
	present, err := a.Present()
	if err != nil {
		return err
	}
	if present {
		if err := a.Add(refreshLifetime); err != nil {
			return err
		}
		k.held = a
	}
	// Asked after the renewal, in case this process was frozen just before it.
	unbroken := present && time.Since(k.renewed) < refreshLifetime
	renewed, connected := time.Now(), a.Link.Up() == nil
	conflict := k.probe(ctx, a)
	if conflict != nil && !unbroken {
		// We were away, so the other machine took it in good faith.
		return errors.Join(conflict, k.release())
	}
	if !present {
		if err := a.Add(refreshLifetime); err != nil {
			return err
		}
		k.held = a
	}
	if !unbroken && connected {
		k.log.Info("holding the address", "address", a.Prefix, "interface", a.Link.Name)
	}
	if k.renewed = renewed; !connected {
		k.renewed = time.Time{}
	}
	if ctx.Err() != nil {
		return nil
	}
	// With no lease nothing says who is right, and to yield would let any stray machine stop provisioning.
	if k.warn("keeping the address, though the check for a conflict failed", conflict); conflict == nil {
		k.announce(ctx, a)
	}
	if connected && a.Prefix.Addr().Is6() {
		k.warn("IPv6 may not work on the interface", repairIPv6(a))
	}
	return nil
}

// locate looks the link up afresh, since it may have been made anew, and checks that the address belongs on it.
func (k *keeper) locate() (*address.Address, error) {
	a, err := k.find()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(gate.Absent(a.Prefix.Addr()), a.CheckLocal()); err != nil {
		// It is no longer ours to remove.
		k.held = nil
		return nil, err
	}
	// A link that has held the address is the right one, whatever it has gained since.
	if k.held != nil && k.held.Link.Index == a.Link.Index {
		return a, nil
	}
	return a, checkNetwork(a)
}

// probe lets the address be set wherever the scripts would have: on a bridge
// that has no port up yet, and in a container that has only NET_ADMIN.
func (k *keeper) probe(ctx context.Context, a *address.Address) error {
	const unchecked = "using the address without a check for a conflict"
	if err := a.Link.Up(); err != nil || !k.probing {
		k.warn(unchecked, err)
		return nil
	}
	err := a.Probe(ctx, probeWait)
	if errors.Is(err, os.ErrPermission) {
		k.warn(unchecked, err)
		return nil
	}
	k.warn(unchecked, nil)
	return err
}

func (k *keeper) announce(ctx context.Context, a *address.Address) {
	if a.Link.Up() == nil {
		k.warn("neighbours may take half a minute to find the address", a.Announce(ctx))
	}
}

// clearSubnet removes leases from an earlier dnsmasq, which Ironic could take for its own address.
func (k *keeper) clearSubnet(a *address.Address) error {
	entries, err := a.Link.Global()
	if err != nil || !k.dedicated() {
		return err
	}
	uplink, err := hasDefaultRoute(a.Link)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch log := k.log.With("address", e.Prefix, "interface", a.Link.Name); {
		case e.Prefix == a.Prefix:
		case uplink || !a.Prefix.Contains(e.Prefix.Addr()):
			log.Warn("kept another address that the machine may depend on; give Ironic's containers PROVISIONING_IP, so that they do not pick it")
		default:
			if err := address.On(a.Link, e.Prefix).Remove(); err != nil {
				return err
			}
			log.Info("removed another address in the provisioning subnet")
		}
	}
	return nil
}

func (k *keeper) release() error {
	a := k.held
	if k.held = nil; a == nil {
		return nil
	}
	if err := a.Remove(); err != nil {
		return fmt.Errorf("%w; it lapses within %s", err, refreshLifetime)
	}
	k.log.Info("released the address", "address", a.Prefix, "interface", a.Link.Name)
	return nil
}

// warn logs a cause when it is new. Nil means that the trouble is over.
func (k *keeper) warn(what string, cause error) {
	switch {
	case cause == nil:
		delete(k.warned, what)
	case k.warned[what] != cause.Error():
		k.warned[what] = cause.Error()
		k.log.Warn(what, "why", cause)
	}
}
