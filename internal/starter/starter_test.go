package starter_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"lifeboat/internal/compute/inventory"
	"lifeboat/internal/config"
	"lifeboat/internal/starter"
)

type cloud struct{}

func (cloud) Services(context.Context) (inventory.Services, error) {
	return inventory.Services{Compute: []inventory.Service{{Host: "c1.example"}, {Host: "c2.example"}, {Host: "c3.example"}, {Host: "ironic"}}}, nil
}

func (cloud) Hypervisors(context.Context) ([]inventory.Hypervisor, error) {
	return []inventory.Hypervisor{{Host: "ironic", Ironic: true}}, nil
}

func (cloud) Aggregates(context.Context) ([]inventory.Aggregate, error) {
	return []inventory.Aggregate{{Name: "ceph\nstore: x\u2028y: z"}}, nil
}

func put(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// write returns each host's device as "AGENT ADDRESS USER PASSWORD", from the config as it loads.
func write(t *testing.T, o starter.Options) (starter.Result, map[string]string) {
	t.Helper()
	o.Path = filepath.Join(t.TempDir(), "etc", "lifeboat.yaml")
	r, err := starter.Write(t.Context(), cloud{}, o)
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Load(o.Path)
	if err != nil || !reflect.DeepEqual(c.Compute.Policy, config.DefaultCompute().Policy) {
		t.Fatalf("loaded %+v, %v; want the defaults", c.Compute, err)
	}
	text, _ := os.ReadFile(o.Path)
	devices := map[string]string{}
	for host, levels := range c.Fencing {
		d := levels[0][0]
		password, _ := os.ReadFile(d.PasswordFile)
		if info, err := os.Stat(d.PasswordFile); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(string(text), strings.TrimSpace(string(password))) {
			t.Fatalf("the password of %s is not kept private: %v, %v", host, info, err)
		}
		devices[host] = fmt.Sprint(d.Agent, " ", d.Address, " ", d.Username, " ", strings.TrimSpace(string(password)))
	}
	return r, devices
}

func TestWithoutBMCs(t *testing.T) {
	r, devices := write(t, starter.Options{CloudName: "yes: no"})
	if len(devices) > 0 || !reflect.DeepEqual(r.Unfenced, []string{"c1.example", "c2.example", "c3.example"}) {
		t.Fatalf("%+v, %v", r, devices)
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "host,address,username,password\nc1,127.0.0.1,root,007é\nc2,https://127.0.0.2,root,\"p,w\"\"d\"\n"
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), 0})
	}
	want := map[string]string{"c1.example": "ipmi 127.0.0.1 root 007é", "c2.example": `redfish https://127.0.0.2 root p,w"d`}
	for name, text := range map[string]string{
		"clean":   clean,
		"Windows": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"Mac":     strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":  utf16,
		"German":  "Unsere BMCs;;;\n;;;\nRack;Host Name;Password;BMC IP;User\n1;C1.example;007é;127.0.0.1;root\n;;;\n1;c2;\"p,w\"\"d\";https://127.0.0.2;root;;\n2;c3;;;\n",
		"typed":   "# BMCs\nhost, address, username, password\n\nc1 , 127.0.0.1, root, 007é\n# c3, 127.0.0.3, root, old\nc2, https://127.0.0.2, root, \"p,w\"\"d\"",
	} {
		t.Run(name, func(t *testing.T) {
			r, got := write(t, starter.Options{CSV: put(t, filepath.Join(t.TempDir(), "bmcs.csv"), text)})
			if !reflect.DeepEqual(got, want) || len(r.Warnings) > 0 || !reflect.DeepEqual(r.Unfenced, []string{"c3.example"}) {
				t.Fatalf("got %q, %+v", got, r)
			}
		})
	}
}

