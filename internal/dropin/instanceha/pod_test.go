//go:build e2e

package instanceha

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"lifeboat/internal/kube/kubetest"
	"lifeboat/internal/sim"
)

// podUID has no passwd entry, like those that OpenShift gives.
const podUID = 1000770000

// TestInTheOperatorsPod needs root. The binary and the API server are real, and OpenStack is simulated.
func TestInTheOperatorsPod(t *testing.T) {
	bin := newPod(t).dir
	must(t, os.Chmod(bin, 0o755))
	if out, err := exec.Command("go", "build", "-o", bin+"/lifeboat", "lifeboat/cmd/lifeboat").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	must(t, os.Symlink("lifeboat", bin+"/python3"))
	cluster := kubetest.Start(t)

	// recoverIn runs a whole pod's life, and returns its log and the events of its namespace.
	recoverIn := func(t *testing.T, namespace, crName string, rules ...kubetest.Rule) (log, events string) {
		cluster.Namespace(t, namespace)
		account := cluster.Account(t, namespace, "instanceha", rules...)
		p := newPod(t)
		p.keys("DELTA: 15")
		world := p.onLoopback()
		must(t, world.AddServer(sim.ServerSpec{Name: "web", Host: "c1"}))
		must(t, os.CopyFS(p.dir+"/account", os.DirFS(filepath.Dir(account.TokenFile))))
		// The pod can read its files, and write only to its /tmp.
		must(t, filepath.WalkDir(p.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o755) }))
		must(t, os.Mkdir(p.dir+"/tmp", 0o700))
		must(t, os.Chmod(p.dir+"/tmp", 0o777|os.ModeSticky))
		delete(p.env, StateVariable)
		env := []string{"TMPDIR=" + p.dir + "/tmp", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + cluster.Port,
			"LIFEBOAT_SERVICE_ACCOUNT_DIR=" + p.dir + "/account", "POD_NAME=instanceha-0", "INSTANCEHA_CR_NAME=" + crName}
		for name, value := range p.env {
			env = append(env, name+"="+value)
		}
		inPod := func(program string, args ...string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), bin+"/"+program, args...)
			cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", env, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: podUID, Gid: podUID}}
			return cmd
		}
		status := func() string {
			out, _ := inPod("lifeboat", "status", "--json").CombinedOutput()
			return string(out)
		}
		daemon, stderr := inPod("python3", "-u", "/var/lib/instanceha/instanceha.py"), new(transcript)
		daemon.Stderr = stderr
		must(t, daemon.Start())
		address := await(t, stderr.String, httpAddress)
		await(t, fetch(http.DefaultClient, "http://"+address+"/healthz"), "^200 OK ok$")
		await(t, status, `(?s)("protected":true,"witnesses":\{"heartbeat":"alive".*){3}`)
		must(t, world.Crash("c1"))
		await(t, fetch(http.DefaultClient, "http://"+address+"/metrics"), `(?s)k8s_api_reachable 1\n.*recovery_completed_total\{host="c1"\} 1`)
		must(t, daemon.Process.Signal(syscall.SIGTERM))
		must(t, daemon.Wait())
		if web, _ := world.Server("web"); web.Host == "c1" || len(world.Violations()) > 0 {
			t.Errorf("%+v %v", web, world.Violations())
		}

		var list struct {
			Items []struct {
				Type, Reason, Message                 string
				InvolvedObject                        struct{ APIVersion, Kind, Name string }
				Source                                struct{ Component string }
				ReportingComponent, ReportingInstance string
			}
		}
		must(t, json.Unmarshal(cluster.Do(t, http.MethodGet, "/api/v1/namespaces/"+namespace+"/events", ""), &list))
		for _, e := range list.Items {
			events += fmt.Sprintln(e.InvolvedObject, e.Source, e.ReportingComponent, e.ReportingInstance, e.Type, e.Reason, e.Message)
		}
		return stderr.String(), events
	}
	onlyEvents := kubetest.Rule{Resource: "events", Verbs: []string{"create", "patch"}}

	t.Run("events", func(t *testing.T) {
		_, events := recoverIn(t, "allowed", "ha", onlyEvents)
		for _, want := range []string{"Normal ServiceStarted [cluster] ", "Warning HostDown [c1] ", "Normal FencingStarted [c1] ", "Normal FencingSucceeded [c1] ",
			"Normal InstanceEvacuationSucceeded [c1] server ", "Normal RecoveryCompleted [c1] "} {
			contains(t, events, "{instanceha.openstack.org/v1beta1 InstanceHa ha} {instanceha} instanceha instanceha-0 "+want)
		}
	})
	t.Run("no CR name", func(t *testing.T) {
		if _, events := recoverIn(t, "unnamed", "", onlyEvents); events != "" {
			t.Error(events)
		}
	})
	t.Run("forbidden", func(t *testing.T) {
		log, events := recoverIn(t, "forbidden", "ha")
		if strings.Count(log, "HTTP 403") != 1 || events != "" {
			t.Errorf("want one warning and no events:\n%s%s", log, events)
		}
	})
}
