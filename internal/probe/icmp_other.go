//go:build !linux

package probe

// Only Linux is known to report every local drop, which would otherwise pass for silence.
func newPinger() (asker, error) { return nil, errForbidden }
