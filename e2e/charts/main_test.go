//go:build e2e && linux

// Package charts installs what is under deploy/ on a real kube-apiserver, and plays the kubelet.
// It needs root, helm, promtool, kube-apiserver and etcd.
package charts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"lifeboat/e2e/harness"
	"lifeboat/e2e/simsite"
	"lifeboat/internal/kube/kubetest"
)

const (
	lifeboatChart = "../../deploy/helm/lifeboat"
	exampleValues = lifeboatChart + "/example-values.yaml"
	// patience allows for a busy machine.
	patience = 2 * time.Minute
)

var (
	scratch string
	binary  = sync.OnceValues(func() (string, error) { return simsite.Build(context.Background(), scratch) })
)

func TestMain(m *testing.M) {
	err := simsite.Confine()
	if err == nil {
		scratch, err = os.MkdirTemp("", "charts")
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

func TestCluster(t *testing.T) {
	t.Parallel()
	go binary() //nolint:errcheck // it is asked for again
	c := cluster{Cluster: kubetest.Start(t)}
	c.kubeconfig = write(t, t.TempDir(), "config", fmt.Sprintf(`current-context: c
clusters: [{name: c, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: c, user: {token: %q}}]
contexts: [{name: c, context: {cluster: c, user: c}}]`, c.Admin.Server, c.Admin.CAFile, c.Admin.Token))
	// They mostly wait, so they run together whatever the number of cores.
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T, cluster){"lifeboat": testLifeboat, "options": testOptions, "xrd-ha-app": testXRd, "metal3": testMetal3} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

type cluster struct {
	*kubetest.Cluster
	kubeconfig string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, check func() error) {
	t.Helper()
	must(t, harness.Await(t.Context(), patience, check))
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return string(out), err
}

// tryHelm gives helm the values after any files in args. The zero cluster serves for `helm template`.
func (c cluster) tryHelm(t *testing.T, values string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "helm", args...)
	cmd.Env = []string{"HOME=" + scratch, "KUBECONFIG=" + c.kubeconfig}
	if values != "" {
		cmd.Args, cmd.Stdin = append(cmd.Args, "-f", "-"), strings.NewReader(values)
	}
	return output(cmd)
}

func (c cluster) helm(t *testing.T, values string, args ...string) string {
	t.Helper()
	out, err := c.tryHelm(t, values, args...)
	must(t, err)
	return out
}

func (c cluster) restricted(t *testing.T, namespace string) {
	c.Do(t, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`, namespace))
}

// define adds a kind that takes any fields.
func (c cluster) define(t *testing.T, group, version, kind string) {
	plural := strings.ToLower(kind) + "s"
	c.Do(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{"metadata":{"name":"%s.%s"},
		"spec":{"group":%[2]q,"scope":"Namespaced","names":{"plural":%[1]q,"kind":%[3]q},"versions":[{"name":%q,"served":true,"storage":true,
		"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`, plural, group, kind, version))
	await(t, func() error {
		listed, err := c.Try(http.MethodGet, "/apis/"+group+"/"+version, "")
		if err == nil && !bytes.Contains(listed, []byte(plural)) {
			err = errors.New(plural + " are not served")
		}
		return err
	})
}

// documents splits a manifest.
func documents[T any](t *testing.T, manifest string) (all []T) {
	for decoder := yaml.NewDecoder(strings.NewReader(manifest)); ; {
		var next T
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all = append(all, next)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
