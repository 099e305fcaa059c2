package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/compute"
	"lifeboat/internal/fence"
	"lifeboat/internal/reason"
)

const (
	// deviceReads bounds the hosts whose devices are asked at once.
	deviceReads = 16
	// retryRest is the rest after a reading that came to nothing.
	retryRest = time.Minute
)

// Devices asks fence devices what the loop does not: who they are, and whether
// the later levels work. It is for one check at a time.
type Devices struct{ known map[string]Answers }

// Answers is what one host's devices last said.
type Answers struct {
	fencer   compute.Fencer
	at       time.Time
	unpinned bool
	// Level is the first failure of a later level, and Identity that of a question about identity.
	Level, Identity error
}

// due never repeats a login that was refused, which could lock the account. A reload brings a new fencer.
func (a Answers) due(f compute.Fencer, rest time.Duration) bool {
	if a.Level != nil || a.unpinned {
		rest = min(rest, retryRest)
	}
	return a.fencer != f || !errors.Is(errors.Join(a.Level, a.Identity), fence.ErrLogin) && time.Since(a.at) >= rest
}

type levelled interface{ Levels() int }

// ask returns the identities that it read.
func (d *Devices) ask(ctx context.Context, hosts []compute.HostOutlook, rest time.Duration) map[string][]fence.Reading {
	known, readings := map[string]Answers{}, map[string][]fence.Reading{}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(deviceReads)
	for _, h := range hosts {
		reads.Go(func() error {
			answers, read := d.known[h.Name], []fence.Reading(nil)
			// A device that fails the loop is not troubled further.
			if h.Fencer != nil && h.Power.State != "" && h.Power.Err == nil && ctx.Err() == nil && answers.due(h.Fencer, rest) {
				answers, read = askDevices(ctx, h.Fencer)
			}
			mu.Lock()
			defer mu.Unlock()
			if h.Fencer != nil && answers.fencer == h.Fencer {
				known[h.Name] = answers
			}
			if read != nil {
				readings[h.Name] = read
			}
			return nil
		})
	}
	_ = reads.Wait()
	d.known = known
	return readings
}

// askAgain is for readings that could not be pinned.
func (d *Devices) askAgain() {
	for host, answers := range d.known {
		answers.unpinned = true
		d.known[host] = answers
	}
}

func askDevices(ctx context.Context, f compute.Fencer) (a Answers, readings []fence.Reading) {
	a = Answers{fencer: f, at: time.Now()}
	chain, ok := f.(levelled)
	for level := 1; ok && level < chain.Levels() && a.Level == nil; level++ {
		if _, err := f.Read(ctx, level); err != nil {
			a.Level = fmt.Errorf("level %d: %w", level+1, err)
		}
	}
	if device, ok := f.(compute.Identifier); ok && a.Level == nil {
		readings = device.Identify(ctx)
		for _, r := range readings {
			a.Identity = errors.Join(a.Identity, r.Err)
		}
	}
	return a, readings
}

var (
	levelFailing = reason.New("level-failing", "a later level of its fence devices cannot be read, so there is nothing to fall back on").
			Fix("correct the device or its entry under fencing, and reload")
	identityUnread = reason.New("identity-unread", "its fence device does not say which machine it switches, so a change would go unnoticed")
	sharedBMC      = reason.New("bmc-shared", "its fence device tells of the same machine as another host's, so one of them would switch off the wrong host").
			Fix("correct the entries under fencing, and prove them with `lifeboat host fence-test HOST --power-off`")
	notItsOwn = reason.New("", "its fence device may switch off another machine").
			Fix("check the host's entry under fencing; prove it with `lifeboat host fence-test HOST --power-off`")
)

func heldFor(code string) reason.Reason {
	return reason.New(code, "its fence device seemed to be another host's, so it is not fenced").
		Fix("correct the host's entry under fencing, and reload; if it is right, pass `lifeboat host fence-test HOST --power-off`, or run `lifeboat host power HOST trust`")
}

// pinned is what the pins say of one host.
type pinned struct {
	// proved is by a power-off test, and matched by a name or a MAC.
	proved, matched bool
	fault           reason.Reason
	detail          string
	// held is why the daemon stopped using the devices. An operator may have trusted them since.
	held reason.Reason
}

// readPins finds the devices that have changed, failed a test, or tell of one machine for two hosts.
func (a *analysis) readPins() map[string]pinned {
	type claim struct {
		host string
		id   fence.Identity
	}
	fenced := map[string]bool{}
	for _, h := range a.Outlook.Hosts {
		fenced[h.Name] = h.Fencer != nil
	}
	found, claims := map[string]pinned{}, map[string][]claim{}
	for _, pin := range a.Pins {
		if !fenced[pin.Host] || len(pin.Levels) == 0 {
			continue
		}
		found[pin.Host] = pinned{proved: pin.Levels[0].Proved()}
		if i := slices.IndexFunc(pin.Levels, func(l compute.PinnedLevel) bool { return !l.Finding().IsZero() }); i >= 0 {
			why, fault := pin.Levels[i].Finding(), notItsOwn
			fault.Code = why.Code
			found[pin.Host] = pinned{fault: fault, detail: why.Text}
			continue
		}
		for _, level := range pin.Levels {
			for _, id := range level.Identities {
				for _, part := range append([]string{id.UUID, id.Serial, id.BMCMAC, id.HostName}, id.MACs...) {
					if part == "" {
						continue
					}
					// One twin is enough to name.
					if i := slices.IndexFunc(claims[part], func(c claim) bool { same, _ := id.Compare(c.id); return same && c.host != pin.Host }); i >= 0 {
						twin := claims[part][i].host
						for host, other := range map[string]string{pin.Host: twin, twin: pin.Host} {
							if !found[host].proved {
								found[host] = pinned{fault: sharedBMC, detail: fmt.Sprintf("as %s: %s", other, id)}
							}
						}
					}
					claims[part] = append(claims[part], claim{pin.Host, id})
				}
			}
		}
	}
	foreign, own := a.Outlook.Owners(a.Pins, a.MACs)
	for _, pin := range a.Pins {
		p := found[pin.Host]
		if why := foreign[pin.Host]; !why.IsZero() && p.fault.IsZero() {
			p = pinned{fault: notItsOwn, detail: why.Text}
			p.fault.Code = why.Code
		}
		if p.matched, p.held = own[pin.Host], pin.Held.Why; fenced[pin.Host] {
			found[pin.Host] = p
		}
	}
	return found
}
