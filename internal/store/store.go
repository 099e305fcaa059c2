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
	// List returns every record of a kind, in key order.
	List(ctx context.Context, kind string) ([]Record, error)
	// Write applies all of the changes or none. Nil means they are durable.
	Write(ctx context.Context, changes []Record) error
}
