package config

import (
	"maps"
	"slices"
	"strings"

	"lifeboat/internal/reason"
)

// Usable returns c without the fence entries that cannot work, and a warning for each of those hosts.
// When two hosts share a BMC, or two entries could be one host, either may be the wrong one, so both go.
func (c Config) Usable() (Config, []reason.Reason) {
	b := c.buildFencers()
	c.Fencing = maps.Clone(c.Fencing)
	var warnings []reason.Reason
	for _, host := range slices.Sorted(maps.Keys(b.faults)) {
		delete(c.Fencing, host)
		var faults []string
		for _, p := range b.faults[host] {
			// What follows the level and device numbers is the key at fault.
			p.Key = strings.TrimLeft(strings.TrimPrefix(p.Key, "fencing."+host), "[]0123456789.")
			faults = append(faults, p.String())
		}
		warnings = append(warnings,
			reason.New("fence-entry", "%q is not protected, because its fence entry cannot work (%s)", host, strings.Join(faults, ". ")).
				Fix("correct the entry, and send SIGHUP or restart Lifeboat"))
	}
	return c, warnings
}
