package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"lifeboat/internal/fence/dial"
)

const (
	maxBody  = 3 << 20 // the API server's own limit on a request
	maxQuote = 300     // characters
)

// ErrConflict is wrapped when an object changed since the version that a write named, or exists already.
var ErrConflict = errors.New("conflict")

// ErrNotFound is wrapped when an object, its namespace or its kind does not exist.
var ErrNotFound = errors.New("not found")

var (
	label     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	subdomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`)
)

// Client is safe for concurrent use.
type Client struct {
	server           *url.URL
	token, tokenFile string
	http             *http.Client
	streams          *http.Client // for watches
}

// Ref names an object in a namespace or, without Name, their collection.
type Ref struct {
	Group, Version string // Group is empty for the core API
	Resource       string // in the plural, as RBAC spells it
	Namespace      string
	Name           string
}

// IsLabel reports that a name could be a namespace's.
func IsLabel(name string) bool { return label.MatchString(name) }

// Check reports a namespace or name that Kubernetes cannot have.
func (r Ref) Check() error {
	var problems []error
	if !label.MatchString(r.Namespace) {
		problems = append(problems, fmt.Errorf("namespace %q is not valid; use up to 63 lower-case letters, digits and dashes", r.Namespace))
	}
	if r.Name != "" && (len(r.Name) > 253 || !subdomain.MatchString(r.Name)) {
		problems = append(problems, fmt.Errorf("name %q is not valid; use up to 253 lower-case letters, digits, dashes and dots", r.Name))
	}
	return errors.Join(problems...)
}

func (r Ref) path() []string {
	if r.Group == "" {
		return []string{"api", r.Version, "namespaces", r.Namespace, r.Resource, r.Name}
	}
	return []string{"apis", r.Group, r.Version, "namespaces", r.Namespace, r.Resource, r.Name}
}

// Get reads an object into the fields that T has.
func Get[T any](ctx context.Context, c *Client, ref Ref) (T, error) {
	return call[T](ctx, c, ref, request{verb: "get", method: http.MethodGet})
}

// MergePatch applies a JSON merge patch, in which null removes a key, and returns the result.
func MergePatch[T, P any](ctx context.Context, c *Client, ref Ref, patch P) (T, error) {
	return call[T](ctx, c, ref, request{verb: "patch", method: http.MethodPatch, contentType: "application/merge-patch+json", body: patch})
}

// Create adds an object to a collection and returns it as stored.
func Create[T any](ctx context.Context, c *Client, collection Ref, object T) (T, error) {
	return call[T](ctx, c, collection, request{verb: "create", method: http.MethodPost, contentType: "application/json", body: object})
}

// Update replaces an object, if it still has the resourceVersion and UID in its metadata, and returns it as stored.
func Update[T any](ctx context.Context, c *Client, ref Ref, object T) (T, error) {
	return call[T](ctx, c, ref, request{verb: "update", method: http.MethodPut, contentType: "application/json", body: object})
}

// Delete removes an object, if it exists.
func Delete(ctx context.Context, c *Client, ref Ref) error {
	_, err := call[struct{}](ctx, c, ref, request{verb: "delete", method: http.MethodDelete})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Names lists the objects of a collection that match a label selector, without fetching their contents.
func Names(ctx context.Context, c *Client, collection Ref, selector string) ([]string, error) {
	type list struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	found, err := call[list](ctx, c, collection, request{verb: "list", method: http.MethodGet, query: url.Values{"labelSelector": {selector}},
		accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"})
	names := make([]string, len(found.Items))
	for i, item := range found.Items {
		names[i] = item.Metadata.Name
	}
	return names, err
}

// Ping fails unless the server answers with a status under 500. A refusal shows that the network works too.
func (c *Client) Ping(ctx context.Context) error {
	return c.send(ctx, request{method: http.MethodGet, path: []string{"version"}, what: "a read of /version"}, nil)
}

// Host is the server's host, with its port if one was given.
func (c *Client) Host() string { return c.server.Host }

type request struct {
	verb, method, contentType string
	path                      []string
	query                     url.Values
	accept                    string // if not plain JSON
	body                      any
	what, grant               string // for people: the request, and the permission it needs
}

func (q *request) about(ref Ref) error {
	resource := strings.TrimSuffix(ref.Resource+"."+ref.Group, ".")
	q.path = ref.path()
	q.what = fmt.Sprintf("%s of %s in namespace %s", q.verb, strings.TrimSuffix(resource+"/"+ref.Name, "/"), ref.Namespace)
	q.grant = fmt.Sprintf("the verb %q on %s, with a Role in that namespace", q.verb, resource)
	return ref.Check()
}

func call[T any](ctx context.Context, c *Client, ref Ref, q request) (object T, err error) {
	if err := q.about(ref); err != nil {
		return object, err
	}
	err = c.send(ctx, q, &object)
	return object, err
}

// build also returns the token, which must be kept out of errors.
func (c *Client) build(ctx context.Context, q request) (*http.Request, string, error) {
	token, err := c.bearer()
	if err != nil {
		return nil, "", err
	}
	var body []byte
	if q.body != nil {
		if body, err = json.Marshal(q.body); err != nil {
			return nil, "", err
		}
	}
	req, err := http.NewRequestWithContext(ctx, q.method, c.server.JoinPath(q.path...).String(), bytes.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	req.URL.RawQuery = q.query.Encode()
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Accept", cmp.Or(q.accept, "application/json"))
	req.Header.Set("User-Agent", "lifeboat") // which also names us in managedFields
	if q.body != nil {
		req.Header.Set("Content-Type", q.contentType)
	}
	return req, token, nil
}

// send decodes the reply into a value. With none, only a server error is a failure.
func (c *Client) send(ctx context.Context, q request, into any) error {
	req, token, err := c.build(ctx, q)
	if err != nil {
		return err
	}
	status, reply, err := c.roundTrip(req)
	switch {
	case err != nil:
		return cmp.Or(ctx.Err(), c.explainFailure(err))
	case into == nil && status < http.StatusInternalServerError:
	case len(reply) > maxBody:
		return fmt.Errorf("the reply to %s is over %d MiB; check that %s is a Kubernetes API", q.what, maxBody>>20, c.Host())
	case status/100 != 2:
		return explainStatus(q, status, reply, token)
	case json.Unmarshal(reply, into) != nil:
		return fmt.Errorf("the reply to %s is not the JSON expected; check that %s is a Kubernetes API", q.what, c.Host())
	}
	return nil
}

func (c *Client) roundTrip(req *http.Request) (status int, body []byte, err error) {
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	return resp.StatusCode, body, err
}

func (c *Client) explainFailure(err error) error {
	if refusal, ok := errors.AsType[dial.Refusal](err); ok {
		return refusal
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of the Kubernetes API at %s is not trusted (%.*q); set ca_file to the cluster's CA", c.Host(), maxQuote, bad.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok { // without the local port, which would make each error a new one
		err = op.Err
	} else if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	return fmt.Errorf("no answer from the Kubernetes API at %s (%.*q); check the address and the network to it", c.Host(), maxQuote, err)
}

type notFound string

func (e notFound) Error() string { return string(e) }
func (notFound) Unwrap() error   { return ErrNotFound }

func explainStatus(q request, status int, body []byte, token string) error {
	var reply struct{ Message string }
	_ = json.Unmarshal(body, &reply) // a proxy's reply has only a status
	said := fmt.Sprintf("the Kubernetes API refused %s with HTTP %d", q.what, status)
	switch {
	case status/100 == 3:
		return fmt.Errorf("%s; redirects are not followed, so give the API server's own address", said)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s; the token is wrong or has expired, so give a current one", said)
	case reply.Message != "":
		said += fmt.Sprintf(" (%.*q)", maxQuote, strings.ReplaceAll(reply.Message, token, "***"))
	}
	switch status {
	case http.StatusForbidden:
		return fmt.Errorf("%s; grant the account %s", said, q.grant)
	case http.StatusNotFound:
		return notFound(said + "; check the namespace and the name, and that the cluster has this kind")
	case http.StatusConflict:
		return fmt.Errorf("%w: %s; try again", ErrConflict, said)
	}
	return fmt.Errorf("%s; check the API server's log", said)
}
