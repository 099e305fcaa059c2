//go:build e2e && linux

package charts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

type metadata struct {
	Name, UID           string
	Labels, Annotations map[string]string
}

type probe struct {
	HTTPGet struct {
		Path string
		Port json.RawMessage // a number or a name
	}
}

type container struct {
	Image string
	Args  []string
	Env   []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	StartupProbe, LivenessProbe, ReadinessProbe *probe

	SecurityContext struct{ Capabilities struct{ Add []string } }
	VolumeMounts    []struct{ Name, MountPath string }
}

type volume struct {
	Name      string
	EmptyDir  *struct{}
	Secret    *struct{ SecretName string }
	ConfigMap *struct {
		Name  string
		Items []struct{ Key, Path string }
	}
}

type podTemplate struct {
	Metadata metadata
	Spec     struct {
		ServiceAccountName string
		SecurityContext    struct {
			RunAsUser, RunAsGroup uint32
			Sysctls               []struct{ Name, Value string }
		}
		Containers []container
		Volumes    []volume
	}
}

func get[T any](t *testing.T, c cluster, path string) (object T) {
	t.Helper()
	must(t, json.Unmarshal(c.Do(t, http.MethodGet, path, ""), &object))
	return object
}

// admit asks the API server to take a Deployment's pod, since only pods are held to Pod Security.
func (c cluster) admit(t *testing.T, namespace, deployment string) (pod podTemplate, err error) {
	template := get[struct {
		Spec struct {
			Template struct{ Metadata, Spec json.RawMessage }
		}
	}](t, c, "/apis/apps/v1/namespaces/"+namespace+"/deployments/"+deployment).Spec.Template
	body := fmt.Sprintf(`{"metadata":{"name":"pod",%s,"spec":%s}`, template.Metadata[1:], template.Spec)
	must(t, json.Unmarshal([]byte(body), &pod))
	_, err = c.Try(http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", body)
	return pod, err
}

// placement says how to run a pod here, where all share one network.
type placement struct {
	namespace, deployment, node string
	ip                          string
	// edit changes each file from a ConfigMap.
	edit func(string) string
	// entrypoint is the image's arguments, and env is added to the pod's.
	entrypoint, env []string
}

// pod is the first container of a Deployment's pod. It runs as its user, in a root
// that has only the binary and its volumes, and can write only to those that are empty.
type pod struct {
	placement
	podTemplate
	root, log string
	env       []string
	cmd       *exec.Cmd
}

var capabilities = map[string]uintptr{"NET_ADMIN": unix.CAP_NET_ADMIN, "NET_RAW": unix.CAP_NET_RAW, "NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE}

func (c cluster) run(t *testing.T, at placement) *pod {
	template, err := c.admit(t, at.namespace, at.deployment)
	must(t, err)
	p := &pod{placement: at, podTemplate: template, root: t.TempDir(), log: filepath.Join(t.TempDir(), "log")}
	c.mount(t, p)
	for _, s := range p.Spec.SecurityContext.Sysctls {
		must(t, os.WriteFile("/proc/sys/"+strings.ReplaceAll(s.Name, ".", "/"), []byte(s.Value), 0)) // of this test's own network
	}
	// The first is the images'.
	p.env = append([]string{"XDG_STATE_HOME=/var/lib", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + c.Port}, at.env...)
	for _, e := range p.Spec.Containers[0].Env {
		if e.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			e.Value = at.node
		}
		p.env = append(p.env, e.Name+"="+e.Value)
	}
	log, err := os.Create(p.log)
	must(t, err)
	defer log.Close()
	p.cmd = p.command(t, slices.Concat(at.entrypoint, p.Spec.Containers[0].Args)...)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	must(t, p.cmd.Start())
	t.Cleanup(func() {
		_ = p.cmd.Wait() // the test's end has killed it
		if log := read(t, p.log); t.Failed() {
			t.Logf("the log of %s ends:\n%s", at.node, log[max(0, len(log)-4000):])
		}
	})
	await(t, func() error { return p.probe(p.Spec.Containers[0].StartupProbe) })
	return p
}

func (c cluster) mount(t *testing.T, p *pod) {
	built, err := binary()
	must(t, err)
	bin, objects := filepath.Join(p.root, "usr/bin"), "/api/v1/namespaces/"+p.namespace
	must(t, errors.Join(os.Chmod(p.root, 0o755), os.MkdirAll(bin, 0o755), os.Link(built, bin+"/lifeboat")))
	must(t, os.CopyFS(p.root+"/var/run/secrets/kubernetes.io/serviceaccount", os.DirFS(filepath.Dir(c.Login(t, p.namespace, p.Spec.ServiceAccountName).TokenFile))))
	for _, m := range p.Spec.Containers[0].VolumeMounts {
		dir := filepath.Join(p.root, m.MountPath)
		switch v := p.Spec.Volumes[slices.IndexFunc(p.Spec.Volumes, func(v volume) bool { return v.Name == m.Name })]; {
		case v.EmptyDir != nil:
			must(t, errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777)))
		case v.Secret != nil:
			for key, data := range get[struct{ Data map[string][]byte }](t, c, objects+"/secrets/"+v.Secret.SecretName).Data {
				write(t, dir, key, string(data))
			}
		case v.ConfigMap != nil:
			paths := map[string]string{}
			for _, item := range v.ConfigMap.Items {
				paths[item.Key] = item.Path
			}
			for key, text := range get[struct{ Data map[string]string }](t, c, objects+"/configmaps/"+v.ConfigMap.Name).Data {
				if p.edit != nil {
					text = p.edit(text)
				}
				write(t, dir, cmp.Or(paths[key], key), text)
			}
		}
	}
}

