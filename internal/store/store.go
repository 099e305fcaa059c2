// Package store defines where records outlive the process.
package store

import "context"

// Record is one stored value. Its owner chooses the encoding and versions it.
type Record struct {
	Kind  string
	Key   string
	Value []byte // nil in a write deletes the record
}

// Store keeps records by kind and key.
type Store interface {
	// List returns every record of a kind, in key order. With no kind it returns all, by kind and key.
	List(ctx context.Context, kind string) ([]Record, error)
	// Write applies all of the changes or none. Nil means they are durable.
	Write(ctx context.Context, changes []Record) error
}

// Backend is a place for leases, and for the records that belong to each lease's holder.
type Backend interface {
	Leases
	// Records returns the records kept under a lease's name. Anyone may list them. A write
	// fails with ErrConflict, and changes nothing, once the lease has a later term than the one given.
	Records(name string, term uint64) Store
	Close() error
}

// Faulty is a store that can know of a fault before it is next written.
type Faulty interface {
	// Fault returns why a write would fail, or nil. It does not block.
	Fault() error
}

// Fault returns what s knows against itself, if it is Faulty.
func Fault(s Store) error {
	if f, ok := s.(Faulty); ok {
		return f.Fault()
	}
	return nil
}
