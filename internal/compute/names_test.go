package compute

import (
	"maps"
	"testing"
)

func TestNamesFind(t *testing.T) {
	n := NewNames([]string{"c1.east.test", "c2", "c3.east.test", "c3.west.test", "c10.east.test"})
	for name, want := range map[string]string{
		"c1": "c1.east.test", "C1.East.Test.": "c1.east.test", "c2.east.test": "c2", "c3.west.test": "c3.west.test",
		"c3": "ambiguous-host", "c1.west.test": "no-such-host", "c": "no-such-host", "": "no-such-host",
	} {
		if host, problem := n.Find(name); host+problem.Code != want {
			t.Errorf("find(%q) = %q, %q; want %q", name, host, problem.Code, want)
		}
	}
}

func TestAssignRefusesToGuess(t *testing.T) {
	n := NewNames([]string{"c1", "c2.east.test", "c3"})
	got, problems := Assign(n, "fencing", map[string]int{
		"c1.east.test": 1, "c1.west.test": 2, // either could be c1
		"c2": 3, "c2.east.test": 4, // the exact name wins
		"c3": 5, "c9": 6,
	})
	if want := map[string]int{"c2.east.test": 4, "c3": 5}; !maps.Equal(got, want) || len(problems) != 2 {
		t.Errorf("got %v with problems %v; want %v with two", got, problems, want)
	}
}
