package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"lifeboat/internal/userfile"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 128 << 20

func (f File) checksum() string {
	f.SHA256 = ""
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(f) // what was read or decoded always encodes
	return hex.EncodeToString(sum.Sum(nil))
}

// Read returns the snapshot in a file. Its errors name the file.
func Read(path string) (*Snapshot, error) {
	data, err := userfile.Read(path, MaxSize)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read snapshot %s: %w; name a file that `lifeboat snapshot` wrote", path, err)
	}
	s, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("snapshot %s %w", path, err)
	}
	return s, nil
}

func damaged(cause error) error {
	return fmt.Errorf("is damaged: %w; copy it again, or take a new one with `lifeboat snapshot`", cause)
}

func readable(version int) error {
	switch {
	case version < 1:
		return errors.New("has no format number under lifeboat_snapshot; name a file that `lifeboat snapshot` wrote")
	case version > format:
		return fmt.Errorf("has format %d, and this Lifeboat reads up to %d; use the newer Lifeboat that wrote it", version, format)
	}
	return nil
}

// formatOf reads nothing else, since a newer format may differ in all of it.
func formatOf(data []byte) (int, error) {
	var head struct {
		Format int `json:"lifeboat_snapshot"`
	}
	err := json.Unmarshal(data, &head)
	return head.Format, err
}

func parse(data []byte) (*Snapshot, error) {
	version, err := formatOf(data)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		// Its message would quote the file, which may be another one, with passwords.
		return nil, damaged(fmt.Errorf("it stops being JSON at byte %d of %d", syntax.Offset, len(data)))
	}
	if err := readable(version); err != nil {
		return nil, err
	}
	var f File
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(&f); err != nil {
		return nil, damaged(err)
	}
	return f.Snapshot()
}

// Snapshot checks a file and returns its values. An error reads on from the file's name.
func (f File) Snapshot() (*Snapshot, error) {
	if err := readable(f.Format); err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		return nil, damaged(err)
	}
	s := f.values()
	if f.SHA256 != "" && f.SHA256 != s.File().SHA256 {
		return nil, errors.New("is damaged: it does not match its checksum; take a new one with `lifeboat snapshot`, or if you edited it on purpose, remove its sha256")
	}
	return s, nil
}

// check finds what no cloud would say, and the rest of Lifeboat does not expect.
func (f File) check() error {
	if f.Taken.IsZero() {
		return errors.New("it does not say when it was taken")
	}
	hosts := make(map[string]bool, len(f.Services))
	for _, s := range f.Services {
		if s.Host == "" {
			return errors.New("a service has no host")
		}
		hosts[s.Host] = true
	}
	for _, s := range f.Sizes {
		if min(s.VCPUs, s.RAMMiB, s.RootGiB, s.EphemeralGB, s.SwapMiB) < 0 {
			return fmt.Errorf("flavor %q has a size below zero", s.Name)
		}
	}
	ids := make(map[string]bool, len(f.Servers))
	for _, s := range f.Servers {
		switch {
		case s.ID == "" || ids[s.ID]:
			return fmt.Errorf("server %q has no ID of its own", s.Name)
		case !hosts[s.Host]:
			return fmt.Errorf("server %q is on host %q, which has no service", s.Name, s.Host)
		case s.Flavor < 0 || s.Flavor >= len(f.Sizes):
			return fmt.Errorf("server %q has flavor %d, which is not in server_flavors", s.Name, s.Flavor)
		}
		ids[s.ID] = true
	}
	return nil
}

// Write replaces an earlier snapshot in one step, with one that only its owner can read.
func (f File) Write(path string) error {
	// A rename would put a file in the place of a device, or of a link to one.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s, which is not a regular file; name a file, or name none to print the snapshot", path)
	}
	if !replaceable(path) {
		return fmt.Errorf("%s exists and is not a snapshot that can be read, so it was left alone; name another file, or remove it first", path)
	}
	if err := f.replace(path); err != nil {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err // its path is the temporary one
		}
		return fmt.Errorf("cannot write %s: %w; name a file in a directory that exists, has room and is yours to write", path, err)
	}
	return nil
}

// replaceable is true of a snapshot of any format, and of an empty file, such as mktemp leaves.
func replaceable(path string) bool {
	data, err := userfile.Read(path, MaxSize)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	version, _ := formatOf(data)
	return len(data) == 0 || version > 0
}

func (f File) replace(path string) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), ".lifeboat-snapshot-")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	if err := errors.Join(json.NewEncoder(temporary).Encode(f), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
