//go:build e2e

package bmh

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"lifeboat/internal/fence"
	"lifeboat/internal/kube/kubetest"
)

const definition = `{
	"metadata": {"name": "baremetalhosts.metal3.io"},
	"spec": {
		"group": "metal3.io", "scope": "Namespaced", "names": {"kind": "BareMetalHost", "plural": "baremetalhosts"},
		"versions": [{
			"name": "v1alpha1", "served": true, "storage": true, "subresources": {"status": {}},
			"schema": {"openAPIV3Schema": {"type": "object", "properties": {
				"spec": {"type": "object", "required": ["online"], "properties": {"online": {"type": "boolean"}}},
				"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}
			}}}
		}]
	}
}`

type stored struct {
	t       *testing.T
	cluster *kubetest.Cluster
	name    string
}

func (s stored) get() host {
	return decode[host](s.cluster.Do(s.t, http.MethodGet, hostsPath+"/"+s.name, ""))
}

func (s stored) edit(mergePatch string) {
	path := hostsPath + "/" + s.name
	if strings.HasPrefix(mergePatch, `{"status"`) {
		path += "/status"
	}
	s.cluster.Do(s.t, http.MethodPatch, path, mergePatch)
}

func TestCluster(t *testing.T) {
	cluster := kubetest.Start(t)
	cluster.Namespace(t, "lab")
	cluster.Do(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
	cluster.Await(t, "the definition", func() bool {
		_, err := cluster.Try(http.MethodGet, hostsPath, "")
		return err == nil
	})
	may := func(verbs ...string) kubetest.Rule {
		return kubetest.Rule{Group: "metal3.io", Resource: "baremetalhosts", Verbs: verbs}
	}
	api := cluster.Account(t, "lab", "fencer", may("get", "patch"))
	run := func(name string, edits []string, test func(*testing.T, stored)) {
		t.Run(name, func(t *testing.T) {
			s := stored{t, cluster, name}
			cluster.Do(t, http.MethodPost, hostsPath, fmt.Sprintf(
				`{"apiVersion":"metal3.io/v1alpha1","kind":"BareMetalHost","metadata":{"name":%q},"spec":{"online":true}}`, name))
			for _, edit := range edits {
				s.edit(edit)
			}
			test(t, s)
		})
	}

	run("off-and-on", []string{running}, func(t *testing.T, s stored) {
		operate(t, s, 300*time.Millisecond)
		for range 2 {
			wantPower(t, start(t, api, s.name), fence.On, "")
			wantFenced(t, start(t, api, s.name), s)
			wantPower(t, start(t, api, s.name), fence.Off, "")
			wantPoweredOn(t, start(t, api, s.name), s)
		}
	})
	run("already-offline", []string{running, theirFence}, func(t *testing.T, s stored) {
		operate(t, s, 2*time.Second)
		wantFenced(t, start(t, api, s.name), s)
	})
	run("power-loss", []string{running}, func(t *testing.T, s stored) {
		c := start(t, api, s.name)
		wantPower(t, c, fence.On, "")
		s.edit(fallen)
		wantPower(t, c, fence.Off, "")
		wantFenced(t, c, s)
	})
	run("stale", []string{running, fallen}, func(t *testing.T, s stored) {
		wantUnproven(t, start(t, api, s.name), "may be stale")
		wantPower(t, start(t, api, s.name), fence.Unknown, "may be stale")
	})
	run("no-status", nil, func(t *testing.T, s stored) {
		wantUnproven(t, start(t, api, s.name), "no status")
		wantUnproven(t, start(t, api, "absent"), "check the namespace and the name")
	})
	run("instanceha", []string{running, theirFence, fallen}, func(t *testing.T, s stored) {
		operate(t, s, 300*time.Millisecond)
		wantPoweredOn(t, start(t, api, s.name), s)
	})
	run("rbac", []string{running}, func(t *testing.T, s stored) {
		wantUnproven(t, start(t, cluster.Account(t, "lab", "reader", may("get")), s.name), `the verb "patch" on baremetalhosts.metal3.io`)
		wantUnproven(t, start(t, cluster.Account(t, "lab", "nobody"), s.name), `the verb "get" on baremetalhosts.metal3.io`)
	})
}
