package probe

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A virtual address can move to this machine while Lifeboat runs.
const ownFor = 10 * time.Second

// Owns returns a test for the addresses at which this machine would answer its
// own probe: those of its interfaces, all of loopback, and the unspecified ones.
func Owns() (func(netip.Addr) bool, error) {
	own, err := interfaceAddrs()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	listed := time.Now()
	return func(addr netip.Addr) bool {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(listed) >= ownFor {
			listed = time.Now()
			if fresh, err := interfaceAddrs(); err == nil { // else the last list is the best there is
				own = fresh
			}
		}
		addr = addr.Unmap().WithZone("")
		return addr.IsLoopback() || addr.IsUnspecified() || own[addr]
	}, nil
}

func interfaceAddrs() (map[netip.Addr]bool, error) {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w; allow Lifeboat to open netlink sockets", err)
	}
	own := map[netip.Addr]bool{}
	for _, a := range addrs {
		if network, ok := a.(*net.IPNet); ok {
			if addr, ok := netip.AddrFromSlice(network.IP); ok {
				own[addr.Unmap()] = true
			}
		}
	}
	return own, nil
}
