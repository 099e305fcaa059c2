package groups

import (
	"strings"
	"testing"

	"lifeboat/internal/compute/inventory"
)

func TestApply(t *testing.T) {
	old := inventory.GroupSpec{Name: "web", Policy: inventory.AntiAffinity, MaxPerHost: 2}
	for name, c := range map[string]struct {
		update Update
		want   inventory.GroupSpec // zero if refused
	}{
		"rename":             {Update{Name: new("größe 2")}, inventory.GroupSpec{Name: "größe 2", Policy: old.Policy, MaxPerHost: 2}},
		"policy drops rule":  {Update{Policy: new(inventory.SoftAntiAffinity)}, inventory.GroupSpec{Name: "web", Policy: inventory.SoftAntiAffinity}},
		"no rule":            {Update{MaxPerHost: new(0)}, inventory.GroupSpec{Name: "web", Policy: old.Policy}},
		"nothing":            {},
		"unknown policy":     {update: Update{Policy: new(inventory.GroupPolicy("near"))}},
		"rule with affinity": {update: Update{Policy: new(inventory.Affinity), MaxPerHost: new(2)}},
		"negative rule":      {update: Update{MaxPerHost: new(-1)}},
		"empty name":         {update: Update{Name: new("")}},
		"padded name":        {update: Update{Name: new("web ")}},
		"control character":  {update: Update{Name: new("a\nb")}},
		"emoji":              {update: Update{Name: new("web 🚀")}},
		"long name":          {update: Update{Name: new(strings.Repeat("é", 256))}},
	} {
		got, problems := c.update.Apply(old)
		if refused := c.want.Name == ""; refused != (len(problems) > 0) || !refused && got != c.want {
			t.Errorf("%s: got %+v, %v", name, got, problems)
		}
	}
}

func TestCuresMeetThePolicy(t *testing.T) {
	members := []Member{{ID: "a", Host: "c1"}, {ID: "b", Host: "c2"}, {ID: "c", Host: "c2"}, {ID: "d", Host: "c2"}, {ID: "shelved"}}
	for spec, want := range map[inventory.GroupSpec]string{
		{Policy: inventory.Affinity}:                    "a>c2",
		{Policy: inventory.SoftAntiAffinity}:            "dc>",
		{Policy: inventory.AntiAffinity, MaxPerHost: 2}: "d>",
	} {
		if Breach(spec, members).IsZero() {
			t.Errorf("%+v counts as met", spec)
		}
		cure, got := Cures(Report{GroupSpec: spec, Members: members}, func(a, b Member) int { return strings.Compare(b.ID, a.ID) })[0], ""
		for _, m := range cure.Members {
			got += m.ID
		}
		if got += ">" + cure.To; got != want {
			t.Errorf("%+v is cured by %s, want %s", spec, got, want)
		}
	}
}
