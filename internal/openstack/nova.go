package openstack

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	// baseVersion suits every call. From 2.88 listing hypervisors asks each host
	// for its uptime, and from 2.95 an evacuation leaves the server stopped.
	baseVersion = "2.87"
	// pinVersion is the first to show a server's pinned zone.
	pinVersion = "2.96"
	pinMinor   = 96
	// versionFor is how soon an upgrade of Nova is noticed.
	versionFor = 10 * time.Minute
)

// novaVersion is the microversion for reading servers.
type novaVersion struct {
	version string
	until   time.Time
}

func novaGet(what, path string, query url.Values) request {
	return request{what: what, service: nova, version: baseVersion, method: http.MethodGet, path: path, query: query}
}

func novaWrite(what, method, path string, body any) request {
	return request{what: what, service: nova, version: baseVersion, method: method, path: path, body: body}
}

// atServerVersion runs read at the best microversion for servers.
func atServerVersion[T any](ctx context.Context, c *Client, r request, read func(context.Context, request) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if r.version, err = c.serverVersion(ctx); err != nil {
		return result, err
	}
	result, err = read(ctx, r)
	if r.version != baseVersion && statusOf(err) == http.StatusNotAcceptable {
		// During an upgrade, old and new API workers share one address.
		r.version = baseVersion
		r.query.Del("marker")
		return read(ctx, r)
	}
	return result, err
}

func (c *Client) serverVersion(ctx context.Context) (string, error) {
	if known := c.version.Load(); known != nil && time.Now().Before(known.until) {
		return known.version, nil
	}
	r := request{what: "read Nova's version", service: nova, method: http.MethodGet, path: "/", versionRoot: true}
	document, err := field[struct{ Version string }](ctx, c, r, "version")
	// A proxy or an access rule may hide the document. That must not stop a recovery.
	if status := statusOf(err); err != nil && (status == 0 || status >= http.StatusTooManyRequests) {
		return "", err
	}
	known := &novaVersion{baseVersion, time.Now().Add(versionFor)}
	var minor int
	if _, err := fmt.Sscanf(document.Version, "2.%d", &minor); err == nil && minor >= pinMinor {
		known.version = pinVersion
	}
	c.version.Store(known)
	return known.version, nil
}

// timestamp is a time in UTC that may be null, and may lack its zone.
type timestamp struct{ time.Time }

func (t *timestamp) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if text == "" || text == "null" {
		return nil
	}
	if _, clock, _ := strings.Cut(text, "T"); !strings.ContainsAny(clock, "Z+-") {
		text += "Z"
	}
	parsed, err := time.Parse(time.RFC3339, text)
	t.Time = parsed.UTC()
	return err
}

// convert maps wire rows to inventory values.
func convert[Row, Value any](rows []Row, value func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}
