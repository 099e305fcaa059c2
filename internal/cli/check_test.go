package cli

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"lifeboat/internal/sim"
)

func TestCheckWithoutADaemon(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, w := t.TempDir(), sim.New(sim.Options{})
	defer w.Close()
	write := func(name, text string) string {
		must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	cloud := httptest.NewServer(w.Handler())
	defer cloud.Close()
	settings := "store: file://./state\nsocket: /nonexistent/socket\ncompute: {cloud: sim, probe: {method: none}}\nfencing:\n"
	for _, host := range []string{"c1", "c2"} {
		must(w.AddHost(sim.HostSpec{Name: host}))
		handler, err := w.BMCHandler(host)
		must(err)
		bmc := httptest.NewServer(handler)
		defer bmc.Close()
		settings += "  " + host + ": {agent: redfish, address: '" + bmc.URL + "', username: " + sim.Username + ", password: " + sim.Password + "}\n"
	}
	t.Setenv("OS_CLIENT_SECURE_FILE", write("secure.yaml", "clouds: {}"))
	t.Setenv("OS_CLIENT_CONFIG_FILE", write("clouds.yaml", "clouds: {sim: {auth: {auth_url: '"+cloud.URL+sim.AuthPath+
		"', username: "+sim.Username+", password: "+sim.Password+", project_name: "+sim.Project+", user_domain_id: default, project_domain_id: default}}}"))
	run := func(wantExit int, text, flag string, want ...string) {
		t.Helper()
		var out strings.Builder
		code := Main(append([]string{"check", "-c", write("lifeboat.yaml", text)}, strings.Fields(flag)...), nil, &out, &out)
		for _, words := range want {
			if code != wantExit || !strings.Contains(out.String(), words) || strings.Contains(out.String(), "\x1b") {
				t.Fatalf("exit %d, want %d and %q:\n%s", code, wantExit, words, &out)
			}
		}
	}

	must(w.AddServer(sim.ServerSpec{Name: "web", Host: "c1"}))
	must(w.AddServer(sim.ServerSpec{Name: "archive", Host: "c1", State: sim.Stopped}))
	run(exitOK, settings, "", "Note [stopped], 1 server", "Servers: 1 protected, 0 unprotected, 1 left out by choice.\nNo trouble, and ")
	must(w.AddServer(sim.ServerSpec{Name: "evil\x1b[2J\nNo trouble", Host: "c2", LocalDisk: true}))
	run(exitTrouble, settings, "--all", "Trouble [local-disk], 1 server", `  evil\x1b[2J\nNo trouble (`, " on c2)", "Note [bmc-unproved]", "  Remedy: list the host's aggregate")
	run(exitTrouble, settings, "--json", `"severity":"trouble","code":"local-disk"`, `"protection":"unprotected"`)
	run(exitOK, settings+"check: {accept: local-disk}", "", "Note [local-disk]")
	run(exitUsage, settings+"chekc: {}", "", "lifeboat.yaml:7: chekc: unknown key")
	cloud.Close()
	run(exitOK, settings, "--file-only", "is valid")
	run(exitTrouble, settings, "", "Trouble [cloud-unread]")
	if _, err := os.Stat(filepath.Join(dir, "state")); err == nil {
		t.Error("a check made a store")
	}
}
