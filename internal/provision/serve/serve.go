// Package serve is the web server for boot scripts and images.
package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// Handler serves sharedDir/html, which need not exist yet, and nothing else of
// sharedDir. It follows links that end inside that tree, and lists no folder:
// the names of virtual media and of nodes' folders are all that protects them.
//
// Files go out by sendfile if the ResponseWriter is the server's own. The
// server should have no WriteTimeout, as an image may take minutes.
func Handler(sharedDir string, log *slog.Logger) http.Handler {
	return handler{tree: filepath.Join(sharedDir, "html"), log: log}
}

type handler struct {
	tree string
	log  *slog.Logger
}

var errOutside = errors.New("it is a link that leaves the tree")

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "only GET and HEAD are allowed", http.StatusMethodNotAllowed)
		return
	}
	name := path.Clean("/" + r.URL.Path)
	f, info, err := h.open(name)
	if err != nil {
		status, level := statusOf(err)
		h.log.Log(r.Context(), level, "file not served", "path", name, "client", r.RemoteAddr, "why", err)
		http.Error(w, http.StatusText(status), status)
		return
	}
	defer f.Close()
	h.log.Debug("serving", "path", name, "client", r.RemoteAddr)
	// The same on every node, so that a client can resume from a successor.
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, info.Size(), info.ModTime().UnixNano()))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if kind, ok := contentTypes[path.Ext(name)]; ok {
		w.Header().Set("Content-Type", kind)
	}
	http.ServeContent(w, r, name, info.ModTime(), f)
}

// contentTypes has those that UEFI HTTP boot goes by, which a container has no table for.
var contentTypes = map[string]string{
	".efi": "application/efi",
	".iso": "application/vnd.efi-iso",
	".img": "application/vnd.efi-img",
}

func statusOf(err error) (int, slog.Level) {
	switch {
	case errors.Is(err, errOutside), errors.Is(err, fs.ErrPermission):
		return http.StatusForbidden, slog.LevelWarn
	// iPXE asks for several scripts until one is there.
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EINVAL):
		return http.StatusNotFound, slog.LevelDebug
	}
	return http.StatusInternalServerError, slog.LevelWarn
}

func (h handler) open(name string) (*os.File, fs.FileInfo, error) {
	if strings.Contains(name, "/.") {
		return nil, nil, fs.ErrNotExist
	}
	// Ironic links disk images by absolute path, which os.Root alone refuses.
	tree, err := realPath(h.tree)
	if err != nil {
		return nil, nil, err
	}
	target, err := realPath(filepath.Join(tree, name))
	if err != nil {
		return nil, nil, err
	}
	inside, ok := strings.CutPrefix(target+"/", tree+"/")
	if !ok {
		return nil, nil, errOutside
	}
	// The root holds even if a link changes after the check.
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	f, err := root.OpenFile(path.Clean(inside), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ENXIO) { // a socket
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrNotExist
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func realPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
