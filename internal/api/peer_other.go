//go:build !linux

package api

import (
	"net"
	"os"
)

// peerUID names the daemon's own user, since nobody else but root can open the socket.
func peerUID(*net.UnixConn) (int, error) { return os.Getuid(), nil }
