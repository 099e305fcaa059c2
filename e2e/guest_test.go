//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/e2e/harness"
	"lifeboat/internal/compute/inventory"
)

// Nova's record stays ACTIVE in both cases; only the hypervisor knows better.
func TestGuestRunsAsksTheHypervisor(t *testing.T) {
	ctx, host := t.Context(), lab.Hosts[2]
	check(t, lab.Reset(ctx))
	ids, err := lab.Boot(ctx, 1, host)
	check(t, err)
	c := client(t, openrc(), nil)
	expect := func(domain string, want bool) {
		t.Helper()
		if runs, err := c.GuestRuns(ctx, ids[0]); runs != want || err != nil {
			t.Errorf("a %s domain gives %t, %v; want %t", domain, runs, err, want)
		}
	}
	reboot := func(whileOff func()) {
		t.Helper()
		check(t, lab.Run(ctx, "crash", host))
		whileOff()
		since := time.Now()
		check(t, lab.Run(ctx, "restore", host))
		check(t, harness.Await(ctx, patience, func() error {
			if events, err := lab.Events(since); len(events.On(host).Named("agent-started")) == 0 {
				return fmt.Errorf("nova-compute has not started (%w)", err)
			}
			return nil
		}))
	}

	expect("running", true)
	reboot(func() {})
	expect("shut off", false)
	short, _, _ := strings.Cut(host, ".")
	reboot(func() { check(t, os.Remove(filepath.Join(lab.Dir, "hosts", short, "guests.json"))) })
	expect("missing", false)
	if _, err := c.GuestRuns(ctx, "00000000-0000-4000-8000-000000000000"); !errors.Is(err, inventory.ErrNotFound) {
		t.Errorf("an unknown server gives %v, want ErrNotFound", err)
	}
}
