package bmh

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	hostsPath = "/apis/metal3.io/v1alpha1/namespaces/lab/baremetalhosts"
	running   = `{"status":{"poweredOn":true,"operationalStatus":"OK","provisioning":{"state":"provisioned"}}}`
	fallen    = `{"status":{"poweredOn":false}}`
	// What InstanceHA sends.
	theirFence = `{"spec":{"online":false},"metadata":{"annotations":{"reboot.metal3.io/iha":"{\"mode\": \"hard\"}"}}}`
)

// object is one BareMetalHost, on a fake or a real API server.
type object interface {
	get() host
	edit(mergePatch string)
}

// reconcile is one pass of a stand-in for the operator, whose machine obeys at once.
func reconcile(o object) {
	h := o.get()
	if want := h.Spec.Online && len(h.holds()) == 0; want != *h.Status.PoweredOn {
		o.edit(fmt.Sprintf(`{"status":{"poweredOn":%t}}`, want))
	}
}

// operate reconciles at an interval until the test ends.
func operate(t *testing.T, o object, every time.Duration) {
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for {
			select {
			case <-t.Context().Done():
				return
			case <-time.After(every):
				reconcile(o)
			}
		}
	})
}

// fake is an API server in memory, so that tests run in virtual time.
type fake struct {
	mu                  sync.Mutex
	doc                 map[string]any
	version, generation int
	patches             int
	readOnly            bool
	beforePatch         func() // once
}

func newFake(edits ...string) *fake {
	f := &fake{doc: map[string]any{}}
	for _, edit := range append([]string{`{"spec":{"online":true}}`, running}, edits...) {
		f.edit(edit)
	}
	return f
}

func merge(doc, patch map[string]any) {
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(doc, key)
		case map[string]any:
			if doc[key] == nil {
				doc[key] = map[string]any{}
			}
			merge(doc[key].(map[string]any), value)
		default:
			doc[key] = value
		}
	}
}

func decode[T any](data []byte) (v T) {
	if err := json.Unmarshal(data, &v); err != nil {
		panic(err)
	}
	return v
}

func (f *fake) edit(mergePatch string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	spec := fmt.Sprint(f.doc["spec"])
	merge(f.doc, decode[map[string]any]([]byte(mergePatch)))
	if f.version++; fmt.Sprint(f.doc["spec"]) != spec {
		f.generation++
	}
	merge(f.doc, map[string]any{"metadata": map[string]any{"resourceVersion": fmt.Sprint(f.version), "generation": f.generation}})
}

func (f *fake) text() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	text, _ := json.Marshal(f.doc)
	return text
}

func (f *fake) get() host { return decode[host](f.text()) }

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.WriteHeader(f.serve(r))
	_, _ = w.Write(f.text())
	return w.Result(), nil
}

func (f *fake) serve(r *http.Request) (status int) {
	switch {
	case r.URL.Path != hostsPath+"/c1":
		return http.StatusNotFound
	case r.Method == http.MethodGet:
		return http.StatusOK
	case f.readOnly:
		return http.StatusForbidden
	case r.Header.Get("Content-Type") != "application/merge-patch+json":
		return http.StatusUnsupportedMediaType
	case f.beforePatch != nil:
		f.beforePatch()
		f.beforePatch = nil
	}
	var body json.RawMessage
	_ = json.NewDecoder(r.Body).Decode(&body)
	if version := decode[host](body).Metadata.ResourceVersion; version != "" && version != f.get().Metadata.ResourceVersion {
		return http.StatusConflict
	}
	f.patches++
	f.edit(string(body))
	return http.StatusOK
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("error = %v, want one with %q", err, part)
	}
}
