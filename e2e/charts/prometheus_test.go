//go:build e2e && linux

package charts

import (
	"fmt"
	"os/exec"
	"testing"

	"lifeboat/internal/api/querytest"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := output(exec.CommandContext(t.Context(), "promtool", args...)); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func checkRules(t *testing.T, path string) { promtool(t, "check", "rules", "--lint-fatal", path) }

func TestAlerts(t *testing.T) {
	t.Parallel()
	checkRules(t, "../../deploy/prometheus/alerts.yaml")
	promtool(t, "test", "rules", "../../deploy/prometheus/alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, q := range querytest.Panels(t, "lifeboat") {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, q.Expr)
	}
	checkRules(t, write(t, t.TempDir(), "panels.yaml", rules))
}
