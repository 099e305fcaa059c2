package beacon

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"lifeboat/internal/reason"
)

const (
	minKeySize     = 16
	maxKeyFileSize = 4096
	// KeyRemedy says how to mend a key file.
	KeyRemedy = "put the hosts' key in it as hex, such as `openssl rand -hex 32` prints, and let this user read it"
)

type key []byte

func (k key) sign(body []byte) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write(body)
	return mac.Sum(nil)
}

// KeyFiles name the keys that sign heartbeats. Either verifies.
type KeyFiles struct {
	Current string
	// Previous may be missing or empty, which is how a rotation ends.
	Previous string
}

// Check says what is wrong with each file.
func (f KeyFiles) Check() (current, previous error) {
	_, current, previous = f.read()
	return current, previous
}

var errNoKey = errors.New("holds no key")

// read returns the keys that are good.
func (f KeyFiles) read() (keys []key, current, previous error) {
	add := func(path string) error {
		k, err := readKey(path)
		if err == nil {
			keys = append(keys, k)
		}
		return err
	}
	if current = add(f.Current); f.Current == "" {
		current = errors.New("no key file is named")
	}
	if previous = add(f.Previous); errors.Is(previous, fs.ErrNotExist) || errors.Is(previous, errNoKey) {
		previous = nil
	}
	return keys, current, previous
}

func readKey(path string) (key, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxKeyFileSize) {
		return nil, fmt.Errorf("%s is not a regular file of at most %d bytes", path, maxKeyFileSize)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k, err := hex.DecodeString(strings.Join(strings.Fields(strings.TrimPrefix(string(data), "\uFEFF")), ""))
	switch {
	case err != nil: // which would quote a part of the key
		return nil, fmt.Errorf("%s is not pairs of hex digits in UTF-8", path)
	case len(k) == 0:
		return nil, fmt.Errorf("%s %w", path, errNoKey)
	case len(k) < minKeySize:
		return nil, fmt.Errorf("%s holds %s, and a key needs %d or more", path, reason.Count(len(k), "byte"), minKeySize)
	}
	return k, nil
}

// keyring follows the key files. Those who verify never wait for a disk.
type keyring struct {
	log   *slog.Logger
	state atomic.Pointer[keyState]

	mu    sync.Mutex
	files KeyFiles
	// sound is the keys as they were when both files were last good.
	sound []key
}

type keyState struct {
	keys    []key
	warning reason.Reason
}

func (r *keyring) use(files KeyFiles) {
	r.mu.Lock()
	r.files = files
	r.mu.Unlock()
	r.reread()
}

func (r *keyring) reread() {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys, current, previous := r.files.read()
	next := &keyState{keys: keys}
	if err := errors.Join(current, previous); err == nil {
		r.sound = keys
	} else {
		// Halfway through a rotation, hosts sign with old keys and new.
		next.keys = slices.Concat(keys, r.sound)
		effect := "heartbeats are checked with the keys that could be read, now or before"
		if len(next.keys) == 0 {
			effect = "every heartbeat is dropped"
		}
		next.warning = reason.New("heartbeat-key", "%s, so %s", strings.ReplaceAll(err.Error(), "\n", ", and "), effect).Fix(KeyRemedy)
	}
	switch old, w := r.state.Swap(next).warning, next.warning; {
	case w == old:
	case w.IsZero():
		r.log.Info("the heartbeat keys are good again")
	default:
		r.log.Warn(w.Text, "code", w.Code, "remedy", w.Remedy)
	}
}
