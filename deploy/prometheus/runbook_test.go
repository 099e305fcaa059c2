package prometheus

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"lifeboat/internal/api/querytest"
)

// sources make the reasons that status and metrics show for the compute role.
var sources = []string{"compute", "compute/detect", "compute/recovery", "compute/move", "compute/placement", "compute/guests",
	"compute/maintenance", "daemon", "beacon", "notify", "store/file", "api"}

// progress is what has happened or is under way, and needs nobody.
var progress = strings.Fields(`
	aborting adopted agent-dead back begun bmc-answers came-on cancelled cancelling confirmed-off deleted done enabling evacuating
	failed-again fell-silent fence-again fenced forced found-moving healthy host-failed in-service kdump listing locking migrating
	moved moved-by-others moving new-home ordered power-lost powered-on powering-off powering-on rebooted rebuilding redelivered
	relaxing released removed restarted restarting returned returning running shelved silent spare spare-enabled spare-gone spare-kept
	spare-returned started stays-locked still-running stop-wins together`)

// answers go only to whoever gave a command, with their remedy.
var answers = strings.Fields(`
	alive bad-request bmc-changed bmc-shared changed disturbed draining entry-gone foreign has-servers has-stopped in-job interrupted
	matches no-identity no-match not-alone not-in-maintenance not-locked not-met not-off plan-changed policy-ignored proved reads-off
	relaxed slow slow-store swapped testing unknown unreadable unseen`)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// explained returns the words in the first column of the runbook's tables.
func explained(t *testing.T) (words []string) {
	page, err := os.ReadFile(querytest.Path("docs/runbook.md"))
	must(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| ([*`][^|]+)\\| [^|]+\\| [^|]+\\|$").FindAllStringSubmatch(string(page), -1) {
		words = append(words, regexp.MustCompile(`[\w-]+`).FindAllString(row[1], -1)...)
	}
	return words
}

// codes returns the first argument of each reason.New, unless it is a variable or part of a refusal.
func codes(t *testing.T) (found []string) {
	constants, named := map[string]string{}, []string{}
	visit := func(n ast.Node) bool {
		if spec, ok := n.(*ast.ValueSpec); ok && len(spec.Values) == 1 {
			if text, ok := literal(spec.Values[0]); ok {
				constants[spec.Names[0].Name] = text
			}
		}
		call, ok := n.(*ast.CallExpr)
		if !ok {
			return true
		}
		if calls(call, "New") {
			if text, ok := literal(call.Args[0]); ok {
				found = append(found, text)
			} else {
				named = append(named, lastName(call.Args[0]))
			}
		}
		return !calls(call, "Refuse")
	}
	for _, dir := range sources {
		paths, err := filepath.Glob(querytest.Path("internal/" + dir + "/*.go"))
		if len(paths) == 0 {
			t.Fatalf("internal/%s has no code: %v", dir, err)
		}
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
			must(t, err)
			ast.Inspect(file, visit)
		}
	}
	for _, name := range named {
		if text, ok := constants[name]; ok {
			found = append(found, text)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func literal(e ast.Expr) (string, bool) {
	l, ok := e.(*ast.BasicLit)
	if !ok {
		return "", false
	}
	text, err := strconv.Unquote(l.Value)
	return text, err == nil
}

func lastName(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.SelectorExpr:
		return e.Sel.Name
	case *ast.Ident:
		return e.Name
	}
	return ""
}

func calls(call *ast.CallExpr, function string) bool {
	f, ok := call.Fun.(*ast.SelectorExpr)
	return ok && lastName(f.X) == "reason" && f.Sel.Name == function
}

func TestRunbookHasEachHoldAndWait(t *testing.T) {
	known := slices.Concat(explained(t), progress, answers)
	for _, code := range codes(t) {
		if !slices.Contains(known, code) {
			t.Errorf("docs/runbook.md has no row for %s; add one, or list the code in this file if nothing waits for it", code)
		}
	}
}

func TestEachAlertHasARowAndATest(t *testing.T) {
	tests, err := os.ReadFile("alerts_test.yaml")
	must(t, err)
	rows, alerts := explained(t), querytest.Alerts(t)
	for _, a := range alerts {
		if !slices.Contains(rows, a.Name) {
			t.Errorf("docs/runbook.md has no row for %s", a.Name)
		}
		if text := string(tests); !strings.Contains(text, "{alertname: "+a.Name+",") || !strings.Contains(text, "- alertname: "+a.Name+"\n") {
			t.Errorf("alerts_test.yaml does not show %s both quiet and firing", a.Name)
		}
	}
	for _, row := range rows {
		if strings.HasPrefix(row, "Lifeboat") && !slices.ContainsFunc(alerts, func(a querytest.Query) bool { return a.Name == row }) {
			t.Errorf("docs/runbook.md has a row for %s, which is no alert", row)
		}
	}
}

func TestQueriesNameRealCodes(t *testing.T) {
	made := codes(t)
	for _, q := range append(querytest.Alerts(t), querytest.Panels(t, "any")...) {
		for _, code := range q.Codes() {
			if !slices.Contains(made, code) {
				t.Errorf("%s: no reason has the code %s", q.Name, code)
			}
		}
	}
}
