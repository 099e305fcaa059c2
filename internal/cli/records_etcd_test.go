//go:build e2e

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/store/etcd/etcdtest"
)

func TestAMistypedPrefixIsNoEmptyBackup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lifeboat.yaml")
	text := "socket: none\nstore: etcd://" + etcdtest.Start(t, 1, "http")[0].Address + "/typo"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	code := Main([]string{"records", "export", "-c", path}, nil, &out, &out)
	wantText(t, fmt.Sprint(&out, "exit ", code), "/typo has no records", "exit 1")
}
