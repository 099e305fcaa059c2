package provision

import (
	"strings"
	"testing"

	"lifeboat/internal/api/querytest"
	"lifeboat/internal/reason"
)

func TestAlertsAndPanelsNameRealMetrics(t *testing.T) {
	m := newMetrics(func() Status {
		return Status{Holder: "a", Services: []Service{{Kind: "dhcp", Name: "dnsmasq"}}, Problems: []reason.Reason{{Code: CodeStore}}}
	})
	querytest.Check(t, func(metric string) bool { return strings.HasPrefix(metric, metricPrefix) }, m.registry)
}
