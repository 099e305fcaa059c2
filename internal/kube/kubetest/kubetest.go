// Package kubetest runs a real kube-apiserver and etcd on loopback, with RBAC,
// for tests with the tag e2e. Both programs must be on PATH. No pod runs.
package kubetest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/kube"
	"lifeboat/internal/store/etcd/etcdtest"
)

// patience allows for a busy machine.
const patience = 3 * time.Minute

// Cluster is an API server that stops with its test.
type Cluster struct {
	Admin kube.Config // may do anything
	Port  string      // on 127.0.0.1

	dir  string
	http *http.Client
}

// Rule allows verbs on one resource.
type Rule struct {
	Group, Resource string
	Verbs           []string
}

// StoreRules are all that a kubernetes:// store needs.
var StoreRules = []Rule{
	{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get", "watch", "create", "update"}},
	{Resource: "configmaps", Verbs: []string{"get", "list", "create", "update", "delete"}},
}

// Start returns once the server is ready, which takes about ten seconds.
func Start(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{dir: t.TempDir(), Port: etcdtest.FreePorts(t, 1)[0]}
	c.Admin = kube.Config{Server: "https://127.0.0.1:" + c.Port, Token: rand.Text(), CAFile: filepath.Join(c.dir, "certs", "apiserver.crt")}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	write(t, c.dir, "key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	write(t, c.dir, "tokens", []byte(c.Admin.Token+",admin,1,system:masters\n"))
	write(t, c.dir, "audit-policy", []byte(auditPolicy))

	clients := "http://" + etcdtest.Start(t, 1, "http")[0].Address
	c.run(t, "kube-apiserver", "--etcd-servers="+clients, "--bind-address=127.0.0.1", "--secure-port="+c.Port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir=certs",
		"--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://test.invalid",
		"--service-account-key-file=key", "--service-account-signing-key-file=key",
		"--token-auth-file=tokens", "--authorization-mode=RBAC", "--audit-policy-file=audit-policy", "--audit-log-path="+auditLog)
	c.Await(t, "readiness", func() bool {
		ca, _ := os.ReadFile(c.Admin.CAFile) // the server writes it as it starts
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		c.http = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
		_, err := c.Try(http.MethodGet, "/readyz", "")
		return err == nil
	})
	return c
}

// Try sends JSON as the administrator and returns the reply. A PATCH is a merge patch.
func (c *Cluster) Try(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, c.Admin.Server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.Admin.Token)
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, reply)
	}
	return reply, err
}

// Do is Try that fails the test.
func (c *Cluster) Do(t testing.TB, method, path, body string) []byte {
	t.Helper()
	reply, err := c.Try(method, path, body)
	must(t, err)
	return reply
}

// Namespace creates one.
func (c *Cluster) Namespace(t testing.TB, name string) {
	t.Helper()
	c.Do(t, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
}

// Account creates a service account that may do only what the rules allow in its namespace, and logs it in.
func (c *Cluster) Account(t testing.TB, namespace, name string, rules ...Rule) kube.Config {
	t.Helper()
	accounts, rbac := "/api/v1/namespaces/"+namespace+"/serviceaccounts", "/apis/rbac.authorization.k8s.io/v1/namespaces/"+namespace
	c.Do(t, http.MethodPost, accounts, fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
	for i, r := range rules {
		role := fmt.Sprintf("%s-%d", name, i)
		c.Do(t, http.MethodPost, rbac+"/roles", fmt.Sprintf(`{"metadata":{"name":%q},"rules":[{"apiGroups":[%q],"resources":[%q],"verbs":["%s"]}]}`,
			role, r.Group, r.Resource, strings.Join(r.Verbs, `","`)))
		c.Do(t, http.MethodPost, rbac+"/rolebindings", fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"Role","name":%[1]q},
			"subjects":[{"kind":"ServiceAccount","name":%q,"namespace":%q}]}`, role, name, namespace))
		c.AwaitRight(t, namespace, name, Request{Namespace: namespace, Group: r.Group, Resource: r.Resource, Verb: r.Verbs[0]})
	}
	return c.Login(t, namespace, name)
}

// AwaitRight waits until the authorizer, which works from a cache, lets a service account make a request.
func (c *Cluster) AwaitRight(t testing.TB, namespace, account string, r Request) {
	t.Helper()
	c.Await(t, fmt.Sprint("the right ", r), func() bool {
		var review struct{ Status struct{ Allowed bool } }
		must(t, json.Unmarshal(c.Do(t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
			`{"spec":{"user":%q,"resourceAttributes":{"namespace":%q,"group":%q,"resource":%q,"name":%q,"verb":%q}}}`,
			userName(namespace, account), r.Namespace, r.Group, r.Resource, r.Name, r.Verb)), &review))
		return review.Status.Allowed
	})
}

// Login issues a token for a service account. Its TokenFile and CAFile share a folder, laid out as in a pod.
func (c *Cluster) Login(t testing.TB, namespace, name string) kube.Config {
	t.Helper()
	var issued struct{ Status struct{ Token string } }
	must(t, json.Unmarshal(c.Do(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+name+"/token", `{"spec":{}}`), &issued))
	ca, err := os.ReadFile(c.Admin.CAFile)
	must(t, err)
	dir := t.TempDir()
	write(t, dir, "namespace", []byte(namespace))
	return kube.Config{Server: c.Admin.Server, TokenFile: write(t, dir, "token", []byte(issued.Status.Token)), CAFile: write(t, dir, "ca.crt", ca)}
}

// Await polls until done, and shows the server's log if that never comes.
func (c *Cluster) Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(c.dir, "kube-apiserver.log"))
			t.Fatalf("waited %s for %s; the API server's log ends:\n%s", patience, what, log[max(0, len(log)-4000):])
		}
	}
}

func (c *Cluster) run(t testing.TB, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = c.dir, log, log, []string{}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; put kube-apiserver and etcd on PATH", err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
}

func write(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
