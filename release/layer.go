package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// tree holds a layer's files by path, with no leading slash. Their folders are implied.
type tree map[string]entry

type entry struct {
	tar.Header
	data []byte
}

func file(data []byte, mode int64) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Mode: mode, Size: int64(len(data))}, data}
}

func link(target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: target}}
}

func folder(mode int64, owner int) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Mode: mode, Uid: owner}}
}

func (t tree) layer(stamp time.Time) (v1.Layer, error) {
	all := maps.Clone(t)
	for name := range t {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, listed := all[dir]; !listed {
				all[dir] = folder(0o755, 0)
			}
		}
	}
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		e := all[name]
		e.Name, e.ModTime = name, stamp
		if err := w.WriteHeader(&e.Header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.data); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer),
		tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
}
