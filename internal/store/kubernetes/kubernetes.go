// Package kubernetes keeps leases in Lease objects and records in ConfigMaps, all in one namespace.
package kubernetes

import (
	"context"
	"errors"
	"strings"

	"lifeboat/internal/kube"
	"lifeboat/internal/store"
	"lifeboat/internal/store/journal"
)

const (
	// storeLabel is on every object, with the store's name as its value.
	storeLabel = "lifeboat/store"
	dataKey    = "data"
)

// Store implements store.Backend. Its objects' names start with its own and a dot.
type Store struct {
	*journal.Journal
	api             *kube.Client
	namespace, name string
}

// New does no I/O. Both names must be DNS labels.
func New(api *kube.Client, namespace, name string) *Store {
	s := &Store{api: api, namespace: namespace, name: name}
	s.Journal = journal.New(configMaps{s}, s)
	return s
}

func (s *Store) String() string { return "kubernetes://" + s.namespace + "/" + s.name }

// Close has nothing to do: idle connections close by themselves.
func (s *Store) Close() error { return nil }

type metadata struct {
	Name        string            `json:"name"`
	UID         string            `json:"uid,omitempty"`
	Version     string            `json:"resourceVersion,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// revision includes the UID, without which an update of a deleted Lease would create it.
func (m metadata) revision() string {
	if m.UID == "" {
		return ""
	}
	return m.UID + "/" + m.Version
}

func (s *Store) metadata(ref kube.Ref, revision string) metadata {
	uid, version, _ := strings.Cut(revision, "/")
	return metadata{Name: ref.Name, UID: uid, Version: version, Labels: map[string]string{storeLabel: s.name}}
}

// get returns the zero T if there is no such object.
func get[T any](ctx context.Context, s *Store, ref kube.Ref) (T, error) {
	object, err := kube.Get[T](ctx, s.api, ref)
	if errors.Is(err, kube.ErrNotFound) {
		err = nil
	}
	return object, err
}

// swap creates an object, or replaces the revision in its metadata.
func swap[T any](ctx context.Context, s *Store, ref kube.Ref, object T, revision string) (stored T, err error) {
	if revision == "" {
		ref.Name = ""
		stored, err = kube.Create(ctx, s.api, ref, object)
	} else if stored, err = kube.Update(ctx, s.api, ref, object); errors.Is(err, kube.ErrNotFound) {
		err = store.ErrConflict
	}
	if errors.Is(err, kube.ErrConflict) {
		err = store.ErrConflict
	}
	return stored, err
}

type configMap struct {
	Metadata   metadata          `json:"metadata"`
	BinaryData map[string][]byte `json:"binaryData"`
}

// configMaps implements journal.Objects.
type configMaps struct{ *Store }

func (c configMaps) ref(name string) kube.Ref {
	return kube.Ref{Version: "v1", Resource: "configmaps", Namespace: c.namespace, Name: c.name + "." + name}
}

func (c configMaps) Get(ctx context.Context, name string) ([]byte, string, error) {
	found, err := get[configMap](ctx, c.Store, c.ref(name))
	return found.BinaryData[dataKey], found.Metadata.revision(), err
}

func (c configMaps) Put(ctx context.Context, name string, data []byte, revision string) (string, error) {
	ref := c.ref(name)
	stored, err := swap(ctx, c.Store, ref, configMap{c.metadata(ref, revision), map[string][]byte{dataKey: data}}, revision)
	return stored.Metadata.revision(), err
}

func (c configMaps) Delete(ctx context.Context, name string) error {
	return kube.Delete(ctx, c.api, c.ref(name))
}

func (c configMaps) Names(ctx context.Context) ([]string, error) {
	collection := c.ref("")
	collection.Name = ""
	names, err := kube.Names(ctx, c.api, collection, storeLabel+"="+c.name)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, c.name+".")
	}
	return names, err
}
