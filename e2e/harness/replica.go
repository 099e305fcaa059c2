//go:build linux

package harness

import (
	"context"
	"net"
	"os"
	"strings"
	"sync"
)

// NewReplica is NewDaemon for one of several. Store is the lines of lifeboat.yaml that name the shared store.
func (l *Lab) NewReplica(binary, dir, node, store string, config Config) (*Daemon, error) {
	d, err := l.NewDaemon(binary, dir, config)
	if err != nil {
		return nil, err
	}
	d.env = append(d.env, "NODE_NAME="+node)
	text, err := os.ReadFile(d.ConfigFile())
	if err != nil {
		return nil, err
	}
	shared := strings.Replace(string(text), "store: file://"+d.StoreDir(), store+"\nreplicas: {listen: \"127.0.0.1:0\"}", 1)
	return d, os.WriteFile(d.ConfigFile(), []byte(shared), 0o600)
}

// Wire relays TCP on loopback. While it is cut it passes nothing and refuses nothing, and
// what was sent meanwhile arrives when it is mended, as after a partition.
type Wire struct {
	Address string
	open    sync.RWMutex // locked while cut
}

// NewWire relays to an address until ctx ends.
func NewWire(ctx context.Context, to string) (*Wire, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { l.Close() })
	w := &Wire{Address: l.Addr().String()}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go w.carry(near, far)
			go w.carry(far, near)
		}
	}()
	return w, nil
}

func (w *Wire) carry(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		w.open.RLock()
		_, writeErr := to.Write(buffer[:n])
		w.open.RUnlock()
		if readErr != nil || writeErr != nil {
			return
		}
	}
}

// Cut stops the traffic until mend is called.
func (w *Wire) Cut() (mend func()) {
	w.open.Lock()
	return w.open.Unlock
}
