//go:build e2e

// Package e2e fails hosts of the lab under the real binary. It needs root.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"lifeboat/e2e/harness"
)

var (
	lab    *harness.Lab
	binary func() (string, error)
)

func TestMain(m *testing.M) {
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
	m.Run()
	return lab.Reset(ctx)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
