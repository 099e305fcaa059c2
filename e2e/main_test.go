//go:build e2e

// Package e2e fails hosts of the lab under the real binary. It needs root.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"lifeboat/e2e/harness"
)

var (
	// lab is the first. Tests that are not parallel have it to themselves, and all labs' hosts have its hosts' names.
	lab    *harness.Lab
	labs   *pool
	binary func() (string, error)
)

var (
	labCount = flag.Int("labs", 3, "run stories on this many labs at once; each takes 2 GiB")
	slow     = flag.Bool("slow", false, "also run the repeats and waits that add minutes")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "lifeboat-e2e")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if lab, err = harness.OpenLab(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	if len(lab.Hosts) != 6 {
		return fmt.Errorf("the tests need a lab of 6 hosts, and %s has %d", lab.Dir, len(lab.Hosts))
	}
	binary = sync.OnceValues(func() (string, error) { return lab.Build(ctx, dir) })
	// Stories wait for a lab, not for a processor.
	if err := flag.Set("test.parallel", "100"); err != nil {
		return err
	}
	labs = newPool(lab, *labCount)
	m.Run()
	return labs.close()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
