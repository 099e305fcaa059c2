package file

import (
	"os"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// allocate gives the file's first size bytes their blocks, and leaves its length to bbolt.
func allocate(f *os.File, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
}

// forgetPages unmaps what has been read, so that one look at the history does not stay in the process's memory.
func forgetPages(tx *bolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED) // it is only advice
}

// revoke makes each later read of a mapping fault.
func revoke(mapping, size uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MPROTECT, mapping, size, unix.PROT_NONE) // if it fails, /healthz shows the hang
}
