//go:build e2e

package kubernetes

import (
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"testing"

	"lifeboat/internal/kube"
	"lifeboat/internal/kube/kubetest"
	"lifeboat/internal/store"
	"lifeboat/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCluster(t *testing.T) {
	cluster := kubetest.Start(t)
	cluster.Namespace(t, "lab")
	connect := func(account string, rules ...kubetest.Rule) *kube.Client {
		api, err := kube.New(cluster.Account(t, "lab", account, rules...))
		must(t, err)
		return api
	}
	api := connect("lifeboat", kubetest.StoreRules...)

	storetest.Run(t, func(*testing.T) storetest.Open {
		name := strings.ToLower(rand.Text())
		return func() store.Backend { return New(api, "lab", name) }
	})

	t.Run("a deleted lease is seen, and cannot be renewed", func(t *testing.T) {
		s := New(api, "lab", "gone")
		held, err := s.SwapLease(t.Context(), "x", store.Lease{Holder: "a", Term: 1})
		must(t, err)
		cluster.Do(t, http.MethodDelete, "/apis/coordination.k8s.io/v1/namespaces/lab/leases/gone.x", "")
		if l, err := s.AwaitLease(t.Context(), "x", held.Revision); l != (store.Lease{}) || err != nil {
			t.Errorf("saw %+v, %v", l, err)
		}
		if _, err := s.SwapLease(t.Context(), "x", held); !errors.Is(err, store.ErrConflict) {
			t.Errorf("the renewal gave %v", err)
		}
	})
	t.Run("old segments are removed", func(t *testing.T) {
		s := New(api, "lab", "swept")
		records := storetest.Take(t, s, "compute")
		for i := range 18 {
			must(t, records.Write(t.Context(), []store.Record{{Kind: "k", Key: "a", Value: storetest.Noise(i, 40<<10)}}))
		}
		if names, err := (configMaps{s}).Names(t.Context()); len(names) != 3 || err != nil {
			t.Errorf("left %q, %v; want the head and two segments", names, err)
		}
	})
	t.Run("a missing verb is named", func(t *testing.T) {
		s := New(connect("reader", kubetest.Rule{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get"}}), "lab", "x")
		if _, err := s.AwaitLease(t.Context(), "x", ""); err == nil || !strings.Contains(err.Error(), `the verb "watch" on leases.coordination.k8s.io`) {
			t.Errorf("got %v", err)
		}
	})
}
