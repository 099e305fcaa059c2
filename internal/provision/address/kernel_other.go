//go:build !linux

package address

import (
	"context"
	"errors"
	"net"
	"time"
)

var (
	errInterrupted = errors.New("listing interrupted")
	errNeedsLinux  = errors.New("holding an address needs Linux")
)

type linkConn struct{}

func promoteSecondaries(int) error                  { return errNeedsLinux }
func openLink(int, uint16) (*linkConn, error)       { return nil, errNeedsLinux }
func (*linkConn) close()                            {}
func (*linkConn) send(context.Context, frame) error { return errNeedsLinux }
func (*linkConn) receive(context.Context, time.Duration, func(net.HardwareAddr, []byte) bool) error {
	return errNeedsLinux
}
