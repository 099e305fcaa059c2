package compute

import (
	"slices"
	"strings"

	"lifeboat/internal/reason"
)

// Names matches host names as people write them to Nova's, which may be short or full.
type Names struct {
	exact map[string][]string
	short map[string][]string
}

func fold(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// NewNames takes the names that Nova uses.
func NewNames(hosts []string) Names {
	n := Names{exact: map[string][]string{}, short: map[string][]string{}}
	for _, host := range hosts {
		short, _, _ := strings.Cut(fold(host), ".")
		n.exact[fold(host)] = append(n.exact[fold(host)], host)
		n.short[short] = append(n.short[short], host)
	}
	return n
}

// Find returns the one host that a name can mean. Two full names that differ never match.
func (n Names) Find(name string) (string, reason.Reason) {
	short, _, full := strings.Cut(fold(name), ".")
	found := n.exact[fold(name)]
	switch {
	case slices.Contains(found, name):
		return name, reason.Reason{}
	case len(found) > 0:
	case full:
		found = n.exact[short]
	default:
		found = n.short[short]
	}
	switch len(found) {
	case 0:
		return "", reason.New("no-such-host", "%q is not a compute host in Nova", name).
			Fix("use a name that `openstack compute service list` shows")
	case 1:
		return found[0], reason.Reason{}
	}
	return "", reason.New("ambiguous-host", "%q could be any of %s", name, strings.Join(slices.Sorted(slices.Values(found)), ", ")).
		Fix("use the full name")
}

// Assign gives each host its entry from a map keyed by written names. An exact
// name wins; a host that two other entries could mean gets neither.
func Assign[T any](n Names, section string, entries map[string]T) (map[string]T, []reason.Reason) {
	var problems []reason.Reason
	keys := map[string][]string{}
	for key := range entries {
		host, problem := n.Find(key)
		if !problem.IsZero() {
			problem.Text = "an entry under " + section + " is not used: " + problem.Text
			problems = append(problems, problem)
			continue
		}
		keys[host] = append(keys[host], key)
	}
	assigned := make(map[string]T, len(keys))
	for host, written := range keys {
		if i := slices.IndexFunc(written, func(key string) bool { return fold(key) == fold(host) }); i >= 0 || len(written) == 1 {
			assigned[host] = entries[written[max(i, 0)]]
			continue
		}
		slices.Sort(written)
		problems = append(problems, reason.New("ambiguous-host", "entries %s under %s could each mean %s, so none is used", strings.Join(written, ", "), section, host).
			Fix("keep one, named as Nova names the host"))
	}
	slices.SortFunc(problems, func(a, b reason.Reason) int { return strings.Compare(a.Text, b.Text) })
	return assigned, problems
}
