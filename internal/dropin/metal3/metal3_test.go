package metal3

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/config"
	"lifeboat/internal/provision/images"
	it "lifeboat/internal/provision/images/imagestest"
	"lifeboat/internal/reason"
)

func env(lines string) *Env { return FromEnviron(strings.Fields(lines)) }

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// Nothing is fetched here.
func TestTheAgentsURLAndName(t *testing.T) {
	const base = "IPA_BASEURI=127.0.0.1:1/dib/ "
	for variables, want := range map[string]images.Image{
		base: {URL: "http://127.0.0.1:1/dib/ipa-centos9-master.tar.gz"},
		base + "IPA_FLAVOR=debian IPA_BRANCH=stable/2025.1 IPA_FILENAME=": {URL: "http://127.0.0.1:1/dib/ipa-debian-stable-2025.1.tar.gz"},
		base + "IPA_FILENAME=a.tar IPA_ARCH=aarch64 CURL_INSECURE=true LIFEBOAT_IPA_MAX_MIB=2": {
			URL: "http://127.0.0.1:1/dib/a.tar", Name: "ironic-python-agent_aarch64", Insecure: true, MaxSize: 2 << 20,
		},
	} {
		if e := env(variables); e.image() != want || e.problems != nil {
			t.Errorf("%s: got %+v and %v", variables, e.image(), e.problems)
		}
	}
}

func TestGetResourceSucceedsOnlyWithAnImage(t *testing.T) {
	v1 := it.Agent(t, "ipa-centos9-master", "v1")
	origin := it.NewOrigin(t, v1)
	variables := "IPA_BASEURI=" + origin.URL + " SHARED_DIR=" + t.TempDir()
	get := func(status int, more string) error {
		if origin.Fail(); status != http.StatusOK {
			origin.Fail(slices.Repeat([]it.Fault{it.Status(status)}, 5)...)
		}
		_, err := getResource(t.Context(), env(variables+" "+more), images.Fetcher{Log: slog.New(slog.DiscardHandler), Backoff: time.Millisecond})
		return err
	}
	for _, status := range []int{302, 304, 404, 503} {
		wantError(t, get(status, ""), "no image is in place")
	}
	for _, status := range []int{200, 304, 503} {
		if err := get(status, ""); err != nil {
			t.Errorf("%d: %v", status, err)
		}
	}
	wantError(t, get(404, ""), "tar.gz-v1 stays in place")
	wantError(t, get(503, "LIFEBOAT_IPA_SHA256="+it.Sum(nil)), "stays in place")
	wantError(t, get(200, "IPA_FILENAME=agent.zip"), "IPA_FILENAME: it does not name a tar archive")
}

const pod = `PROVISIONING_IP=172.22.0.3/24
PROVISIONING_MACS=52:54:00:AA:BB:01,52:54:00:aa:bb:02
HTTP_PORT=6180
DHCP_RANGE=172.22.0.10,172.22.0.100;172.23.0.10,172.23.0.100,255.255.255.0
DHCP_HOSTS=52:54:00:aa:bb:05;52:54:00:aa:bb:06,172.22.0.6;
DHCP_OPTIONS=option:ntp-server,172.22.0.1
DHCP_IGNORE=tag:!known
GATEWAY_IP=172.22.0.1
DNS_IP=provisioning
DNS_PORT=53
SHARED_DIR=/srv/shared
IPA_BASEURI=https://127.0.0.1:1/dib
IPA_ARCH=aarch64
LIFEBOAT_IPA_MAX_MIB=900
CACHEURL=http://127.0.0.1:1/images
`

func TestImportGivesAFileThatMeansTheSame(t *testing.T) {
	for variables, want := range map[string]string{
		pod: `
  address: 172.22.0.3/24
  macs: ["52:54:00:aa:bb:01", "52:54:00:aa:bb:02"]
  shared_dir: /srv/shared
  http: {port: 6180}
  dhcp:
    range: ["172.22.0.10,172.22.0.100", "172.23.0.10,172.23.0.100,255.255.255.0"]
    hosts: ["52:54:00:aa:bb:05", "52:54:00:aa:bb:06,172.22.0.6"]
    options: "option:ntp-server,172.22.0.1"
    ignore: "tag:!known"
    gateway: 172.22.0.1
    dns: 172.22.0.3
    dns_port: 53
  images:
    - {url: "https://127.0.0.1:1/dib/ipa-centos9-master.tar.gz", name: ironic-python-agent_aarch64, cache: "http://127.0.0.1:1/images", max_size: 900MiB}`,
		`IRONIC_IP=fd00:1::3 PROVISIONING_INTERFACE=eth1 PROVISIONING_MACS=ignored DHCP_RANGE=fd00:1::a,fd00:1::ff,64 DNS_IP=[fd00:1::1]
		GATEWAY_IP=fd00:1::1 IRONIC_VMEDIA_TLS_SETUP=true IPA_BASEURI=file:///srv IPA_FILENAME=a.tar`: `
  address: fd00:1::3/64
  interface: eth1
  http: {serve: false}
  dhcp: {range: "fd00:1::a,fd00:1::ff,64", dns: "fd00:1::1"}
  images: [{url: "file:///srv/a.tar"}]`,
	} {
		imported, err := Import(env(variables))
		if err != nil {
			t.Fatal(err)
		}
		load := func(file string) *config.Provision {
			c, err := config.Load(write(t, "store: file:///var/lib/lifeboat\nsocket: /run/lifeboat.sock\n"+file))
			if err != nil {
				t.Fatal(err)
			}
			return c.Provision
		}
		if !reflect.DeepEqual(load(imported.Config), load("provision:"+want)) {
			t.Errorf("got\n%s\nwant%s", imported.Config, want)
		}
	}
}

