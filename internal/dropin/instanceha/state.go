package instanceha

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"

	"lifeboat/internal/config"
	"lifeboat/internal/userfile"
)

const (
	// StateVariable names the folder for the store and the socket.
	StateVariable = "LIFEBOAT_STATE_DIR"
	socketName    = "lifeboat.sock"
	// pointerName is a config file that holds only the socket, for the -c of commands.
	pointerName = "lifeboat.yaml"
)

// userDir needs no home and no passwd entry.
func userDir() string { return filepath.Join(os.TempDir(), "lifeboat-"+strconv.Itoa(os.Geteuid())) }

// checkOwner refuses what another user has put under a name that anyone can guess.
func checkOwner(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user's", dir)
	}
	return nil
}

var notInFolderName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// stateDir returns the folder for the store and the socket of one region.
func stateDir(src Source, region string) string {
	if dir := src.variable(StateVariable, ""); dir != "" {
		return absolute(dir)
	}
	// A socket's path is short, so the hash tells apart what the cut names do not.
	sum := sha256.Sum256([]byte(src.Cloud + "\x00" + region))
	return filepath.Join(userDir(), fmt.Sprintf("%.40s-%x", notInFolderName.ReplaceAllString(src.Cloud+"-"+region, "_"), sum[:4]))
}

// keptIn returns c with its store and socket in dir, and without the native metrics port.
func keptIn(dir string, c config.Config) config.Config {
	c.Store, c.Socket, c.Metrics = "file://"+dir, filepath.Join(dir, socketName), ""
	return c
}

func prepareState(dir string) (err error) {
	if parent := userDir(); filepath.Dir(dir) == parent {
		_ = os.Mkdir(parent, 0o700) // if this mattered, the check fails
		if err = checkOwner(parent); err == nil {
			err = os.Chmod(parent, 0o700)
		}
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = writeNew(filepath.Join(dir, pointerName), "socket: "+socketName+"\n")
	}
	if err != nil {
		return fmt.Errorf("cannot keep records: %w; set %s to an empty folder that this user can write", err, StateVariable)
	}
	return nil
}

// Running returns a config file for each of this user's drop-ins that has a socket.
func Running(getenv func(string) string) []string {
	dirs := []string{Source{Getenv: getenv}.variable(StateVariable, "")}
	if dirs[0] == "" {
		if checkOwner(userDir()) != nil {
			return nil
		}
		dirs, _ = filepath.Glob(filepath.Join(userDir(), "*"))
	}
	var files []string
	for _, dir := range dirs {
		if !absent(filepath.Join(dir, socketName)) {
			files = append(files, filepath.Join(dir, pointerName))
		}
	}
	return files
}

// clash fails if a file exists with other content.
func clash(path, content string) error {
	if old, err := userfile.ReadRegular(path, maxFile); !absent(path) && (err != nil || string(old) != content) {
		return fmt.Errorf("%s exists with other content, and is not overwritten", path)
	}
	return nil
}

// writeNew writes a file that only this user can read, unless it is there already.
func writeNew(path, content string) error {
	if !absent(path) {
		return clash(path, content)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = os.Remove(path) // half a file would block the next try
	}
	return err
}
