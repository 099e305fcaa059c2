package images

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// reserve is left free, because a holder that cannot write to the folder gives up its lease.
const reserve = 32 << 20

// workspace is the right to change one image. Every change that others can see
// is a rename into or out of a private folder, by path. Whoever starts later
// takes that folder away, so the file system itself refuses a process that
// wakes up after losing its turn.
type workspace struct {
	// images is html/images.
	images string
	// base outlives the workspace, and keeps unfinished downloads.
	base    string
	private string
}

const privatePrefix = "work-"

func imagesDir(shared string) string { return filepath.Join(shared, "html", "images") }

func claim(shared, name string) (*workspace, error) {
	// Not in shared/tmp: html/images may be a volume of its own, and a rename cannot leave one.
	w := &workspace{images: imagesDir(shared), base: filepath.Join(imagesDir(shared), ".downloads", name)}
	w.private = filepath.Join(w.base, privatePrefix+rand.Text())
	for _, dir := range []string{shared, filepath.Dir(w.images), w.images, filepath.Dir(w.base), w.base, w.private} {
		if err := mkdirReadable(dir); err != nil {
			return nil, err
		}
	}
	if err := w.discardAll(privatePrefix); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// mkdirReadable ignores the umask, since Ironic and its web server run as other users.
func mkdirReadable(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

func (w *workspace) close() { _ = os.RemoveAll(w.private) }

func (w *workspace) lost() bool {
	_, err := os.Stat(w.private)
	return errors.Is(err, fs.ErrNotExist)
}

// temp returns an unused path in the private folder.
func (w *workspace) temp() string { return filepath.Join(w.private, rand.Text()) }

// discard removes path, if it is there.
func (w *workspace) discard(path string) error {
	trash := w.temp()
	if err := os.Rename(path, trash); err != nil && (w.lost() || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	// What a reader on NFS keeps in place goes with a later workspace.
	_ = os.RemoveAll(trash)
	return nil
}

func (w *workspace) discardAll(prefix string) error {
	entries, err := os.ReadDir(w.base)
	for _, e := range entries {
		if path := filepath.Join(w.base, e.Name()); strings.HasPrefix(e.Name(), prefix) && path != w.private {
			err = errors.Join(err, w.discard(path))
		}
	}
	return err
}

// link points a name in html/images at target, in one step.
func (w *workspace) link(name, target string) error {
	path := filepath.Join(w.images, name)
	if old, _ := os.Readlink(path); old == target {
		return nil
	}
	temp := w.temp()
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

// room refuses to fill the file system.
func (w *workspace) room(what string, need int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(w.base, &stat); err != nil {
		return err
	}
	// Some network file systems report no size at all.
	if free := stat.Bavail * uint64(stat.Bsize); stat.Blocks > 0 && free < uint64(need)+reserve {
		return fail(Storage, "free some space there", "%s needs %s, and %s has %s free, of which %s must stay so",
			what, size(need), w.images, size(int64(free)), size(reserve))
	}
	return nil
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
