//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"lifeboat/internal/api"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

// The bounds of each history, as docs/replicas.md states them.
const (
	maxRecords = 1000
	maxBytes   = 8 << 20
	// copyPrefix puts a key before every real one, so that copies are dropped first.
	copyPrefix = "0-copy-"
)

var histories = []struct{ name, owner, kind string }{
	{"incidents", "compute", "compute-history"}, {"jobs", "compute", "compute-job-history"}, {"audit entries", "audit", "audit-1"},
}

// age leaves a daemon running on a store as months of use would leave it. Real faults would take
// hours to fill the histories, and until then the store must grow. So a few real records are copied.
func (s *stage) age(ctx context.Context) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	var group errgroup.Group
	for n, f := range []fault{powerLoss, powerLoss, drain} {
		group.Go(func() error { return f.run(s, ctx, rand.New(rand.NewPCG(*seed, uint64(len(lanes)+n)))) })
	}
	group.Go(func() (err error) {
		for i := 0; i < maxRecords && err == nil; i++ {
			_, err = s.client.Resume(ctx, api.ResumeRequest{Host: s.Hosts[i%hosts]})
		}
		return err
	})
	if err := errors.Join(group.Wait(), s.Daemon.Terminate()); err != nil {
		return err
	}
	err := s.eachHistory(ctx, func(name string, into store.Store, made []store.Record) error {
		if len(made) == 0 {
			return fmt.Errorf("the first faults left no %s", name)
		}
		for n, size := len(made), sizeOf(made); n < maxRecords; n++ {
			r := made[n%len(made)]
			if size += len(r.Value); size > maxBytes {
				break
			}
			// One at a time, as the daemon would, since that decides how the file is laid out.
			r.Key = fmt.Sprintf("%s%04d", copyPrefix, n)
			if err := into.Write(ctx, []store.Record{r}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.start(ctx)
}

func (s *stage) start(ctx context.Context) error {
	if err := s.Daemon.Start(); err != nil {
		return err
	}
	return s.AwaitWitnesses(ctx, patience)
}

// eachHistory needs the daemon stopped.
func (s *stage) eachHistory(ctx context.Context, f func(name string, in store.Store, records []store.Record) error) error {
	db, err := file.Open(s.Daemon.StoreDir())
	if err != nil {
		return err
	}
	for _, h := range histories {
		lease, _ := db.ReadLease(ctx, h.owner) // List meets the same error
		in := db.Records(h.owner, lease.Term)
		records, failed := in.List(ctx, h.kind)
		if failed == nil {
			failed = f(h.name, in, records)
		}
		err = errors.Join(err, failed)
	}
	return errors.Join(err, db.Close())
}

func sizeOf(records []store.Record) (size int) {
	for _, r := range records {
		size += len(r.Value)
	}
	return size
}

// checkBounds fails unless each history is at one of its bounds, and within both.
func (s *stage) checkBounds(ctx context.Context, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer fmt.Fprintln(out)
	defer table.Flush()
	fmt.Fprintln(table, "HISTORY\tRECORDS\tCOPIES LEFT\tMiB")
	return s.eachHistory(ctx, func(name string, _ store.Store, records []store.Record) error {
		n, size, copies := len(records), sizeOf(records), 0
		for _, r := range records {
			if strings.HasPrefix(r.Key, copyPrefix) {
				copies++
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%.1f\n", name, n, copies, float64(size)/mib)
		if n > maxRecords || size > maxBytes || n < maxRecords && size < maxBytes*9/10 {
			return fmt.Errorf("%s are not at their bound", name)
		}
		return nil
	})
}
