package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"lifeboat/internal/fence"
)

const (
	maxHeader = 64 << 10
	maxBody   = 1 << 20
)

type request struct {
	method, ref   string
	what          string // for people
	body, ifMatch string
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

// task prefers the task itself to Location, which may be a monitor without a state.
func (r reply) task() string {
	var task link
	_ = json.Unmarshal(r.body, &task) // the body is optional
	return cmp.Or(task.ID, r.header.Get("Location"))
}

func get[T any](ctx context.Context, d *Device, ref string, into *T) (http.Header, error) {
	what := "a read of " + d.text(ref)
	r, err := d.send(ctx, request{method: http.MethodGet, ref: ref, what: what})
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(r.body, into) != nil {
		return nil, fmt.Errorf("the reply to %s is not Redfish JSON; check the address, and that Redfish is enabled", what)
	}
	return r.header, nil
}

// send returns an error beside any reply that is not a 2xx.
func (d *Device) send(parent context.Context, q request) (reply, error) {
	target, err := d.resolve(q.ref)
	if err != nil {
		return reply{}, err
	}
	if err := parent.Err(); err != nil {
		return reply{}, err
	}
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, q.method, target, strings.NewReader(q.body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("OData-Version", "4.0")
	req.Header.Set("Cache-Control", "no-cache")
	if d.username != "" {
		req.SetBasicAuth(d.username, d.password)
	}
	if q.body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	if q.ifMatch != "" {
		req.Header.Set("If-Match", q.ifMatch)
	}
	r, err := d.roundTrip(req)
	switch {
	case err != nil:
		return reply{}, cmp.Or(parent.Err(), d.explainFailure(err))
	case len(r.body) > maxBody:
		return reply{}, fmt.Errorf("the reply to %s is over %d MiB; check that the address is a BMC", q.what, maxBody>>20)
	case r.status == http.StatusNotFound && q.ref != d.known().task: // new firmware may have moved things
		d.learn(func(l *links) { *l = links{} })
	}
	return r, d.explainStatus(q, r)
}

func (d *Device) roundTrip(req *http.Request) (reply, error) {
	resp, err := d.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBody+1))
	return reply{status: resp.StatusCode, header: resp.Header, body: body}, err
}

// resolve turns a link into a URL on the configured origin. Following one
// elsewhere would hand over the password, and might switch off another machine.
func (d *Device) resolve(ref string) (string, error) {
	origin := &url.URL{Scheme: d.scheme, Host: strings.TrimSuffix(d.address.String(), fmt.Sprintf(":%d", defaultPorts[d.scheme]))}
	u, err := origin.Parse(ref)
	if err == nil && u.Scheme == d.scheme && u.User == nil {
		if at, err := fence.ParseAddress(u.Host, defaultPorts[d.scheme]); err == nil && at == d.address {
			return u.String(), nil
		}
	}
	return "", fmt.Errorf("the BMC links to %s, which is not at its address, so nothing was sent; set address to the name the BMC has for itself", d.text(ref))
}
