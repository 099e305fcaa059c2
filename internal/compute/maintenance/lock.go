package maintenance

import "time"

// Lock is the stored record of a host that takes no new servers.
type Lock struct {
	Host string    `json:"host"`
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	Note string    `json:"note,omitempty"`
	// Maintenance means that the host is never fenced.
	Maintenance bool `json:"maintenance,omitempty"`
}