// command is `kubectl exec POD -- lifeboat ARGS`.
func (p *pod) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "/usr/bin/lifeboat", args...)
	user := p.Spec.SecurityContext
	cmd.Dir, cmd.Env = "/", p.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: p.root, Pdeathsig: syscall.SIGKILL, Credential: &syscall.Credential{Uid: user.RunAsUser, Gid: user.RunAsGroup}}
	for _, name := range p.Spec.Containers[0].SecurityContext.Capabilities.Add {
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, capabilities[name])
	}
	return cmd
}

func (p *pod) exec(t *testing.T, args ...string) string {
	t.Helper()
	out, err := output(p.command(t, args...))
	must(t, err)
	return out
}

// awaitOutput repeats a command until it prints a text.
func (p *pod) awaitOutput(t *testing.T, want string, args ...string) {
	t.Helper()
	await(t, func() error {
		out, err := output(p.command(t, args...))
		if !strings.Contains(out, want) {
			return errors.Join(err, fmt.Errorf("%s lacks %q:\n%s", args, want, out))
		}
		return nil
	})
}

func (p *pod) stop(t *testing.T, signal syscall.Signal) {
	t.Helper()
	must(t, p.cmd.Process.Signal(signal))
	if err := p.cmd.Wait(); signal != syscall.SIGKILL {
		must(t, err)
	}
}

func (p *pod) probe(of *probe) error {
	port := string(of.HTTPGet.Port)
	for _, named := range p.Spec.Containers[0].Ports {
		if port == `"`+named.Name+`"` {
			port = fmt.Sprint(named.ContainerPort)
		}
	}
	reply, err := http.Get("http://" + p.ip + ":" + port + of.HTTPGet.Path)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s of %s: %s", of.HTTPGet.Path, p.node, reply.Status)
	}
	return nil
}

func (p *pod) awaitReady(t *testing.T) {
	t.Helper()
	main := p.Spec.Containers[0]
	await(t, func() error { return errors.Join(p.probe(main.ReadinessProbe), p.probe(main.LivenessProbe)) })
}
