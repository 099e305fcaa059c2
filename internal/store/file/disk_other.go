//go:build !linux

package file

import (
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
)

func allocate(*os.File, int64) error { return errors.ErrUnsupported }

func forgetPages(*bolt.Tx) {}

func revoke(_, _ uintptr) {}
