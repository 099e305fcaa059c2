// Package querytest holds the alerts and the dashboard under deploy/ to the metrics that exist.
package querytest

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v3"
)

// Query is an alert's or a panel's.
type Query struct {
	Name, Expr string
	// Text is the summary or legend, which may name labels of the result.
	Text string
}

// Path returns that of a file in the repository.
func Path(name string) string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(here), "../../..", name)
}

func read[T any](t testing.TB, name string) (file T) {
	t.Helper()
	data, err := os.ReadFile(Path(name))
	if err == nil {
		err = yaml.Unmarshal(data, &file)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// Alerts returns one query for each.
func Alerts(t testing.TB) (all []Query) {
	type rule struct {
		Alert, Expr string
		Annotations struct{ Summary string }
	}
	for _, g := range read[struct{ Groups []struct{ Rules []rule } }](t, "deploy/prometheus/alerts.yaml").Groups {
		for _, r := range g.Rules {
			all = append(all, Query{r.Alert, r.Expr, r.Annotations.Summary})
		}
	}
	return all
}

// Panels returns the dashboard's queries, with a value in place of each of its variables.
func Panels(t testing.TB, job string) (all []Query) {
	type panel struct {
		Title   string
		Targets []struct {
			Expr   string
			Legend string `yaml:"legendFormat"`
		}
	}
	variables := strings.NewReplacer("$job", job, "$namespace", ".*", "$__rate_interval", "1m")
	for _, p := range read[struct{ Panels []panel }](t, "deploy/grafana/lifeboat.json").Panels {
		for _, target := range p.Targets {
			all = append(all, Query{p.Title, variables.Replace(target.Expr), target.Legend})
		}
	}
	return all
}

var (
	selector = regexp.MustCompile(`\b((?:lifeboat|process|go)_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)\s*(?:=~|!~|!=|=)\s*"([^"]*)"`)
	grouping = regexp.MustCompile(`\b(?:by|on|without|ignoring)\s*\(([^)]*)\)`)
	mention  = regexp.MustCompile(`\$labels\.(\w+)|\{\{(\w+)\}\}`)
	word     = regexp.MustCompile(`\w+`)

	// targetLabels are Prometheus's to add.
	targetLabels = []string{"job", "instance", "namespace"}
)

// Codes returns the values that a query compares the label code with.
func (q Query) Codes() (codes []string) {
	for _, m := range matcher.FindAllStringSubmatch(q.Expr, -1) {
		if m[1] == "code" {
			codes = append(codes, strings.Split(m[2], "|")...)
		}
	}
	return codes
}

// exports has the labels of each metric, and the values of each label.
type exports struct{ labels, values map[string][]string }

func gather(t testing.TB, from []prometheus.Gatherer) exports {
	e := exports{map[string][]string{}, map[string][]string{}}
	for _, g := range from {
		families, err := g.Gather()
		if err != nil {
			t.Fatal(err)
		}
		for _, f := range families {
			for _, m := range f.GetMetric() {
				labels := slices.Clone(targetLabels)
				for _, l := range m.GetLabel() {
					labels = append(labels, l.GetName())
					e.values[l.GetName()] = append(e.values[l.GetName()], l.GetValue())
				}
				if name := f.GetName(); m.GetHistogram() == nil {
					e.labels[name] = labels
				} else {
					e.labels[name+"_sum"], e.labels[name+"_count"], e.labels[name+"_bucket"] = labels, labels, append(labels, "le")
				}
			}
		}
	}
	return e
}

// Check fails for each metric, label or label value that a query names and that is not gathered.
// It takes the queries with a metric that mine accepts. Codes are too many to gather, and are left out.
func Check(t *testing.T, mine func(metric string) bool, from ...prometheus.Gatherer) {
	e, checked := gather(t, from), 0
	for _, q := range append(Alerts(t), Panels(t, "any")...) {
		selectors := selector.FindAllStringSubmatch(q.Expr, -1)
		if len(selectors) == 0 {
			t.Errorf("%s names none of Lifeboat's metrics", q.Name)
		}
		if slices.ContainsFunc(selectors, func(s []string) bool { return mine(s[1]) }) {
			checked++
			for _, s := range selectors {
				e.checkSelector(t, q, s[1], s[2])
			}
		}
	}
	if checked == 0 {
		t.Error("no query was checked")
	}
}

func (e exports) checkSelector(t *testing.T, q Query, metric, matchers string) {
	labels, exported := e.labels[metric]
	if !exported {
		t.Errorf("%s: %s is not exported", q.Name, metric)
		return
	}
	var named []string
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		named = append(named, m[1])
		for value := range strings.SplitSeq(m[2], "|") {
			if m[1] != "code" && !slices.Contains(targetLabels, m[1]) && !slices.Contains(e.values[m[1]], value) {
				t.Errorf("%s: no series has %s=%q", q.Name, m[1], value)
			}
		}
	}
	for _, g := range grouping.FindAllStringSubmatch(q.Expr, -1) {
		named = append(named, word.FindAllString(g[1], -1)...)
	}
	for _, m := range mention.FindAllStringSubmatch(q.Text, -1) {
		named = append(named, m[1]+m[2])
	}
	for _, label := range named {
		if !slices.Contains(labels, label) {
			t.Errorf("%s: %s has no label %s", q.Name, metric, label)
		}
	}
}
