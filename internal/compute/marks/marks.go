// Package marks reads and writes the words by which people and HA tools leave
// notes in Nova: tags, metadata keys and disable reasons.
package marks

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"lifeboat/internal/compute/inventory"
)

// Stage is how far a disable reason says that a recovery has come.
type Stage int

// None is a service that is enabled, or disabled for another reason.
const (
	None Stage = iota
	Recovering
	Complete
	Failed
)

// Marker is one kind of disable reason: Prefix, a time, Suffix.
type Marker struct {
	Stage          Stage
	Kdump          bool
	Prefix, Suffix string
}

// Dialect is one tool's words. Lifeboat's own are understood under every dialect.
type Dialect struct {
	Name string
	// Markers are read by substring. The first that suits is written.
	Markers []Marker
	// Stamp is the layout of the time in a marker.
	Stamp string
	// LockReason marks the locks that the tool puts on servers while it moves them.
	LockReason string
	// The metadata keys for a server's priority and restart group, and an aggregate's limit.
	Priority, RestartGroup, MaxFailures string
}

// Native returns Lifeboat's own dialect.
func Native() Dialect { return native }

var native = Dialect{
	Name:     "lifeboat",
	Markers:  []Marker{{Stage: Recovering, Prefix: "lifeboat: recovering since "}},
	Stamp:    time.RFC3339,
	Priority: "lifeboat:priority", RestartGroup: "lifeboat:restart_group", MaxFailures: "lifeboat:max_failures",
}

// Read returns the marker on a service.
func (d Dialect) Read(f inventory.Flags) Marker {
	if f.Disabled {
		for _, m := range slices.Concat(d.Markers, native.Markers) {
			if strings.Contains(f.DisabledReason, strings.TrimSpace(m.Prefix)) && strings.Contains(f.DisabledReason, m.Suffix) {
				return m
			}
		}
	}
	return Marker{}
}

// For returns the marker that comes closest to a stage.
func (d Dialect) For(stage Stage, kdump bool) Marker {
	for _, want := range []Marker{{Stage: stage, Kdump: kdump}, {Stage: stage}} {
		if i := slices.IndexFunc(d.Markers, func(m Marker) bool { return m.Stage == want.Stage && m.Kdump == want.Kdump }); i >= 0 {
			return d.Markers[i]
		}
	}
	return d.Markers[0]
}

// Write returns a marker's disable reason.
func (d Dialect) Write(m Marker, at time.Time) string {
	return m.Prefix + at.UTC().Format(d.Stamp) + m.Suffix
}

// Lookup returns the first value that one of the maps has for a key, in this dialect or the native one.
func (d Dialect) Lookup(key func(Dialect) string, fields ...map[string]string) string {
	for _, f := range fields {
		for _, name := range []string{key(d), key(native)} {
			if value := strings.TrimSpace(f[name]); value != "" {
				return value
			}
		}
	}
	return ""
}

// The keys by which a server or its flavor says what it wants, and an aggregate that it is a fault domain.
const (
	restartCrashedKey = "lifeboat:restart_crashed"
	recoveryActionKey = "lifeboat:recovery_action"
	faultDomainKey    = "lifeboat:fault_domain"
)

func setting(s inventory.Server, key string) string {
	return strings.ToLower(cmp.Or(strings.TrimSpace(s.Metadata[key]), strings.TrimSpace(s.Flavor.Specs[key])))
}

// StaysStopped reports that a server which goes down is not to be started again.
func StaysStopped(s inventory.Server) bool {
	return strings.Contains(setting(s, recoveryActionKey), "stop")
}

// RestartsCrashed reports that a server's guest is to be restarted when it crashes. All is the cloud's default.
func RestartsCrashed(s inventory.Server, all bool) bool {
	if word := setting(s, restartCrashedKey); word != "" {
		all = slices.Contains(affirmations, word)
	}
	return all && !StaysStopped(s)
}

// FaultDomain returns the domain that an aggregate stands for, if any.
func FaultDomain(a inventory.Aggregate) string {
	switch name := strings.TrimSpace(a.Metadata[faultDomainKey]); {
	case slices.Contains(affirmations, strings.ToLower(name)) && name != "1":
		return a.Name
	case slices.Contains(negations, strings.ToLower(name)):
		return ""
	default:
		return name
	}
}

var affirmations = []string{"true", "yes", "on", "1"}

var negations = []string{"no", "not", "non", "never", "un", "false", "off"}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// Says reports that text holds a phrase as whole words, and does not negate it:
// "trait:evacuable" says evacuable, but "not-evacuable" and "unreserved" say nothing.
func Says(text, phrase string) bool {
	have, want := words(text), words(phrase)
	for i := 0; len(want) > 0 && i+len(want) <= len(have); i++ {
		negated := slices.ContainsFunc(have[:i], func(w string) bool { return slices.Contains(negations, w) })
		if !negated && slices.Equal(have[i:i+len(want)], want) {
			return true
		}
	}
	return false
}

// Tagged reports a tag that says tag, or a key that does and is set to true.
func Tagged(tag string, tags []string, fields map[string]string) bool {
	for key, value := range fields {
		if strings.EqualFold(strings.TrimSpace(value), "true") && Says(key, tag) {
			return true
		}
	}
	// A tag has no value, so people write one into it, as in "evacuable=false".
	denies := func(word string) bool { return word == "0" || slices.Contains(negations, word) }
	return slices.ContainsFunc(tags, func(t string) bool {
		return strings.EqualFold(t, tag) && tag != "" || Says(t, tag) && !slices.ContainsFunc(words(t), denies)
	})
}

// Reserved reports that an admin keeps a host disabled as a spare.
func Reserved(f inventory.Flags) bool {
	return f.Disabled && !f.ForcedDown && Says(f.DisabledReason, "reserved")
}
