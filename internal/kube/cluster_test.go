//go:build e2e

package kube_test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"lifeboat/internal/kube"
	"lifeboat/internal/kube/kubetest"
)

func TestClusterEvents(t *testing.T) {
	cluster := kubetest.Start(t)
	cluster.Namespace(t, "lab")
	account := cluster.Account(t, "lab", "events", kubetest.Rule{Resource: "events", Verbs: []string{"create"}})
	pod, _ := kube.InCluster(func(name string) string {
		return map[string]string{"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.Port,
			"LIFEBOAT_SERVICE_ACCOUNT_DIR": filepath.Dir(account.TokenFile)}[name]
	})
	sent := kube.Event{Namespace: "lab", APIVersion: "instanceha.openstack.org/v1beta1", Kind: "InstanceHa", Name: "ha-0",
		Component: "instanceha", Instance: "pod-1", Type: "Warning", Reason: "HostDown", Message: "[c1] \"down\"\n€", At: time.Unix(1_800_000_000, 0).UTC()}
	for range 2 {
		if err := client(t, pod).CreateEvent(t.Context(), sent); err != nil {
			t.Fatal(err)
		}
	}
	var list struct {
		Items []struct {
			InvolvedObject        struct{ Namespace, APIVersion, Kind, Name string }
			Source                struct{ Component string }
			ReportingInstance     string
			Type, Reason, Message string
			LastTimestamp         time.Time
		}
	}
	if err := json.Unmarshal(cluster.Do(t, http.MethodGet, "/api/v1/namespaces/lab/events", ""), &list); err != nil || len(list.Items) != 2 {
		t.Fatalf("%d events, %v", len(list.Items), err)
	}
	e, o := list.Items[0], list.Items[0].InvolvedObject
	if stored := (kube.Event{Namespace: o.Namespace, APIVersion: o.APIVersion, Kind: o.Kind, Name: o.Name, Component: e.Source.Component,
		Instance: e.ReportingInstance, Type: e.Type, Reason: e.Reason, Message: e.Message, At: e.LastTimestamp}); stored != sent {
		t.Errorf("stored %+v", stored)
	}

	nobody := client(t, cluster.Account(t, "lab", "nobody"))
	if err := nobody.Ping(t.Context()); err != nil {
		t.Errorf("Ping without a role: %v", err)
	}
	wantError(t, nobody.CreateEvent(t.Context(), sent), `the verb "create" on events`)
	pod.Token = "s3cret"
	wantError(t, client(t, pod).CreateEvent(t.Context(), sent), "the token is wrong")
	if err := client(t, pod).Ping(t.Context()); err != nil {
		t.Errorf("Ping with a wrong token: %v", err)
	}
}
