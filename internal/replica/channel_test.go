package replica

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"lifeboat/internal/api"
	"lifeboat/internal/lease/leasetest"
	"lifeboat/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func channel(t *testing.T, leases store.Leases) *Channel {
	c, err := New(leases, "compute")
	must(t, err)
	return c
}

// lead serves a route that echoes its request, and counts them.
func lead(t *testing.T, c *Channel) (address string, served *atomic.Int32) {
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served = new(atomic.Int32)
	s, l := c.Server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusConflict)
		fmt.Fprintf(w, "%s %s %s by %s", r.Method, r.URL, body, api.Caller(r.Context()))
	}), plain)
	s.ErrorLog = log.New(io.Discard, "", 0)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { s.Close() })
	return plain.Addr().String(), served
}

func forward(t *testing.T, c *Channel, contact string) (int, string) {
	w := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(api.WithCaller(t.Context(), "zoë\r\nX: y"), http.MethodPut, "/v1/any/route?a=b", strings.NewReader("{}"))
	r.Header.Set(callerHeader, "someone else")
	c.Forward(w, r, store.Lease{Node: "ctl-1", Contact: contact})
	return w.Code, w.Body.String()
}

func TestAnyRequestReachesTheLeaderWithItsCaller(t *testing.T) {
	var leases leasetest.Memory
	leader := channel(t, &leases)
	address, _ := lead(t, leader)
	for range 2 { // the second key is published after the leader has read the first
		if code, body := forward(t, channel(t, &leases), leader.Contact(address)); code != http.StatusConflict || body != "PUT /v1/any/route?a=b {} by zoë\r\nX: y" {
			t.Errorf("got %d %q", code, body)
		}
	}
}

func TestOnlyKeysInTheStoreCount(t *testing.T) {
	var leases, otherStore leasetest.Memory
	leader, follower := channel(t, &leases), channel(t, &leases)
	address, served := lead(t, leader)
	if code, _ := forward(t, channel(t, &otherStore), leader.Contact(address)); code != http.StatusServiceUnavailable {
		t.Errorf("a replica of another store got %d", code)
	}
	// As when the leader's address has passed to another process.
	if _, body := forward(t, follower, channel(t, &leases).Contact(address)); !strings.Contains(body, "does not have the leader's key") {
		t.Errorf("got %s", body)
	}
	keyless := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for _, scheme := range []string{"http://", "https://"} {
		if resp, err := keyless.Get(scheme + address); err == nil {
			resp.Body.Close()
		}
	}
	if n := served.Load(); n != 0 {
		t.Errorf("%d requests were served", n)
	}
}

func TestTheListKeepsTheLatestKeys(t *testing.T) {
	k := keyList{leases: new(leasetest.Memory), name: "keys"}
	for i := range maxKeys + 1 {
		must(t, k.publish(t.Context(), strconv.Itoa(i)))
	}
	if k.admit("0") == nil || k.admit("1") != nil {
		t.Errorf("the list is %v", *k.known.Load())
	}
	must(t, k.publish(t.Context(), "0"))
	must(t, k.admit("0"))
}

func TestAddress(t *testing.T) {
	for _, c := range []struct{ advertise, listener, want string }{
		{"", "127.0.0.2:9751", "127.0.0.2:9751"},
		{"", "[::ffff:127.0.0.2]:1", "127.0.0.2:1"},
		{"ctl-1.example.org", "[::]:9751", "ctl-1.example.org:9751"},
		{"[::1]:8", "[::]:9751", "[::1]:8"},
	} {
		if got, err := Address(t.Context(), c.advertise, netip.MustParseAddrPort(c.listener)); got != c.want || err != nil {
			t.Errorf("%+v gave %s, %v", c, got, err)
		}
	}
}
