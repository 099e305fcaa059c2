package config

import (
	"fmt"
	"strings"
	"time"

	"lifeboat/internal/beacon"
)

func (ps *Problems) packets(c *Compute) {
	if k := c.Kdump; k != nil {
		ps.listenAddress("compute.kdump.listen", k.Listen, defaultKdumpListen+" for every address")
		within(ps, "compute.kdump.wait", c.Policy.Recover.KdumpWait, time.Second, time.Hour)
		ps.addresses("compute.kdump.addresses", k.Addresses)
	}
	if h, p := c.Heartbeat, c.Policy.Detect.Heartbeats; h != nil {
		const key = "compute.heartbeat."
		ps.listenAddress(key+"listen", h.Listen, defaultHeartbeatListen+" for every address")
		if c.Kdump != nil && c.Kdump.Listen == h.Listen && !strings.HasSuffix(h.Listen, ":0") {
			ps.add(key+"listen", "is also that of compute.kdump", "give each its own port")
		}
		within(ps, key+"timeout", p.Timeout, minSilence, time.Hour)
		within(ps, key+"cliff_for", p.CliffFor, 0, day)
		if p.CliffPercent < 1 || p.CliffPercent > 100 {
			ps.add(key+"cliff", fmt.Sprintf("%d%% is out of range", p.CliffPercent), "use 1% to 100%")
		}
	}
}

func (ps *Problems) keyFiles(h *Heartbeat) {
	const key = "compute.heartbeat."
	current, previous := h.Keys().Check()
	if h.KeyFile == "" {
		ps.add(key+"key_file", "is missing, so every heartbeat would be dropped", "name the file that holds the hosts' key")
	} else if current != nil {
		ps.add(key+"key_file", current.Error(), beacon.KeyRemedy)
	}
	if previous != nil {
		ps.add(key+"previous_key_file", previous.Error(), beacon.KeyRemedy)
	}
}
