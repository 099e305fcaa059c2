package images

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip" // inflates faster than the standard one
)

const (
	maxEntries = 1000
	maxDepth   = 16
	// syncEvery keeps few pages dirty, so that the lease's own writes to the folder stay quick.
	syncEvery = 32 << 20
)

type format struct {
	suffixes []string
	// open is nil for a compression that is not read.
	open func(io.Reader) (io.Reader, error)
}

var formats = []format{
	{[]string{".tar"}, func(r io.Reader) (io.Reader, error) { return r, nil }},
	{[]string{".tar.gz", ".tgz"}, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{[]string{".tar.bz2", ".tbz2"}, func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{[]string{".tar.xz", ".txz", ".tar.zst", ".tzst", ".tar.lz", ".tar.lz4", ".tar.lzma"}, nil},
}

// formatOf returns nil for a plain file.
func formatOf(file string) (f *format, stem string) {
	for i := range formats {
		for _, suffix := range formats[i].suffixes {
			if n := len(file) - len(suffix); n > 0 && strings.EqualFold(file[n:], suffix) {
				return &formats[i], file[:n]
			}
		}
	}
	return nil, file
}

func (s spec) badArchive(format string, args ...any) *Error {
	return fail(BadArchive, "check that it is the right file, or repack it", "%s "+format, append([]any{s.file}, args...)...)
}

// unpack extracts an archive into dir, and returns the paths of its kernel and initramfs.
func (j *job) unpack(ctx context.Context, archive io.Reader, dir string) (map[string]string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	names, err := j.extract(ctx, archive, root)
	if _, local := errors.AsType[syscall.Errno](err); err != nil && !local && Code(err) == "" {
		err = j.badArchive("is damaged or is not a tar archive: %v", err)
	}
	if err != nil {
		return nil, err
	}
	parts := map[string]string{}
	for _, part := range []string{"kernel", "initramfs"} {
		found := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			// macOS adds a ._ file beside each real one.
			return path.Ext(name) != "."+part || strings.HasPrefix(path.Base(name), "._")
		})
		if want := j.stem + "." + part; slices.Contains(found, want) {
			found = []string{want}
		}
		if len(found) != 1 {
			return nil, j.badArchive("holds no %s.%s, and %d other files that end in .%s", j.stem, part, len(found), part)
		}
		if info, err := root.Stat(found[0]); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			return nil, j.badArchive("holds %q, which is empty or not a file", found[0])
		}
		parts[part] = found[0]
	}
	return parts, nil
}

func (j *job) extract(ctx context.Context, archive io.Reader, root *os.Root) (names []string, err error) {
	stream, err := j.format.open(bufio.NewReaderSize(archive, 256<<10))
	if err != nil {
		return nil, err
	}
	// Headers and padding are bounded too.
	const overhead = 16 << 20
	bounded := &io.LimitedReader{R: contextReader{ctx, stream}, N: min(j.MaxSize, 1<<62) + overhead}
	entries, left := tar.NewReader(bounded), j.MaxSize
	folders := map[string]bool{".": true}
	for count := 0; ; count++ {
		h, err := entries.Next()
		last := errors.Is(err, io.EOF)
		if last {
			// The compression's own checksum comes after the last entry.
			_, err = io.Copy(io.Discard, bounded)
		}
		switch {
		case bounded.N == 0 || h != nil && h.Size > left:
			return nil, tooLarge(j.file+", once unpacked,", j.MaxSize)
		case err != nil || last:
			return names, err
		case count == maxEntries:
			return nil, j.badArchive("holds more than %d entries", maxEntries)
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		left -= max(h.Size, 0)
		name := path.Clean(h.Name)
		if err := j.checkEntry(h, name, names, folders); err != nil {
			return nil, err
		}
		err = j.extractEntry(root, h, name, entries, folders)
		if errors.Is(err, syscall.ENAMETOOLONG) {
			err = j.badArchive("holds %.200q, a name that is too long", h.Name)
		}
		if err != nil {
			return nil, err
		}
		if h.Typeflag != tar.TypeDir {
			names = append(names, name)
		}
	}
}

// checkEntry takes the names of the files and links so far, and of the folders.
func (j *job) checkEntry(h *tar.Header, name string, files []string, folders map[string]bool) error {
	top, _, _ := strings.Cut(name, "/")
	link := h.Typeflag == tar.TypeSymlink || h.Typeflag == tar.TypeLink
	switch {
	case !filepath.IsLocal(name):
		return j.badArchive("holds %.200q, which is outside its own folder", h.Name)
	case strings.Count(name, "/") >= maxDepth:
		return j.badArchive("holds %.200q, which is more than %d folders deep", h.Name, maxDepth)
	// Links that only lead downwards cannot leave, however they are chained.
	case link && (!filepath.IsLocal(h.Linkname) || slices.Contains(strings.Split(h.Linkname, "/"), "..")):
		return j.badArchive("holds %.200q, a link to %.200q, which may be outside its own folder", h.Name, h.Linkname)
	case h.Typeflag == tar.TypeLink && !slices.Contains(files, path.Clean(h.Linkname)):
		return j.badArchive("holds %.200q, a link to %.200q, which it does not hold", h.Name, h.Linkname)
	case !link && h.Typeflag != tar.TypeDir && h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeGNUSparse:
		return j.badArchive("holds %.200q, which is not a file, a folder or a link", h.Name)
	case top == partsDir || top == j.file || top == j.file+".headers":
		return j.badArchive("holds %.200q, a name that is reserved", h.Name)
	case folders[name] && h.Typeflag != tar.TypeDir,
		slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(name+"/", file+"/") }):
		return j.badArchive("holds %.200q, which clashes with an earlier entry", h.Name)
	}
	return nil
}

// extractEntry takes neither owner, mode nor time from the archive. Ironic goes
// by the time to tell that its own copy of an image is stale.
func (j *job) extractEntry(root *os.Root, h *tar.Header, name string, content io.Reader, folders map[string]bool) error {
	dir := path.Dir(name)
	if h.Typeflag == tar.TypeDir {
		dir = name
	}
	if err := root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for ; !folders[dir]; dir = path.Dir(dir) {
		folders[dir] = true
		if err := root.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	switch h.Typeflag {
	case tar.TypeDir:
		return nil
	case tar.TypeSymlink:
		return root.Symlink(h.Linkname, name)
	case tar.TypeLink:
		return root.Link(h.Linkname, name)
	}
	if err := j.work.room(j.file+", once unpacked,", h.Size); err != nil {
		return err
	}
	return writeFile(root, name, content)
}

// writeFile makes a new file that anyone can read, and that survives a power cut.
func writeFile(root *os.Root, name string, content io.Reader) error {
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	// Each stretch goes to disk while the next is unpacked.
	synced := make(chan error, 1)
	synced <- f.Chmod(0o644)
	for {
		_, err := io.CopyN(f, content, syncEvery)
		switch earlier := <-synced; {
		case earlier != nil:
			return earlier
		case errors.Is(err, io.EOF):
			return f.Sync()
		case err != nil:
			return err
		}
		go func() { synced <- f.Sync() }()
	}
}
