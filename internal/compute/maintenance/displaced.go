package maintenance

import (
	"time"

	"lifeboat/internal/reason"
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
}
