// Package permit carries a leader's right to act down to the last step before a packet leaves.
// BMCs and Nova take no fencing token, and a context's end can lag when a frozen process wakes.
package permit

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
)

type key struct{}

// With makes everything done under ctx depend on check, which must read the clock itself and never block.
func With(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, key{}, check)
}

// Check fails if work under ctx may no longer change anything. Call it just before each step that does.
// Without With, as for a daemon that has no replicas, it passes.
func Check(ctx context.Context) error {
	check, ok := ctx.Value(key{}).(func() error)
	if !ok {
		return nil
	}
	if err := check(); err != nil {
		return fmt.Errorf("this replica no longer leads: %w", err)
	}
	return nil
}

// Transport checks before each request, and again once it has a connection, which can take long to get.
type Transport struct{ Next http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	if err := Check(ctx); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	return t.Next.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if Check(ctx) != nil {
				got.Conn.Close()
			}
		},
	})))
}
