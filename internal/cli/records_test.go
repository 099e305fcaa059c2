package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/api/apitest"
	"lifeboat/internal/store"
	"lifeboat/internal/store/file"
)

func TestRecordsComeFromTheStoreThatTheFileNames(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, socket := t.TempDir(), apitest.SocketPath(t)
	run := func(config string, args ...string) (stdout, rest string) {
		path := filepath.Join(dir, "lifeboat.yaml")
		check(os.WriteFile(path, []byte("socket: "+socket+"\n"+config), 0o600))
		var out, errs bytes.Buffer
		code := Main(append([]string{"records", "-c", path}, args...), nil, &out, &errs)
		return out.String(), fmt.Sprint(&errs, "exit ", code)
	}
	used, err := file.Open(filepath.Join(dir, "used"))
	check(err)
	defer used.Close()
	check(used.Records("provision", 0).Write(t.Context(), []store.Record{{Kind: "k", Key: "a", Value: []byte("1")}}))
	check(os.Symlink("used", filepath.Join(dir, "link")))
	l, err := api.Listen(socket)
	check(err)
	daemon := api.NewServer(api.Roles{Store: used}.Handler())
	go func() { _ = daemon.Serve(l) }()
	defer daemon.Close()

	for _, other := range []string{"file://./other", "etcd://127.0.0.1:1/other"} {
		out, rest := run("store: "+other, "export")
		if wantText(t, rest, "the running daemon uses file://"+dir+"/used", "/other", "exit 1"); out != "" {
			t.Errorf("%s: exported %s", other, out)
		}
	}
	var exported, rest string
	for _, same := range []string{"", "store: file://./used/", "store: file://./link"} {
		exported, rest = run(same, "export")
		wantText(t, rest, "exported 1 record from file://"+dir+"/used", "exit 0")
	}
	check(daemon.Close())

	_, rest = run("store: file://./", "export")
	wantText(t, rest, "there is no store to export", "exit 1")
	saved := filepath.Join(dir, "records.json")
	check(os.WriteFile(saved, []byte(exported), 0o600))
	_, rest = run("", "import", saved, "--yes")
	wantText(t, rest, "names no store", "exit 2")
	out, rest := run("store: file://./new", "import", saved, "--yes")
	wantText(t, out+rest, "Imported 1 record", "exit 0")
	if _, rest = run("store: file://./new", "export"); !strings.Contains(rest, "1 record from file://"+dir+"/new") {
		t.Error(rest)
	}
}
