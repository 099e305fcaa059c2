package seeded

import (
	"strings"
	"testing"
)

func TestShrinkingKeepsOnlyWhatFails(t *testing.T) {
	story := strings.Repeat("noise here\n", 9) + "crash c1 slowly\n" + strings.Repeat("more noise\n", 20) + "then kill it\nthe end\n"
	got := shrink(story, func(s string) bool { return strings.Contains(s, "crash c1") && strings.Contains(s, "kill") })
	if want := "crash c1\nkill\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailuresDifferInKindByTheirWordsAlone(t *testing.T) {
	if a, b := kind("a1 runs on c2 at 1.5s\nlog"), kind("pair-2 runs on c10 at 3m0s"); a != b {
		t.Errorf("%q and %q differ", a, b)
	}
	if kind("c1 is off") == kind("c1 is on") || kind("") == kind("c1") {
		t.Error("two kinds are taken for one")
	}
}
