package keepalived

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// lock keeps a second reader away, since each line goes to only one. It ends with the process.
// It is on a file of its own because keepalived replaces the FIFO, and that file is never removed.
func lock(fifo string) (*os.File, error) {
	if target, err := filepath.EvalSymlinks(fifo); err == nil {
		fifo = target
	}
	// Any user may read it, or one dry run as root would keep the service out for good.
	file, err := os.OpenFile(fifo+".lock", os.O_RDONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the FIFO: %w; let Lifeboat's user read that file, and write in its folder", err)
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another Lifeboat reads %s, and two would each miss transitions; stop it first, even if either is a dry run", fifo)
	}
	return nil, fmt.Errorf("cannot lock %s: %w; put the FIFO on a local file system", file.Name(), err)
}
