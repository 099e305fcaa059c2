package marks

import "testing"

func TestTagged(t *testing.T) {
	for key, want := range map[string]bool{
		"evacuable": true, "EVACUABLE": true, "trait:evacuable": true, "ha-evacuable": true, "evacuable_vm": true,
		"not-evacuable": false, "non_evacuable": false, "unevacuable": false, "evacuables": false, "do not: evacuable": false, "": false,
	} {
		if got := Tagged("evacuable", nil, map[string]string{key: " True "}); got != want {
			t.Errorf("key %q: got %t", key, got)
		}
		if got := Tagged("evacuable", []string{key}, nil); got != want {
			t.Errorf("tag %q: got %t", key, got)
		}
	}
	if Tagged("evacuable", []string{"evacuable=false", "evacuable:no", "evacuable=0", "evacuable-off", "evacuable-never"}, map[string]string{"evacuable": "false"}) {
		t.Error("a denial counts as a tag")
	}
	if Tagged("", []string{""}, map[string]string{"": "true"}) {
		t.Error("an empty tag matches")
	}
}
