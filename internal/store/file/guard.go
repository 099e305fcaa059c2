package file

import (
	"cmp"
	"errors"
	"os"
	"runtime/debug"
	"time"
)

const (
	// mapSize is address space only. The file may not outgrow it, so bbolt's mapping stays in one place.
	mapSize = 1 << 30
	// slowAfter is when a transaction is taken to be looping, if the file is damaged.
	slowAfter = 100 * time.Millisecond
)

// guard turns the panics, memory faults and endless loops with which bbolt meets damage that no survey has seen into errors.
func (s *Store) guard(f func() error) (err error) {
	mapping, done, found := s.db.Info().Data, make(chan struct{}), make(chan error, 1)
	watchdog := time.AfterFunc(slowAfter, func() { found <- interrupt(s.file, mapping, done) })
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if close(done); !watchdog.Stop() {
			s.wrecked = <-found
		}
		if r := recover(); r != nil {
			s.wrecked = cmp.Or(s.wrecked, damage("%v", r))
		}
		err = cmp.Or(s.wrecked, err)
	}()
	return f()
}

// interrupt makes a slow transaction fault at its next read, if the file is damaged.
func interrupt(f *os.File, mapping uintptr, done <-chan struct{}) error {
	for pause := slowAfter; ; pause *= 2 {
		// One survey may have read a header just as it was written.
		if _, err := survey(f); errors.Is(err, errDamaged) {
			if _, err = survey(f); errors.Is(err, errDamaged) {
				revoke(mapping, mapSize)
				return err
			}
		}
		select {
		case <-done:
			return nil
		case <-time.After(pause):
		}
	}
}
