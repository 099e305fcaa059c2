package starter

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"lifeboat/internal/config"
	"lifeboat/internal/reason"
)

// secretsDir is beside the config.
const secretsDir = "secrets"

func inTheWay(path string) error {
	return reason.Refuse(reason.New("exists", "%s exists, and is not overwritten", path).Fix("move it away, or name a file in another folder with -c"))
}

// create writes the config and its secrets, and returns the secrets' paths. It leaves nothing if it fails.
func create(path, text string, secrets map[string]config.Secret) (secretFiles []string, err error) {
	secretFiles = []string{}
	var made []string
	defer func() {
		if err != nil {
			for _, path := range slices.Backward(made) {
				_ = os.Remove(path) // the first error is the one to report
			}
		}
	}()
	write := func(path, content string, folderMode fs.FileMode) error {
		if dir := filepath.Dir(path); os.Mkdir(dir, folderMode) == nil {
			made = append(made, dir)
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			return inTheWay(path)
		} else if err != nil {
			return fmt.Errorf("%w; name a file that this user can create with -c", err)
		}
		made = append(made, path)
		_, err = f.WriteString(content)
		return cmp.Or(err, f.Close())
	}
	if err := write(path, text, 0o755); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		file := filepath.Join(filepath.Dir(path), name)
		if err := write(file, string(secrets[name])+"\n", 0o700); err != nil {
			return nil, err
		}
		secretFiles = append(secretFiles, file)
	}
	if _, err := config.Load(path); err != nil {
		return nil, fmt.Errorf("the config would not load, so nothing was written: %w", err)
	}
	return secretFiles, nil
}
