// Package openstack talks to Keystone, Nova, Placement and Glance. SDK and wire
// types stop here.
package openstack

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"lifeboat/internal/compute/inventory"
)

// callTimeout bounds one call of a Client, with its login and all its pages.
const callTimeout = 30 * time.Second

// Client is one cloud. It is safe for concurrent use and runs no goroutine of its own.
type Client struct {
	http    *http.Client
	keys    *keyring
	version atomic.Pointer[novaVersion]
}

// New does no I/O: the first call logs in. A nil transport means the network.
func New(l Login, transport http.RoundTripper) (*Client, error) {
	if err := checkURL(l.authURL); err != nil {
		return nil, fmt.Errorf("auth_url %w", err)
	}
	client := newHTTPClient(l.tls, transport)
	return &Client{http: client, keys: newKeyring(l, client)}, nil
}

// request is one exchange with a service.
type request struct {
	// what completes "cannot ...". It is a constant, so it also names the kind of call.
	what    string
	service service
	version string // microversion; empty for none
	method  string
	path    string
	query   url.Values
	body    any
	// versionRoot resolves path against the API's root, above any project ID.
	versionRoot bool
}

// do sends r and decodes the answer into reply, which may be nil.
func (c *Client) do(ctx context.Context, r request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.authorized(ctx, r, reply); err != nil {
		return fmt.Errorf("cannot %s: %w", r.what, err)
	}
	return nil
}

// authorized sends r once more with a new token if the first is turned away,
// which happens before a request can have any effect.
func (c *Client) authorized(ctx context.Context, r request, reply any) error {
	tok, err := c.keys.token(ctx, nil)
	if err != nil {
		return err
	}
	err = c.send(ctx, tok, r, reply)
	if statusOf(err) != http.StatusUnauthorized || c.keys.lockedOut(r.what) {
		return err
	}
	if tok, err = c.keys.token(ctx, tok); err != nil {
		return err
	}
	err = c.send(ctx, tok, r, reply)
	if statusOf(err) == http.StatusUnauthorized {
		c.keys.lockOut(r.what)
	}
	return err
}

func (c *Client) send(ctx context.Context, tok *token, r request, reply any) error {
	base, err := c.keys.login.endpoint(tok.catalog, r.service)
	if err != nil {
		return mark(err, inventory.ErrDenied, inventory.ErrNotSent)
	}
	if r.versionRoot {
		base = r.service.root(base)
	}
	ctx, watch := watchConnection(ctx)
	req, err := r.build(ctx, base, tok.id)
	if err != nil {
		return mark(err, inventory.ErrNotSent)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		failure := noAnswer(r.service.name, base, err)
		if watch.neverConnected(err) {
			return mark(failure, inventory.ErrNotSent)
		}
		return failure
	}
	defer resp.Body.Close()

	// Reading to the end lets the connection be used again.
	body, err := io.ReadAll(resp.Body)
	switch {
	case resp.StatusCode/100 != 2:
		return refusal(r.service, resp.StatusCode, resp.Header, body)
	case reply == nil:
		return nil
	case err != nil:
		return noAnswer(r.service.name, base, err)
	}
	if err := json.Unmarshal(body, reply); err != nil {
		return r.service.garbled(err)
	}
	return nil
}

func (r request) build(ctx context.Context, base, tokenID string) (*http.Request, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var body io.Reader
	if r.body != nil {
		data, err := json.Marshal(r.body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, base+r.path, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", userAgent)
	req.Header.Set("X-Auth-Token", tokenID)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if r.version != "" {
		req.Header.Set("OpenStack-API-Version", r.service.kind+" "+r.version)
	}
	return req, nil
}

// errNoData is an answer of 200 that lacks what was asked for. It must never
// pass for an empty list.
var errNoData = errors.New("the expected field is missing")

// field returns the member of the answer that is called key.
func field[T any](ctx context.Context, c *Client, r request, key string) (T, error) {
	value, _, err := page[T](ctx, c, r, key)
	return value, err
}

// page returns the member called key, and the marker of the next page if there is one.
func page[T any](ctx context.Context, c *Client, r request, key string) (value T, next string, err error) {
	var reply envelope[T]
	if err := c.do(ctx, r, reply.under(key)); err != nil {
		return value, "", err
	}
	if reply.Value == nil {
		err = errNoData
	} else {
		value = *reply.Value
		next, err = nextMarker(reply.Links)
	}
	if err != nil {
		return value, "", fmt.Errorf("cannot %s: %w", r.what, r.service.garbled(fmt.Errorf("%s: %w", key, err)))
	}
	return value, next, nil
}

// nextMarker takes only the marker from a link. Behind a proxy the rest is
// often wrong, and the token must not go to another host.
func nextMarker(links []pageLink) (string, error) {
	for _, link := range links {
		if link.Rel != "next" {
			continue
		}
		u, err := url.Parse(link.Href)
		if err != nil || u.Query().Get("marker") == "" {
			return "", errors.New("the link to the next page has no marker")
		}
		return u.Query().Get("marker"), nil
	}
	return "", nil
}

// follow calls read for each page of r, until that returns no marker of a next one.
func follow(r request, read func() (next string, err error)) error {
	for seen := map[string]bool{}; ; {
		next, err := read()
		if err != nil || next == "" {
			return err
		}
		if seen[next] {
			return fmt.Errorf("cannot %s: %w", r.what, r.service.garbled(errors.New("its pages repeat")))
		}
		seen[next] = true
		r.query.Set("marker", next)
	}
}

// list follows a list's links to its end, or until enough says so of a page.
// A limit in r applies to the first page only.
func list[T any](ctx context.Context, c *Client, r request, key string, enough func([]T) bool) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var all []T
	err := follow(r, func() (string, error) {
		items, next, err := page[[]T](ctx, c, r, key)
		if err != nil || len(items) == 0 {
			return "", err
		}
		if all == nil {
			all = items
		} else {
			all = append(all, items...)
		}
		if next == "" || enough != nil && enough(items) {
			return "", nil
		}
		r.query.Del("limit")
		return next, nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}
