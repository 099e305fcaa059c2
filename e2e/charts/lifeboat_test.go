//go:build e2e && linux

package charts

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"lifeboat/e2e/simsite"
	"lifeboat/internal/api"
	"lifeboat/internal/compute"
	"lifeboat/internal/kube"
	"lifeboat/internal/kube/kubetest"
	"lifeboat/internal/sim"
	"lifeboat/internal/store"
	"lifeboat/internal/store/kubernetes"
	"lifeboat/internal/store/storetest"
)

// release is the chart lifeboat in the namespace ha, with a simulated cloud whose last host Metal3 manages.
type release struct {
	cluster
	site   *simsite.Site
	config string
}

func testLifeboat(t *testing.T, c cluster) {
	r := prepare(t, c)
	victim, paused, managed := r.site.Hosts[0], r.site.Hosts[1], r.site.Hosts[5]
	r.install(t)
	r.fillStore(t)
	a, b := r.start(t, 1), r.start(t, 2)
	a.awaitReady(t)
	b.awaitReady(t)
	leader, follower := a, b
	if a.status(t).Replica.Leader == b.node {
		leader, follower = b, a
	}
	await(t, func() error {
		hosts := follower.status(t).Compute.Hosts
		if len(hosts) != len(r.site.Hosts) || slices.ContainsFunc(hosts, func(h compute.HostStatus) bool { return !h.Protected || h.Witnesses.Probe != compute.Alive }) {
			return fmt.Errorf("not every host is pinged and protected: %+v", hosts)
		}
		return nil
	})
	follower.exec(t, "host", "power", managed, "on", "--yes")
	follower.exec(t, "pause", paused, "--yes")
	overflowAudit(t, a, b)
	third := r.start(t, 3)
	third.status(t) // which adds its key to the first follower's

	t.Log("a host fails, and the leader is killed while its servers move")
	must(t, r.site.World.Crash(victim))
	await(t, func() error {
		if r.site.World.Servers()[0].Rebuilds == 0 {
			return errors.New("no rebuild has begun")
		}
		return nil
	})
	leader.stop(t, syscall.SIGKILL)
	follower.awaitOutput(t, "in-service", "incidents", "--json")
	third.awaitReady(t)
	if broken := append(r.site.Broken(), r.site.World.Stranded()...); len(broken) > 0 {
		t.Errorf("the simulator found %q", broken)
	}
	if s := r.site.World.Servers()[0]; s.Host == victim || s.Rebuilds != 1 {
		t.Errorf("the failed host's server is %+v", s)
	}
	third.exec(t, "records", "export")
	r.awaitEveryRightUsed(t)

	t.Log("an upgrade rolls the pods, but not onto another store")
	_, err := r.tryHelm(t, r.values("store: kubernetes://ha/other\n"), "upgrade", "lifeboat", lifeboatChart, "-n", "ha")
	wantError(t, err, "the store changes from kubernetes://ha/lifeboat", "replicas=0")
	r.helm(t, r.values("log: {format: json}\n"), "upgrade", "lifeboat", lifeboatChart, "-n", "ha")
	follower.stop(t, syscall.SIGTERM)
	upgraded := r.start(t, 4)
	if upgraded.Metadata.Annotations["checksum/config"] == follower.Metadata.Annotations["checksum/config"] {
		t.Error("a new config leaves the pods as they are")
	}
	third.stop(t, syscall.SIGTERM)
	upgraded.awaitOutput(t, "Leader node-4", "status")
	if pauses := upgraded.status(t).Compute.Pauses; len(pauses) != 1 || pauses[0].Host != paused {
		t.Errorf("after the upgrade the pauses are %+v", pauses)
	}
	upgraded.stop(t, syscall.SIGTERM)

	t.Log("the records outlast the release, and a dry run has the rights that it needs")
	r.helm(t, "", "uninstall", "lifeboat", "-n", "ha")
	if left := r.rights(t); len(left) > 0 {
		t.Errorf("the rights %v are left", left)
	}
	r.install(t, "--set", "dryRun=true")
	dry := r.start(t, 5)
	dry.awaitReady(t)
	if records := dry.exec(t, "records", "export"); !strings.Contains(records, `"compute-history"`) || !dry.status(t).Compute.DryRun {
		t.Error("the new release lacks the incident, or is no dry run")
	}
	dry.stop(t, syscall.SIGTERM)
	if log := read(t, dry.log); strings.Contains(log, "broke off") {
		t.Errorf("a watch failed while no lease changed:\n%s", log)
	}
	if _, refused := r.Requests(t, "ha", "lifeboat"); len(refused) > 0 {
		t.Errorf("refused: %v", refused)
	}
}