func TestBadCSVWritesNothing(t *testing.T) {
	const header = "host,address,username,password\n"
	for text, want := range map[string]string{
		"c1,127.0.0.1,root,hunter2":                         "no row names the columns",
		"host,address\nc1,127.0.0.1":                        "lacks the BMCs' login",
		header:                                              "no row lists a BMC",
		"host,ip,bmc ip,user,password":                      "columns 2 and 3",
		header + "c1,127.0.0.1,root,hunter2,x":              ":2: the row has more cells",
		header + "c1,127.0.0.1,root,hunter2\xe9":            "not UTF-8",
		header + "c1,127.0.0.1,root,hunter2\"":              "in quotes",
		header + "c1,127.0.0.1,root":                        "lacks its address, username or password",
		header + "../c1,127.0.0.1,root,hunter2":             "not a host's name",
		header + "c1,127.0.0.1,r,p\nC1,127.0.0.2,r,hunter2": ":3: the host is on line 2",
		header + strings.Repeat("x", 9<<20):                 "8 MiB",
	} {
		dir := t.TempDir()
		_, err := starter.Write(t.Context(), cloud{}, starter.Options{Path: filepath.Join(dir, "lifeboat.yaml"), CSV: put(t, filepath.Join(dir, "bmcs.csv"), text)})
		if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || len(files) != 1 {
			t.Errorf("%.70q: %v, with %d files; want %q", text, err, len(files), want)
		}
	}
}

func TestBMCsThatAreLeftOutAreNamed(t *testing.T) {
	r, got := write(t, starter.Options{CSV: put(t, filepath.Join(t.TempDir(), "bmcs.csv"),
		"host,address,port,username,password\nc1,127.0.0.1,6230.0,r,hunter2\nc2,127.0.0.2,,r,hunter2\nc3,127.0.0.2,623,r,hunter2\ngone,127.0.0.4,,r,hunter2\n")})
	warnings := fmt.Sprint(r.Warnings)
	if len(got) != 1 || got["c1.example"] != "ipmi 127.0.0.1:6230 r hunter2" || len(r.Warnings) != 3 || !strings.Contains(warnings, `"gone" is not a compute host`) {
		t.Fatalf("got %q, %s", got, warnings)
	}
}

func TestFencingYAML(t *testing.T) {
	r, got := write(t, starter.Options{Fencing: put(t, filepath.Join(t.TempDir(), "fencing.yaml"), `FencingConfig:
  c1.other: {agent: ipmi, ipaddr: 127.0.0.1, ipport: "623", login: root, passwd: hunter2}
  c2: {agent: redfish, ipaddr: 127.0.0.2, login: root, passwd: hunter2}
  c3: {agent: noop}
`)})
	want := map[string]string{"c1.example": "ipmi 127.0.0.1:623 root hunter2", "c2.example": "redfish https://127.0.0.2:443 root hunter2"}
	if !reflect.DeepEqual(got, want) || len(r.SecretFiles) != 1 || len(r.Warnings) != 1 || r.Warnings[0].Code != "noop" {
		t.Fatalf("got %q, %+v", got, r)
	}
}

func TestNothingIsOverwritten(t *testing.T) {
	for _, name := range []string{"lifeboat.yaml", "secrets/bmc-2"} {
		dir := t.TempDir()
		if err := os.Mkdir(filepath.Join(dir, "secrets"), 0o700); err != nil {
			t.Fatal(err)
		}
		mine := put(t, filepath.Join(dir, name), "mine")
		_, err := starter.Write(t.Context(), cloud{}, starter.Options{Path: filepath.Join(dir, "lifeboat.yaml"),
			CSV: put(t, filepath.Join(t.TempDir(), "bmcs.csv"), "host,address,username,password\nc1,127.0.0.1,r,one\nc2,127.0.0.2,r,two\n")})
		text, _ := os.ReadFile(mine)
		configs, _ := filepath.Glob(dir + "/*.yaml")
		secrets, _ := filepath.Glob(dir + "/secrets/*")
		if err == nil || !strings.Contains(err.Error(), "not overwritten") || string(text) != "mine" || len(configs)+len(secrets) != 1 {
			t.Errorf("with %s in the way: %v; it holds %q, beside %v and %v", name, err, text, configs, secrets)
		}
	}
}
