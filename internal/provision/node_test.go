package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"lifeboat/internal/lease"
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

func TestAStoreOutageIsOneCauseAndOneRemedy(t *testing.T) {
	got := new(Role).explain(fmt.Errorf("%w: renew the lease: store etcd://h/p: %w; check etcd", lease.ErrExpired, context.DeadlineExceeded))
	if got.Text != "the store does not keep the lease: etcd://h/p: no answer in time" || got.Remedy != "check etcd" {
		t.Errorf("got %+v", got)
	}
}
