//go:build !linux

package gate

import (
	"errors"
	"net/netip"
	"time"
)

// Gate exists only on Linux.
type Gate struct{}

// Absent is always nil.
func Absent(netip.Addr) error { return nil }

// New always fails.
func New() (*Gate, error) { return nil, errors.ErrUnsupported }

func (*Gate) Exists(Subject) bool           { return false }
func (*Gate) Open(Subject, time.Time) error { return errors.ErrUnsupported }
func (*Gate) Remove(Subject) error          { return errors.ErrUnsupported }
func (*Gate) Close() error                  { return nil }