func TestImportWarnsOfWhatItCannotCarryOver(t *testing.T) {
	for more, code := range map[string]string{
		"PROVISIONING_IP=172.22.0.3":                 "prefix-assumed",
		"IRONIC_IP=172.22.0.4":                       "ironic-ip",
		"DHCP_RANGE=":                                "no-dhcp",
		"VMEDIA_TLS_PORT=6183":                       "keep-httpd",
		"HTTPD_SERVE_NODE_IMAGES=false":              "keep-httpd",
		"IPXE_TLS_SETUP=true":                        "ipxe-tls",
		"SNP_BASENAME=snp":                           "firmware",
		"IRONIC_HTTP_URL=http://127.0.0.1:1":         "boot-urls",
		"https_proxy=http://u:hunter2@127.0.0.1:1":   "proxy",
		"IPA_BASEURI=http://u:hunter2@127.0.0.1:1/x": "secret-url",
		"IPA_FILENAME=a.tar?sig=hunter2":             "secret-url",
	} {
		warns := func(variables string) bool {
			imported, err := Import(env(variables))
			if err != nil || strings.Contains(fmt.Sprint(imported), "hunter2") {
				t.Fatalf("%s: %v, %v", more, imported, err)
			}
			return slices.ContainsFunc(imported.Warnings, func(r reason.Reason) bool { return r.Code == code })
		}
		if warns(pod) || !warns(pod+more) {
			t.Errorf("%s does not decide the warning %s", more, code)
		}
	}
}

func TestEachBadVariableIsNamedOnce(t *testing.T) {
	for _, bad := range []string{
		"PROVISIONING_IP=", "PROVISIONING_IP=172.22.0.0/24", "PROVISIONING_IP=node1", "PROVISIONING_MACS=52:54:00", "HTTP_PORT=web", "HTTP_PORT=70000",
		"DHCP_RANGE=172.22.0.10-172.22.0.100", "DHCP_RANGE=172.30.0.10,172.30.0.100", "GATEWAY_IP=172.22.0.1/24", "GATEWAY_IP=172.30.0.1",
		"DNS_IP=dns1", "DNS_IP=fd00::1", "DNS_PORT=-1", "SHARED_DIR=shared", "IPA_BASEURI=ftp://127.0.0.1", "IPA_BASEURI=http://127.0.0.1/a?b",
		"IPA_FILENAME=a.tar.xz", "IPA_ARCH=../x", "CACHEURL=nfs://127.0.0.1", "LIFEBOAT_IPA_SHA256=abc", "LIFEBOAT_IPA_MAX_MIB=1G",
	} {
		_, err := Import(env(pod + bad))
		name, _, _ := strings.Cut(bad, "=")
		if err == nil || !strings.HasPrefix(err.Error(), name+": ") || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func importFile(t *testing.T, content string) (Imported, error) {
	e, err := FromFile(write(t, content))
	if err != nil {
		return Imported{}, err
	}
	return Import(e)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	want, err := Import(env(pod))
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"windows":        "\uFEFF" + strings.ReplaceAll(pod, "\n", "\r\n"),
		"shell":          strings.NewReplacer("=", `="`, "\n", "\" # note\n\nexport ").Replace(pod) + "OTHER=$(pwd)",
		"spaced":         strings.NewReplacer("=", " = ", "\n", "  # note\n  ").Replace(pod),
		"two containers": "# container a\n" + pod + "# container b\nHTTP_PORT=\n" + pod,
	} {
		if got, err := importFile(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%s", name, err, got.Config)
		}
	}
	for content, text := range map[string]string{
		pod + "HTTP_PORT=80":              ":16: HTTP_PORT: it has another value on line 3",
		pod + "IPA_BRANCH=$(BRANCH)":      ":16: IPA_BRANCH: it refers to another variable",
		"apiVersion: v1\nkind: ConfigMap": ":1: this is not a NAME=VALUE line",
		strings.Repeat("#", 1<<20+1):      "larger than the limit",
	} {
		_, err := importFile(t, content)
		wantError(t, err, text)
	}
}
