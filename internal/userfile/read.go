// Package userfile reads the files that people write, within limits, and with
// errors that quote nothing from them: any part may be a password.
package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// ErrTooLarge is wrapped for a file that is past its limit.
var ErrTooLarge = errors.New("larger than the limit")

// Read returns a file of at most limit bytes, a whole number of MiB, without the
// byte order mark that editors on Windows put first.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w of %d MiB", ErrTooLarge, limit>>20)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// ReadRegular is Read without pipes, which could hang a reload and cannot be
// read twice. Its errors leave it to the caller to name the file.
func ReadRegular(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	data, err := Read(path, limit)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, e.Err
	}
	return data, err
}
