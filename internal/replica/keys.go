package replica

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/store"
)

const (
	// maxKeys is well above any number of replicas. One whose key was pushed out publishes it again.
	maxKeys = 32
	// rereadEvery bounds the load that strangers can put on the store by connecting.
	rereadEvery = 100 * time.Millisecond
)

// newCertificate makes a key that never leaves this process. Only its fingerprint is ever judged.
func newCertificate() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func fingerprint(certificate []byte) string {
	sum := sha256.Sum256(certificate)
	return hex.EncodeToString(sum[:])
}

// keyList is the fingerprints of the replicas that may pass commands on. They are kept
// as the contact of a lease that nobody holds, since followers may write no records.
type keyList struct {
	leases store.Leases
	name   string

	known  atomic.Pointer[[]string]
	mu     sync.Mutex // one read at a time
	readAt time.Time
}

func (k *keyList) publish(ctx context.Context, key string) error {
	for {
		list, err := k.leases.ReadLease(ctx, k.name)
		keys := strings.Fields(list.Contact)
		if err != nil || slices.Contains(keys, key) {
			return err
		}
		list.Contact = strings.Join(append([]string{key}, keys[:min(len(keys), maxKeys-1)]...), " ")
		if _, err := k.leases.SwapLease(ctx, k.name, list); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

func (k *keyList) has(key string) bool {
	known := k.known.Load()
	return known != nil && slices.Contains(*known, key)
}

func (k *keyList) admit(key string) error {
	if k.has(key) {
		return nil
	}
	if err := k.readSince(time.Now()); err != nil {
		return err
	}
	if !k.has(key) {
		return errors.New("its key is not in the store, so it is no replica")
	}
	return nil
}

// readSince lets one read serve all who were waiting when it began.
func (k *keyList) readSince(asked time.Time) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.readAt.After(asked) {
		return nil
	}
	time.Sleep(time.Until(k.readAt.Add(rereadEvery)))
	k.readAt = time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	list, err := k.leases.ReadLease(ctx, k.name)
	if err == nil {
		keys := strings.Fields(list.Contact)
		k.known.Store(&keys)
	}
	return err
}
