package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"lifeboat/internal/compute/inventory"
)

// Uptime asks a hypervisor, whose host must be up, how long ago it booted, rounded down to a minute.
func (c *Client) Uptime(ctx context.Context, hypervisorID string) (time.Duration, error) {
	r := novaGet("read the host's uptime", "/os-hypervisors/"+url.PathEscape(hypervisorID)+"/uptime", nil)
	row, err := field[struct{ Uptime string }](ctx, c, r, "hypervisor")
	if statusOf(err) == http.StatusNotImplemented {
		return 0, mark(err, inventory.ErrRefused)
	}
	if err != nil {
		return 0, err
	}
	up, ok := parseUptime(row.Uptime)
	if !ok {
		return 0, mark(fmt.Errorf("cannot %s: Nova's driver says %q, which is not the output of uptime", r.what, oneLine(row.Uptime)), inventory.ErrRefused)
	}
	return up, nil
}

// uptimeForm matches what procps, BusyBox and coreutils print. The ending keeps
// "up 3 days, ??:??" and the like from passing for a whole number of days.
var uptimeForm = regexp.MustCompile(`\bup\s+(?:(\d{1,5}) days?,?\s*)?(?:(\d\d?):(\d\d)|(\d\d?) min)(?:,|\s*$)`)

func parseUptime(text string) (up time.Duration, ok bool) {
	parts := uptimeForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Minute} {
		n, _ := strconv.Atoi(parts[i+1]) // an absent part is zero
		up += time.Duration(n) * unit
	}
	return up, true
}
