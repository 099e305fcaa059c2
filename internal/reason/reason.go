// Package reason says why Lifeboat acts, waits or refuses.
package reason

import (
	"fmt"
	"strings"
)

// Reason has a stable code for programs and a sentence for people. One that
// an operator can do something about also has a remedy.
type Reason struct {
	Code   string `json:"code"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitempty"`
	// Subject names what stands in the way, when that is another object, such as an aggregate.
	Subject string `json:"subject,omitempty"`
}

// New formats a reason.
func New(code, format string, args ...any) Reason {
	return Reason{Code: code, Text: fmt.Sprintf(format, args...)}
}

// FromError makes a reason of an error of the form "cause; remedy", as those of the adapters are.
// An error that was wrapped may have gathered several remedies, and all are kept.
func FromError(code string, err error) Reason {
	text, remedy, _ := strings.Cut(err.Error(), "; ")
	return Reason{Code: code, Text: text, Remedy: remedy}
}

// Fix returns the reason with a remedy.
func (r Reason) Fix(format string, args ...any) Reason {
	r.Remedy = fmt.Sprintf(format, args...)
	return r
}

// IsZero reports that there is no reason.
func (r Reason) IsZero() bool { return r.Code == "" }

func (r Reason) String() string {
	if r.Remedy == "" {
		return r.Text
	}
	return r.Text + "; " + r.Remedy
}

// Refusal is the error for a request that changed nothing. It lists every blocker.
type Refusal struct {
	Blockers []Reason `json:"blockers"`
}

// Refuse returns a *Refusal, or nil without blockers.
func Refuse(blockers ...Reason) error {
	if len(blockers) == 0 {
		return nil
	}
	return &Refusal{Blockers: blockers}
}

func (r *Refusal) Error() string {
	lines := make([]string, len(r.Blockers))
	for i, b := range r.Blockers {
		lines[i] = b.String()
	}
	return strings.Join(lines, "\n")
}

// Count writes "1 server" or "2 servers".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
