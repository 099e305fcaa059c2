package images

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// A version is a folder in html/images that never changes, as Metal3 lays it
// out. Its parts are reached through one link, so all of them switch at once:
//
//	NAME.kernel   -> .NAME.current/kernel
//	.NAME.current -> FILE-ETAG/.lifeboat
//	FILE-ETAG/.lifeboat/kernel -> ../STEM.kernel
const partsDir = ".lifeboat"

// ownerFile, in partsDir, names the image that a version belongs to.
const ownerFile = "name"

func (s spec) currentLink() string { return "." + s.Name + ".current" }

// complete reports that every part can be read under its public name.
func (s spec) complete(images string) bool {
	for _, name := range s.links() {
		if !isFile(filepath.Join(images, name)) {
			return false
		}
	}
	return true
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// inPlace returns the folder and headers of the version being served, which
// Metal3's downloader may have put there.
func (s spec) inPlace(images string) (string, headers) {
	path, err := filepath.EvalSymlinks(filepath.Join(images, s.links()["headers"]))
	if err != nil || !s.complete(images) {
		return "", headers{}
	}
	return filepath.Base(filepath.Dir(path)), readHeaders(path)
}

// hashFile returns "" for a file that cannot be read.
func hashFile(ctx context.Context, path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, contextReader{ctx, f}); err != nil {
		return ""
	}
	return hexSum(hash)
}

// versions lists the folders that Lifeboat made for this image.
func (j *job) versions() []string {
	var own []string
	entries, _ := os.ReadDir(j.work.images)
	for _, e := range entries {
		if owner, _ := os.ReadFile(filepath.Join(j.work.images, e.Name(), partsDir, ownerFile)); e.IsDir() && string(owner) == j.Name {
			own = append(own, e.Name())
		}
	}
	return own
}

// find returns a whole version whose headers match, or "".
func (j *job) find(match func(headers) bool) string {
	for _, version := range j.versions() {
		dir := filepath.Join(j.work.images, version, partsDir)
		whole := match(readHeaders(filepath.Join(dir, "headers")))
		for part := range j.links() {
			whole = whole && isFile(filepath.Join(dir, part))
		}
		if whole {
			return version
		}
	}
	return ""
}

// build turns a finished download into a version, which nothing points at yet.
func (j *job) build(ctx context.Context, p *partial, h headers) (string, error) {
	dir := j.work.temp()
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	parts := map[string]string{"file": j.file}
	if j.format != nil {
		var err error
		if parts, err = j.unpack(ctx, p.reader(), dir); err != nil {
			return "", err
		}
	}
	parts["headers"] = j.file + ".headers"
	if err := j.describe(dir, parts, h); err != nil {
		return "", err
	}
	// A link, not a move: until the switch, a successor must still find the download.
	data := filepath.Join(p.dir, "data")
	if err := errors.Join(p.data.Chmod(0o644), os.Link(data, filepath.Join(dir, j.file)), syncPath(dir)); err != nil {
		return "", err
	}
	version := j.file + "-" + h.tag()
	if _, err := os.Lstat(filepath.Join(j.work.images, version)); err == nil || h.tag() == "" {
		version = j.file + "-" + key(dir) // dir is random
	}
	return version, os.Rename(dir, filepath.Join(j.work.images, version))
}

func (j *job) describe(dir string, parts map[string]string, h headers) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = errors.Join(
		root.Mkdir(partsDir, 0o755), root.Chmod(partsDir, 0o755), root.Chmod(".", 0o755),
		writeFile(root, parts["headers"], bytes.NewReader(h.bytes())),
		writeFile(root, filepath.Join(partsDir, ownerFile), strings.NewReader(j.Name)))
	for part, name := range parts {
		err = errors.Join(err, root.Symlink(filepath.Join("..", name), filepath.Join(partsDir, part)))
	}
	return errors.Join(err, syncPath(filepath.Join(dir, partsDir)))
}

// publish makes version the one that is served. The one before it is kept, for
// transfers under way and for going back, and older ones are removed.
func (j *job) publish(version string) error {
	before, _ := j.inPlace(j.work.images)
	if err := syncPath(j.work.images); err != nil {
		return err
	}
	if err := j.work.link(j.currentLink(), filepath.Join(version, partsDir)); err != nil {
		return err
	}
	// Only the first version changes these. Headers go last, since they say that the work is done.
	links := j.links()
	for _, part := range []string{"file", "initramfs", "kernel", "headers"} {
		if name, ok := links[part]; ok {
			if err := j.work.link(name, filepath.Join(j.currentLink(), part)); err != nil {
				return err
			}
		}
	}
	if err := syncPath(j.work.images); err != nil {
		return err
	}
	for _, old := range j.versions() {
		if old != version && old != before {
			if err := j.work.discard(filepath.Join(j.work.images, old)); err != nil {
				j.log.Warn("could not remove an old version", "version", old, "why", err)
			}
		}
	}
	return nil
}
