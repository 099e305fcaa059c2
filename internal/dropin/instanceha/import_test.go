package instanceha

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"lifeboat/internal/config"
)

func TestImportLoadsAsTheSameConfiguration(t *testing.T) {
	p := newPod(t)
	t.Setenv("HOME", p.dir)
	p.certificate("bmc")
	p.env["HEARTBEAT_HMAC_KEY_PATH"], p.env["HEARTBEAT_HMAC_KEY_PREVIOUS_PATH"] = p.write("key", heartbeatKey), p.write("previous", "")
	p.write("fencing.yaml", `FencingConfig:
  c1: {agent: ipmi, ipaddr: "::1", login: admin, passwd: " hush #1 "}
  c2: {agent: redfish, ipaddr: 127.0.0.2, login: "no", passwd: hush2, timeout: 5}
  c3: {agent: bmh, host: m3, namespace: metal, token: hush3}
  c4: {agent: noop}
  c5: {agent: ipmi, passwd: hush5}
`)
	// Each story's key by itself, so that no key is lost on the way.
	for _, e := range effects {
		if e.onSockets {
			continue
		}
		p.keys(append([]string{fmt.Sprintf("%s: %q", e.key, e.value), "SSL_CA_BUNDLE: " + p.dir + "/bmc.crt"}, e.with...)...)
		imported, err := Import(p.source(), filepath.Join(p.dir, "secrets"))
		must(t, err)
		contains(t, fmt.Sprint(imported), "markers: instanceha", "region: regionOne", "c5 is not protected", "set their address and ca_file")
		got, err := config.Load(p.write("lifeboat.yaml", imported.Config))
		must(t, err)
		want, err := translate(p.source(), got.Fencing["c3"][0][0].Address)
		must(t, err)
		want.Config.Compute.Region = "regionOne"
		want.moveSecrets(filepath.Join(p.dir, "secrets"))
		if len(got.Fencing) != 4 || !reflect.DeepEqual(got, want.Config) {
			t.Fatalf("%s:\n%s\nloads as %+v %+v\nwant     %+v %+v", e.key, imported.Config, got, got.Compute, want.Config, want.Config.Compute)
		}
	}
	for name, want := range map[string]string{"c1.password": " hush #1 \n", "c3.token": "hush3\n"} {
		path := filepath.Join(p.dir, "secrets", name)
		data, err := os.ReadFile(path)
		must(t, err)
		if info, _ := os.Stat(path); string(data) != want || info.Mode() != 0o600 {
			t.Errorf("%s holds %q, with mode %s", name, data, info.Mode())
		}
	}
}

func TestImportOverwritesNoSecret(t *testing.T) {
	p := newPod(t)
	p.write("fencing.yaml", "FencingConfig:\n  c1: &c {agent: ipmi, ipaddr: 127.0.0.1, login: a, passwd: hush}\n  c2: {<<: *c, ipport: 624}\n")
	taken := p.write("c2.password", "another")
	_, err := Import(p.source(), p.dir)
	contains(t, fmt.Sprint(err), "c2.password exists with other content")
	if data, _ := os.ReadFile(taken); string(data) != "another" || !absent(filepath.Join(p.dir, "c1.password")) {
		t.Error("something was written")
	}
}
