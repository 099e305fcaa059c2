package openstack

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// environment takes "NAME=value" separated by spaces.
func environment(vars string) func(string) string {
	return func(name string) string {
		for v := range strings.SplitSeq(vars, " ") {
			if value, ok := strings.CutPrefix(v, name+"="); ok {
				return value
			}
		}
		return ""
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// describe shows what would be sent, and where to.
func describe(l Login) (string, error) {
	options := l.authOptions()
	scope, err := options.ToTokenV3ScopeMap()
	if err != nil {
		return "", err
	}
	request, err := options.ToTokenV3CreateMap(scope)
	if err != nil {
		return "", err
	}
	body, err := json.Marshal(request["auth"])
	text := fmt.Sprintf("%s %s nova=%v image=%v insecure=%t", keystone.versioned(l.authURL), body, l.routes[nova], l.routes[glance], l.tls.InsecureSkipVerify)
	return strings.ReplaceAll(text, `"`, ""), err
}

func described(t *testing.T, files Files, cloud, vars string) string {
	t.Helper()
	l, err := files.Login(cloud, environment(vars))
	must(t, err)
	text, err := describe(l)
	must(t, err)
	return text
}

var samples = Files{Clouds: "testdata/clouds.yaml", Secure: "testdata/secure.yaml"}

const (
	overcloud = "https://keystone.example.test:5000/v3 {identity:{methods:[password],password:{user:{domain:{name:Default},name:lifeboat,password:hunter2}}}," +
		"scope:{project:{domain:{id:default},name:service}}} nova={regionOne internal } image={regionOne internal } insecure=true"
	edge   = "https://edge.example.test/identity/v3 {identity:{application_credential:{id:0123abcd,secret:hunter3},methods:[application_credential]}} "
	openrc = "OS_AUTH_URL=http://k.test/v3/ OS_USERNAME=u OS_PASSWORD=p "
)

func TestWhichLoginWins(t *testing.T) {
	for name, c := range map[string]struct{ cloud, vars, want string }{
		"name over OS_CLOUD": {"overcloud", "OS_CLOUD=edge", overcloud},
		"OS_CLOUD":           {"", "OS_CLOUD=overcloud", overcloud},
		"first region":       {"edge", "", edge + "nova={north public } image={north public }"},
		"a region's values":  {"edge", "OS_REGION_NAME=south", edge + "nova={south public https://nova.south.example.test/v2.1} image={south public }"},
		"variables over the file": {"overcloud", openrc + "OS_INTERFACE=admin",
			"http://k.test/v3 {identity:{methods:[password],password:{user:{domain:{name:Default},name:u,password:p}}}," +
				"scope:{project:{domain:{id:default},name:service}}} nova={regionOne admin }"},
		"the file over variables":            {"overcloud", "OS_PROJECT_NAME=x OS_USER_DOMAIN_NAME=x OS_ENDPOINT_TYPE=adminURL OS_COMPUTE_ENDPOINT_OVERRIDE=http://x", overcloud},
		"OS_INSECURE is for variables alone": {"edge", "OS_INSECURE=true", "insecure=false"},
		"variables alone": {"", openrc + "OS_TENANT_NAME=t OS_ENDPOINT_TYPE=internalURL OS_REGION_NAME=r OS_INSECURE=True",
			"{user:{domain:{id:default},name:u,password:p}}},scope:{project:{domain:{id:default},name:t}}} nova={r internal } image={r internal } insecure=true"},
		"Horizon's openrc, with IDs and names": {"", openrc + "OS_PROJECT_ID=pid OS_PROJECT_NAME=x OS_USER_DOMAIN_NAME=ud OS_PROJECT_DOMAIN_ID=x",
			"{user:{domain:{name:ud},name:u,password:p}}},scope:{project:{id:pid}}}"},
		"openrc with CRLF":    {"", "OS_AUTH_URL=http://k.test\r OS_USERNAME=u\r OS_PASSWORD=p\r", "http://k.test/v3 {identity:{methods:[password],password:{user:{domain:{id:default},name:u,password:p}}}}"},
		"one domain for both": {"", openrc + "OS_PROJECT_NAME=t OS_DOMAIN_NAME=d", "{user:{domain:{name:d},name:u,password:p}}},scope:{project:{domain:{name:d},name:t}}}"},
		"user ID and system":  {"", openrc + "OS_USER_ID=uid OS_USER_DOMAIN_ID=x OS_SYSTEM_SCOPE=all", "{user:{id:uid,password:p}}},scope:{system:{all:true}}}"},
		"credential by name": {"", openrc + "OS_AUTH_TYPE=v3applicationcredential OS_APPLICATION_CREDENTIAL_NAME=n OS_APPLICATION_CREDENTIAL_SECRET=s OS_PROJECT_NAME=x",
			"{identity:{application_credential:{name:n,secret:s,user:{domain:{id:default},name:u}},methods:[application_credential]}} "},
		"credential with no type": {"", "OS_AUTH_URL=http://k.test OS_APPLICATION_CREDENTIAL_ID=i OS_APPLICATION_CREDENTIAL_SECRET=s", "{id:i,secret:s}"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := described(t, samples, c.cloud, c.vars); !strings.Contains(got, c.want) {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
		})
	}
}

const oneCloud = "clouds:\n  a:\n    auth:\n      auth_url: http://k.test\n      username: u\n"

func TestWaysToWriteAFile(t *testing.T) {
	const plain = "http://k.test/v3 {identity:{methods:[password],password:{user:{domain:{id:default},name:u,password:0123}}}} nova={ public }"
	dir := t.TempDir()
	profiles := write(t, filepath.Join(dir, "clouds-public.yaml"), "public-clouds: {p: {auth: {auth_url: 'http://k.test', username: x}}}")
	for name, c := range map[string]struct{ text, want string }{
		"a number keeps its zero": {oneCloud + "      password: 0123\n", plain},
		"BOM and CRLF":            {"\ufeff" + strings.ReplaceAll(oneCloud+"      password: 0123\n", "\n", "\r\n"), plain},
		"dashes and capitals":     {"Clouds: {a: {Auth: {auth-url: 'http://k.test', USERNAME: u, Password: '0123'}, interface: Public}}", plain},
		"no auth block":           {"clouds: {a: {auth_url: 'http://k.test', username: u, password: 0123}}", plain},
		"anchors":                 {"base: &b {auth_url: &u 'http://x', username: u}\nclouds: {a: {auth: {<<: *b, auth_url: 'http://k.test', password: 0123}, x: *u}}", plain},
		"JSON":                    {`{"clouds": {"a": {"auth": {"auth_url": "http://k.test", "username": "u", "password": "0123"}}}}`, plain},
		"a profile":               {"clouds: {a: {profile: p, auth: {username: u, password: 0123}}}", plain},
		"one service's settings":  {oneCloud + "      password: p\n    region_name: r, q\n    image_interface: admin\n    image_region_name: i\n    insecure: yes\n", "nova={r public } image={i admin } insecure=true"},
		"region in the URL":       {"clouds: {a: {region_name: r, auth: {auth_url: 'http://{region_name}.test', username: u, password: p}}}", "http://r.test/v3"},
	} {
		t.Run(name, func(t *testing.T) {
			files := Files{Clouds: write(t, filepath.Join(dir, "clouds.yaml"), c.text), Public: profiles}
			if got := described(t, files, "", ""); !strings.Contains(got, c.want) {
				t.Errorf("\n got %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestBadFiles(t *testing.T) {
	const good = oneCloud + "      password: hunter2\n"
	for name, c := range map[string]struct{ text, cloud, vars, want string }{
		"empty":             {"", "", "", "clouds.yaml has no clouds"},
		"no auth":           {"clouds:\n  a:\n    region_name: r\n", "", "", "has no auth_url; set auth.auth_url in clouds.yaml or secure.yaml, or OS_AUTH_URL\n"},
		"empty cloud":       {"clouds:\n  a:\n", "", "", "has no username"},
		"unknown cloud":     {good, "b", "", `has no cloud "b", only ["a"]`},
		"two clouds":        {good + "  b: {}\n", "", "", `has the clouds ["a" "b"]; name one`},
		"unknown region":    {good + "    region_name: r\n", "", "OS_REGION_NAME=R", `OS_REGION_NAME is "R", but`},
		"all at once":       {good + "    interface: inner\n    verify: maybe\n", "", "", "clouds.yaml:7: interface \"inner\" is unknown; use public, internal or admin\nclouds.yaml:8: verify must be"},
		"token":             {good + "    auth_type: v3token\n", "", "", `clouds.yaml:7: auth_type "v3token" is not supported`},
		"two scopes":        {good + "      project_name: p\n      system_scope: all\n", "", "", "clouds.yaml:8: system_scope and a project"},
		"no scheme":         {strings.Replace(good, "http://", "", 1), "", "", "clouds.yaml:4: auth_url is not a URL"},
		"v2":                {strings.Replace(good, "k.test", "k.test/v2.0/", 1), "", "", "end it in /v3"},
		"password in URL":   {strings.Replace(good, "k.test", "u:hunter2@k.test", 1), "", "", "clouds.yaml:4: auth_url holds a user"},
		"missing CA":        {good + "    cacert: none.pem\n", "", "", "clouds.yaml:7: cacert: open none.pem: no such file"},
		"CA is no PEM":      {good, "", "OS_CACERT=clouds.yaml", "OS_CACERT: cacert clouds.yaml holds no certificate"},
		"cert is no PEM":    {good + "    cert: clouds.yaml\n", "", "", "clouds.yaml:7: cert and key are not a pair"},
		"key twice":         {good + "      password: hunter2\n", "", "", "clouds.yaml:7: this key is already defined at line 6"},
		"tab":               {oneCloud + "\tpassword: hunter2\n", "", "", "indent with spaces"},
		"no-break space":    {oneCloud + "      password:\u00a0hunter2\n", "", "", "clouds.yaml:6: a no-break space"},
		"Markdown":          {"```yaml\n" + good + "```\n", "", "", "clouds.yaml:1: a no-break space or a Markdown fence"},
		"no space":          {"clouds:\n  a:\n    auth:\n      password:hunter2\n", "", "", "clouds.yaml:4: auth must hold lines"},
		"secret as alias":   {oneCloud + "      password: *hunter2\n", "", "", "put quotes around"},
		"secret as anchor":  {oneCloud + "      password: &hunter2\n", "", "", "clouds.yaml:6: password must be plain text"},
		"secret as tag":     {oneCloud + "      password: !hunter2\n", "", "", "clouds.yaml:6: password must be plain text"},
		"secret as mapping": {oneCloud + "      password: {hunter2}\n", "", "", "clouds.yaml:6: password must be plain text"},
		"secret as key":     {oneCloud + "      [hunter2]: x\n", "", "", "not valid YAML"},
		"only a secret":     {"hunter2\n", "", "", "clouds.yaml:1: the file must hold lines"},
		"too big":           {strings.Repeat("#\n", maxFile), "", "", "is over 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			_, err := Files{Clouds: write(t, "./clouds.yaml", c.text)[2:]}.Login(c.cloud, environment(c.vars))
			wantError(t, err, c.want)
		})
	}
}

func TestSearchOrder(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	vars := fmt.Sprintf("HOME=%s/home XDG_CONFIG_HOME=%[1]s/xdg XDG_CONFIG_DIRS=%[1]s/site", root)
	// Each comes before all that were written earlier.
	for _, pattern := range []string{root + "/site/openstack/%s.yaml", root + "/home/.config/openstack/%s.yml", root + "/xdg/openstack/%s.json", "%s.yml", "%s.yaml"} {
		want := []string{write(t, fmt.Sprintf(pattern, "clouds"), oneCloud), write(t, fmt.Sprintf(pattern, "secure"), "clouds: {a: {auth: {password: p}}}")}
		files := FindFiles(environment(vars))
		equal(t, []string{files.Clouds, files.Secure}, want)
	}
	_, err := LoadLogin("", environment(vars))
	must(t, err)
	for _, name := range []string{"OS_CLIENT_CONFIG_FILE", "OS_CLIENT_SECURE_FILE"} {
		_, err = LoadLogin("", environment(vars+" "+name+"=typo.yaml"))
		wantError(t, err, "open typo.yaml: no such file")
	}
	_, err = Files{Clouds: os.DevNull, Secure: "secure.yaml"}.Login("a", environment(""))
	wantError(t, err, "is in secure.yaml but not in "+os.DevNull)
	_, err = Files{}.Login("a", environment(""))
	wantError(t, err, "found no clouds.yaml")
}

func TestPrivateCAAndClientCertificate(t *testing.T) {
	f := newFake()
	f.nova("/", func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) == 0 {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	server := httptest.NewUnstartedServer(f)
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	defer server.Close()
	f.url = server.URL

	// The server's own certificate serves as the CA and as the client's.
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	home := t.TempDir()
	for name, text := range map[string]string{"cert": certPEM, "key": keyPEM, "both": certPEM + keyPEM} {
		write(t, filepath.Join(home, name), text)
	}
	for _, vars := range []string{"OS_CERT=~/cert OS_KEY=~/key", "OS_CERT=~/both"} {
		l, err := Files{}.Login("", environment(fmt.Sprintf("HOME=%s OS_AUTH_URL=%s/identity OS_USERNAME=u OS_PASSWORD=p OS_CACERT=~/cert %s", home, f.url, vars)))
		must(t, err)
		c, err := New(l, nil)
		must(t, err)
		start(t, c)
	}
}

func TestLoginNeverPrintsItsSecret(t *testing.T) {
	l, err := samples.Login("overcloud", environment(""))
	must(t, err)
	var out bytes.Buffer
	for _, v := range []any{l, &l, struct{ hidden Login }{l}, []Login{l}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "login", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "login", v)
	}
	if text := out.String(); strings.Contains(text, password) || !strings.Contains(text, `user "lifeboat" on project "service"`) {
		t.Errorf("want the user and no password in:\n%s", text)
	}
}

func TestNewRefusesAnEmptyLogin(t *testing.T) {
	_, err := New(Login{}, nil)
	wantError(t, err, "auth_url is not a URL")
}
