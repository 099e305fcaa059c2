package main

import "testing"

func TestEveryRemovalStillApplies(t *testing.T) {
	all, err := removals("*")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range all {
		if _, err := r.edited("../.."); err != nil {
			t.Error(err)
		}
	}
}
