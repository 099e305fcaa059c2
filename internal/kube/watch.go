package kube

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// Watch calls see with the object as it is, and then at each change, until see returns true. A
// deleted object is nil. Watch also returns nil when the server ends the watch, as it does now and then.
func Watch[T any](ctx context.Context, c *Client, ref Ref, see func(*T) (enough bool)) error {
	q := request{verb: "watch", method: http.MethodGet, query: url.Values{"watch": {"true"}, "fieldSelector": {"metadata.name=" + ref.Name}}}
	if err := q.about(ref); err != nil {
		return err
	}
	q.path = q.path[:len(q.path)-1]
	req, token, err := c.build(ctx, q)
	if err != nil {
		return err
	}
	resp, err := c.streams.Do(req)
	if err != nil {
		return cmp.Or(ctx.Err(), c.explainFailure(err))
	}
	defer resp.Body.Close()
	events := bufio.NewScanner(resp.Body) // one to a line
	events.Buffer(nil, maxBody)
	if resp.StatusCode != http.StatusOK {
		events.Scan()
		return explainStatus(q, resp.StatusCode, events.Bytes(), token)
	}
	for events.Scan() {
		var e struct {
			Type   string
			Object *T
		}
		if json.Unmarshal(events.Bytes(), &e) != nil || e.Type == "ERROR" {
			return cmp.Or(ctx.Err(), brokenOff(q, events.Bytes()))
		}
		if e.Type == "DELETED" {
			e.Object = nil
		}
		if see(e.Object) {
			return nil
		}
	}
	if err := events.Err(); err != nil {
		return cmp.Or(ctx.Err(), c.explainFailure(err))
	}
	return ctx.Err()
}

// brokenOff returns nil for a timeout, which only ends the watch. A server on an older etcd
// sends one after 3 s when no object of the kind has changed lately.
func brokenOff(q request, event []byte) error {
	var e struct{ Object struct{ Code int } }
	_ = json.Unmarshal(event, &e) // garbage has no code
	if e.Object.Code == http.StatusGatewayTimeout {
		return nil
	}
	return fmt.Errorf("the Kubernetes API broke off the %s (code %d); check the API server's log", q.what, e.Object.Code)
}
