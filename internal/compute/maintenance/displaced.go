package maintenance

import (
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

// Displaced is the stored record of a server that a move took out of its fault domain.
type Displaced struct {
	ServerID string    `json:"server_id"`
	Name     string    `json:"name"`
	Home     string    `json:"home"`
	Host     string    `json:"host"`
	Since    time.Time `json:"since"`
	// Why says what its return waits for.
	Why reason.Reason `json:"why,omitzero"`
	// Failures counts the returns that Nova failed, and NotBefore is when the next may be tried.
	Failures  int       `json:"failures,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Failed returns the record after a return that Nova could not carry out. A migration disturbs the guest, so the wait is long.
func (d Displaced) Failed(now time.Time, why reason.Reason) Displaced {
	wait := when.Doubled(10*time.Minute, d.Failures, 24*time.Hour)
	d.Failures, d.NotBefore = d.Failures+1, now.Add(wait)
	d.Why = reason.New("return-failed", "its return is tried again after %s: %s", wait, why.Text)
	return d
}
