package permit

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestTransportSendsNothingOnceThePermitHasEnded(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	var ended, endWhileDialling atomic.Bool
	client := http.Client{Transport: Transport{Next: &http.Transport{DisableKeepAlives: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			ended.Store(endWhileDialling.Load())
			return net.Dial(network, address)
		},
	}}}
	// The context itself stays open, as in a process that has just thawed.
	ctx := With(t.Context(), func() error {
		if ended.Load() {
			return errors.New("the lease ran out")
		}
		return nil
	})
	send := func() error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodDelete, server.URL, nil)
		resp, err := client.Do(req)
		if err == nil {
			resp.Body.Close()
		}
		return err
	}
	if err := send(); err != nil {
		t.Fatal(err)
	}
	endWhileDialling.Store(true)
	if send() == nil {
		t.Error("a request outlived its permit")
	}
	if err := send(); err == nil || !strings.Contains(err.Error(), "no longer leads: the lease ran out") {
		t.Errorf("got %v", err)
	}
	server.Close()
	if n := arrived.Load(); n != 1 {
		t.Errorf("%d requests arrived, want the first alone", n)
	}
}
