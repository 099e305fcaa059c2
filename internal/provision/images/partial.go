package images

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
)

const partialPrefix = "partial-"

// partial is a download in progress. Its file belongs to one version at one URL
// for as long as it exists, and is written only by offset. So a process that
// still has it open after a takeover can only write bytes that belong there.
type partial struct {
	dir     string
	headers headers
	data    *os.File
	// mark holds the length that is known to be on disk. After a power cut the file's size says nothing.
	mark   *os.File
	length int64
	hash   hash.Hash
}

func (w *workspace) partialDir(source string) string {
	return filepath.Join(w.base, partialPrefix+source)
}

// resume returns nil if nothing usable is left of an earlier download.
func (w *workspace) resume(source string) *partial {
	p, err := openPartial(w.partialDir(source))
	if err != nil {
		return nil
	}
	var mark [8]byte
	if _, err = p.mark.ReadAt(mark[:], 0); err == nil {
		// The last byte is asked for again, since a server refuses an empty range.
		p.length = int64(binary.BigEndian.Uint64(mark[:])) - 1
	}
	if info, err := p.data.Stat(); err != nil || p.length <= 0 || info.Size() < p.length || p.headers.rangeValidator() == "" {
		p.close()
		return nil
	}
	return p
}

// begin replaces what is left of an earlier download with an empty one.
func (w *workspace) begin(h headers) (*partial, error) {
	temp, dir := w.temp(), w.partialDir(h.source)
	if err := os.Mkdir(temp, 0o755); err != nil {
		return nil, err
	}
	for name, content := range map[string][]byte{"headers": h.bytes(), "data": nil, "mark": nil} {
		if err := os.WriteFile(filepath.Join(temp, name), content, 0o644); err != nil {
			return nil, err
		}
	}
	p, err := openPartial(temp)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(w.discard(dir), os.Rename(temp, dir)); err != nil {
		p.close()
		return nil, err
	}
	p.dir = dir
	return p, nil
}

func openPartial(dir string) (*partial, error) {
	// One handle, so that all three files are of one download even if dir is replaced meanwhile.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.Open("headers")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	p := &partial{dir: dir, headers: parseHeaders(f), hash: sha256.New()}
	if p.data, err = root.OpenFile("data", os.O_RDWR, 0); err != nil {
		return nil, err
	}
	if p.mark, err = root.OpenFile("mark", os.O_RDWR, 0); err != nil {
		p.data.Close()
		return nil, err
	}
	return p, nil
}

func (p *partial) close() {
	if p != nil {
		p.data.Close()
		p.mark.Close()
	}
}

func (p *partial) reader() io.Reader { return io.NewSectionReader(p.data, 0, p.length) }

func (p *partial) write(b []byte) error {
	n, err := p.data.WriteAt(b, p.length)
	p.hash.Write(b[:n])
	p.length += int64(n)
	return err
}

// checkpoint lets a successor rely on the first length bytes.
func (p *partial) checkpoint(length int64) error {
	if err := p.data.Sync(); err != nil {
		return err
	}
	if _, err := p.mark.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(length)), 0); err != nil {
		return err
	}
	return p.mark.Sync()
}

func hexSum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)) }