func prepare(t *testing.T, c cluster) release {
	dir, err := os.MkdirTemp(scratch, "")
	must(t, err)
	site, err := simsite.New("", dir, simsite.Options{Hosts: 6, Servers: 1, Compute: []string{"recover: {steady_for: 1s}", "fault_domains: {from: none}"},
		Cloud: sim.Options{ReportInterval: time.Second, BootTime: time.Second, SpawnTime: 3 * time.Second, StepTime: 20 * time.Millisecond}})
	must(t, err)
	t.Cleanup(func() { must(t, site.Close()) })
	config := read(t, site.Daemon.ConfigFile())
	config = config[strings.Index(config, "compute:"):strings.LastIndex(config, site.Hosts[5])] + site.Hosts[5] + ": {agent: bmh, namespace: metal, name: last}\n"

	c.restricted(t, "ha")
	for _, s := range []struct{ name, key, file string }{{"clouds", "clouds.yaml", "clouds.yaml"}, {"bmc", "password", "bmc-password"}} {
		c.Do(t, http.MethodPost, "/api/v1/namespaces/ha/secrets", fmt.Sprintf(`{"metadata":{"name":%q},"stringData":{%q:%q}}`, s.name, s.key, read(t, filepath.Join(dir, s.file))))
	}
	c.Namespace(t, "metal")
	c.define(t, "metal3.io", "v1alpha1", "BareMetalHost")
	c.Do(t, http.MethodPost, "/apis/metal3.io/v1alpha1/namespaces/metal/baremetalhosts", `{"apiVersion":"metal3.io/v1alpha1","kind":"BareMetalHost",
		"metadata":{"name":"last"},"spec":{"online":true},"status":{"poweredOn":true,"operationalStatus":"OK","provisioning":{"state":"provisioned"}}}`)
	return release{c, site, strings.Replace(config, "bmc-password", "/secrets/bmc/password", 1)}
}

func (r release) values(moreConfig string) string {
	return fmt.Sprintf("{image: {repository: lifeboat}, cloudsSecret: clouds, secrets: [bmc], rbac: {bareMetalHosts: true}, config: %q}", r.config+moreConfig)
}

func (r release) install(t *testing.T, flags ...string) {
	r.helm(t, r.values(""), append([]string{"install", "lifeboat", lifeboatChart, "-n", "ha"}, flags...)...)
	for _, right := range r.rights(t) {
		r.AwaitRight(t, "ha", "lifeboat", right)
	}
}

// start changes only where the pod listens.
func (r release) start(t *testing.T, n int) *pod {
	ip := fmt.Sprint("127.0.1.", n)
	return r.run(t, placement{namespace: "ha", deployment: "lifeboat", node: fmt.Sprint("node-", n), ip: ip, edit: func(config string) string {
		return strings.Replace(config, `":9750"`, ip+":9750", 1) + "replicas: {listen: " + ip + ":9751}\n"
	}})
}

func (p *pod) client() *api.Client { return api.NewClient(p.root + "/run/lifeboat/lifeboat.sock") }

func (p *pod) status(t *testing.T) (s api.Status) {
	t.Helper()
	await(t, func() (err error) {
		if s, err = p.client().Status(t.Context()); err == nil && s.Compute == nil {
			err = errors.New("no replica leads")
		}
		return err
	})
	return s
}

// fillStore leaves the records as after long use: the leader's first write has to merge their
// segments. The audit log's lease is left by a writer that died, so that the next one has to watch it.
func (r release) fillStore(t *testing.T) {
	admin, err := kube.New(r.Admin)
	must(t, err)
	backend := kubernetes.New(admin, "ha", "lifeboat")
	_, err = backend.SwapLease(t.Context(), "audit", store.Lease{Holder: "dead", Term: 1, Duration: time.Second})
	must(t, err)
	held, err := backend.SwapLease(t.Context(), "compute", store.Lease{Term: 1})
	must(t, err)
	for i, size := range append(slices.Repeat([]int{33 << 10}, 16), 32<<10-200) {
		must(t, backend.Records("compute", held.Term).Write(t.Context(), []store.Record{{Kind: "filler", Key: "k", Value: storetest.Noise(i, size)}}))
	}
}

