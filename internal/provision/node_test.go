package provision

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheWriteBeforeARenewalFollowsNoLink(t *testing.T) {
	n, outside := &node{name: "a", settings: Settings{SharedDir: t.TempDir()}}, filepath.Join(t.TempDir(), "private")
	if err := errors.Join(os.WriteFile(outside, []byte("private"), 0o600), os.Symlink(outside, filepath.Join(n.settings.SharedDir, ".lifeboat-a"))); err != nil {
		t.Fatal(err)
	}
	err := n.touchSharedDir()
	if kept, _ := os.ReadFile(outside); string(kept) != "private" || err == nil {
		t.Errorf("the file outside holds %q, after %v", kept, err)
	}
}
