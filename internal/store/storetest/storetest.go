// Package storetest is the contract that every store.Backend must meet.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"lifeboat/internal/store"
)

// Open connects to one store, as a starting process would. The contract closes it before it opens it again.
type Open func() store.Backend

// Run checks the contract. Each call of fresh gives an empty store.
func Run(t *testing.T, fresh func(*testing.T) Open) {
	for name, test := range map[string]func(subject){
		"lists one kind in key order":    listsInOrder,
		"replaces and deletes":           replacesAndDeletes,
		"keeps any bytes":                keepsAnyBytes,
		"shares no memory with a caller": sharesNoMemory,
		"applies all changes or none":    allOrNone,
		"heeds a cancelled context":      heedsContext,
		"never shows half of a write":    isolatesWrites,
		"keeps names apart":              keepsNamesApart,
		"refuses an earlier term":        refusesEarlierTerm,
		"swaps a lease by its revision":  swapsLease,
		"lets one of many take a lease":  oneWinner,
		"wakes whoever awaits a lease":   wakesWaiter,
	} {
		t.Run(name, func(t *testing.T) {
			backend := fresh(t)()
			defer backend.Close()
			test(lead(t, backend))
		})
	}
	t.Run("outlives the process, at full size", func(t *testing.T) { outlives(t, fresh(t)) })
}

type subject struct {
	*testing.T
	backend store.Backend
	store   store.Store
}

func record(kind, key, value string) store.Record {
	return store.Record{Kind: kind, Key: key, Value: []byte(value)}
}

func (s subject) write(changes ...store.Record) {
	s.Helper()
	if err := s.store.Write(s.Context(), changes); err != nil {
		s.Fatal(err)
	}
}

func (s subject) want(kind string, want ...store.Record) []store.Record {
	s.Helper()
	got, err := s.store.List(s.Context(), kind)
	if err != nil {
		s.Fatal(err)
	}
	if len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		s.Fatalf("List(%q) = %.40q, want %.40q", kind, got, want)
	}
	return got
}

func listsInOrder(s subject) {
	s.want("host")
	s.write(record("host", "b", "2"), record("hosts", "a", "x"), record("host", "a9", "1"), record("host", "a10", "0"))
	s.want("host", record("host", "a10", "0"), record("host", "a9", "1"), record("host", "b", "2"))
	s.want("meta")
	s.want("", record("host", "a10", "0"), record("host", "a9", "1"), record("host", "b", "2"), record("hosts", "a", "x"))
}

func replacesAndDeletes(s subject) {
	s.write(record("k", "a", "1"), record("k", "b", "1"))
	s.write()
	s.write(record("k", "a", "2"), record("k", "a", "3"), store.Record{Kind: "k", Key: "b"}, store.Record{Kind: "none", Key: "c"})
	s.want("k", record("k", "a", "3"))
}

func keepsAnyBytes(s subject) {
	all := []store.Record{
		record("k", "../a/b", "\x00\xff\n"),
		record("k", "empty", ""),
		record("k", "large", strings.Repeat("x", 256<<10)),
		record("k", "höst 1", "é"),
	}
	s.write(all...)
	s.want("k", all[0], all[1], all[3], all[2])
}

func sharesNoMemory(s subject) {
	r := record("k", "a", "1")
	s.write(r)
	r.Value[0] = '2'
	s.want("k", record("k", "a", "1"))[0].Value[0] = '3'
	s.want("k", record("k", "a", "1"))
}

func allOrNone(s subject) {
	s.write(record("k", "a", "1"))
	if s.store.Write(s.Context(), []store.Record{record("k", "a", "2"), record("k", "", "no key")}) == nil {
		s.Fatal("a record without a key was accepted")
	}
	s.want("k", record("k", "a", "1"))
}

func heedsContext(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	if s.store.Write(ctx, []store.Record{record("k", "a", "1")}) == nil {
		s.Error("Write succeeded")
	}
	if _, err := s.store.List(ctx, "k"); err == nil {
		s.Error("List succeeded")
	}
	s.want("k")
}

func isolatesWrites(s subject) {
	var wg sync.WaitGroup
	for writer := range 4 {
		wg.Go(func() {
			for round := range 5 {
				v := fmt.Sprint(writer, round)
				if err := s.store.Write(s.Context(), []store.Record{record("k", "a", v), record("k", "b", v)}); err != nil {
					s.Error(err)
				}
				got, err := s.store.List(s.Context(), "k")
				if err != nil || len(got) != 2 || !bytes.Equal(got[0].Value, got[1].Value) {
					s.Errorf("List = %q, %v; want two equal values", got, err)
				}
			}
		})
	}
	wg.Wait()
}