// overflowAudit shows that old records are pruned.
func overflowAudit(t *testing.T, a, b *pod) {
	a.awaitOutput(t, "/pause", "audit", "--json")
	for _, client := range []*api.Client{a.client(), b.client()} {
		for range 510 {
			_, _ = client.Resume(t.Context(), api.ResumeRequest{Host: rand.Text()}) // refused, since there is no such host
		}
	}
	await(t, func() error {
		var entries []json.RawMessage
		out := b.exec(t, "audit", "--json")
		if err := json.Unmarshal([]byte(out), &entries); err != nil || len(entries) != 1000 || strings.Contains(out, "/pause") {
			return errors.Join(err, fmt.Errorf("the audit log has %d entries, or still its first", len(entries)))
		}
		return nil
	})
}

// rights lists what the release's roles grant, one verb on one name at a time.
func (r release) rights(t *testing.T) (all []kubetest.Request) {
	type role struct {
		Metadata struct{ Namespace string }
		Rules    []struct{ APIGroups, Resources, ResourceNames, Verbs []string }
	}
	for _, role := range get[struct{ Items []role }](t, r.cluster, "/apis/rbac.authorization.k8s.io/v1/roles?labelSelector=app.kubernetes.io/instance=lifeboat").Items {
		for _, rule := range role.Rules {
			if len(rule.APIGroups) != 1 || len(rule.Resources) != 1 {
				t.Fatalf("the rule %v is about several kinds", rule)
			}
			if rule.ResourceNames == nil {
				rule.ResourceNames = []string{""}
			}
			for _, verb := range rule.Verbs {
				for _, name := range rule.ResourceNames {
					all = append(all, kubetest.Request{Verb: verb, Group: rule.APIGroups[0], Resource: rule.Resources[0], Namespace: role.Metadata.Namespace, Name: name})
				}
			}
		}
	}
	return all
}

func (r release) awaitEveryRightUsed(t *testing.T) {
	rights := r.rights(t)
	await(t, func() error {
		allowed, _ := r.Requests(t, "ha", "lifeboat")
		unused := slices.DeleteFunc(slices.Clone(rights), func(right kubetest.Request) bool {
			return slices.ContainsFunc(allowed, func(made kubetest.Request) bool {
				if right.Name == "" {
					made.Name = ""
				}
				return made == right
			})
		})
		if len(unused) > 0 {
			return fmt.Errorf("granted, but not used: %v", unused)
		}
		t.Logf("%d requests used all %d rights", len(allowed), len(rights))
		return nil
	})
}

// testOptions has the API server judge the shapes that testLifeboat does not run.
func testOptions(t *testing.T, c cluster) {
	c.restricted(t, "options")
	c.define(t, "monitoring.coreos.com", "v1", "ServiceMonitor")
	c.define(t, "monitoring.coreos.com", "v1", "PrometheusRule")
	apply := func(values string) error {
		c.helm(t, values, "upgrade", "--install", "1.x", lifeboatChart, "-n", "options", "-f", exampleValues)
		_, err := c.admit(t, "options", "lifeboat-1-x")
		return err
	}
	must(t, apply(`{replicas: 0, antiAffinity: preferred, serviceMonitor: {enabled: true}, prometheusRule: {enabled: true},
  image: {pullSecrets: [{name: pull}]}, nodeSelector: {a: b}, tolerations: [{operator: Exists}], podLabels: {a: b}, env: [{name: A, value: "1"}],
  config: "compute:\napi: {listen: ':9443', cert_file: /secrets/bmc/tls.crt, key_file: /secrets/bmc/tls.key}"}`))
	c.Do(t, http.MethodGet, "/api/v1/namespaces/options/services/lifeboat-1-x-api", "")
	const monitoring = "/apis/monitoring.coreos.com/v1/namespaces/options"
	rules := get[struct{ Spec json.RawMessage }](t, c, monitoring+"/prometheusrules/lifeboat-1-x").Spec
	checkRules(t, write(t, t.TempDir(), "rules.json", string(rules)))
	monitor := get[struct {
		Spec struct {
			Selector struct{ MatchLabels map[string]string }
		}
	}](t, c, monitoring+"/servicemonitors/lifeboat-1-x")
	if service := get[struct{ Metadata metadata }](t, c, "/api/v1/namespaces/options/services/lifeboat-1-x-metrics"); !selects(monitor.Spec.Selector.MatchLabels, service.Metadata) {
		t.Errorf("%v does not select %v", monitor, service)
	}
	// With no replica left, the store may change.
	wantError(t, apply(`{replicas: 1, storeClaim: records, hostNetwork: true, config: "compute:\nstore: file:///var/lib/lifeboat"}`), "violates PodSecurity", "hostNetwork")
}

func selects(selector map[string]string, object metadata) bool {
	for key, value := range selector {
		if object.Labels[key] != value {
			return false
		}
	}
	return len(selector) > 0
}
