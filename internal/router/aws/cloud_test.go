package aws

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/routertest"
)

var (
	device1 = Interface{DeviceIndex: 1}
	vip4    = VIP{ec2test.VIP(0), 1}
	vip6    = VIP{netip.MustParseAddr("2001:db8:2::100"), 1}
	route4  = Route{ec2test.Table, "192.0.2.0/24", device1}
)

// open returns a cloud that has made its first check.
func open(t *testing.T, c Config, actions ...router.Action) (*Cloud, []router.Sighting) {
	cloud := New(c, actions)
	seen := cloud.Read(t.Context(), actions)
	routertest.Run(t, func(ctx context.Context) error { cloud.KeepWarm(ctx); return nil })
	return cloud, seen
}

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func calls(requests []ec2test.Request) string {
	var names []string
	for _, r := range requests {
		names = append(names, r.Action)
	}
	return strings.Join(names, " ")
}

func TestWritesMoveThingsWithNoReadFirst(t *testing.T) {
	const a, b = ec2test.InterfaceA, ec2test.InterfaceB
	for _, tt := range []struct {
		action      router.Action
		resource    string
		checked, at string // its holder at the last check, and at the write
		want        string
	}{
		{vip4, "10.0.2.100", b, b, "AssignPrivateIpAddresses"},
		{vip6, "2001:db8:2::100", b, b, "UnassignIpv6Addresses AssignIpv6Addresses"},
		{vip6, "2001:db8:2::100", "", "", "AssignIpv6Addresses"},
		{vip6, "2001:db8:2::100", a, a, "AssignIpv6Addresses DescribeNetworkInterfaces"},
		{vip6, "2001:db8:2::100", a, b, "AssignIpv6Addresses DescribeNetworkInterfaces UnassignIpv6Addresses AssignIpv6Addresses"},
		{vip6, "2001:db8:2::100", b, "", "UnassignIpv6Addresses AssignIpv6Addresses"},
		{route4, "192.0.2.0/24", b, b, "ReplaceRoute"},
		{route4, "192.0.2.0/24", "", "", "ReplaceRoute CreateRoute"},
		{Route{ec2test.Table, "2001:db8::/32", Interface{ID: a}}, "2001:db8::/32", b, b, "ReplaceRoute"},
		{Route{ec2test.Table, "pl-01", device1}, "pl-01", "", "", "ReplaceRoute CreateRoute"},
		{ElasticIP{Allocation: ec2test.Allocation, Target: device1}, ec2test.Allocation, b, b, "AssociateAddress"},
		{ElasticIP{ec2test.Allocation, device1, netip.MustParseAddr("10.0.2.10")}, ec2test.Allocation, "", "", "AssociateAddress"},
	} {
		t.Run(fmt.Sprint(tt.action, " from ", tt.checked, " or ", tt.at), func(t *testing.T) {
			ec2, actions := routertest.ServeEC2(t, ec2test.Options{}), []router.Action{tt.action}
			ec2.Give(tt.resource, tt.checked)
			cloud, seen := open(t, Config{}, actions...)
			if seen[0].Err != nil || seen[0].Here != (tt.checked == a) {
				t.Fatalf("before: %+v", seen)
			}
			ec2.Give(tt.resource, tt.at)
			before := len(ec2.Requests(0))
			err := cloud.Write(t.Context(), actions)
			if got := calls(ec2.Requests(before)); err != nil || got != tt.want || ec2.Holder(tt.resource) != a {
				t.Errorf("calls %q, want %q; error %v; holder %q", got, tt.want, err, ec2.Holder(tt.resource))
			}
			if seen := cloud.Read(t.Context(), actions); seen[0] != (router.Sighting{Here: true, Holder: a}) {
				t.Errorf("after: %+v", seen)
			}
		})
	}
}

func TestARouteThatThePeerCreatesMeanwhileIsReplaced(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	ec2.Give(route4.Destination, ec2test.InterfaceB)
	ec2.Fail(replaceRoute, ec2test.Fault{Status: 400, Code: "InvalidRoute.NotFound"})
	cloud, _ := open(t, Config{}, route4)
	if err := cloud.Write(t.Context(), []router.Action{route4}); err != nil || calls(ec2.Writes()) != "ReplaceRoute CreateRoute ReplaceRoute" {
		t.Errorf("%v after %s", err, calls(ec2.Writes()))
	}
}

func TestACheckMakesOneCallForEachKindAndNamesWhatIsMissing(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	actions := []router.Action{
		VIP{ec2test.VIP(0), 7}, Route{"rtb-99", "pl-01", device1}, Route{ec2test.Table, "pl-01", Interface{ID: "eni-99"}}, ElasticIP{Allocation: "eipalloc-99"},
	}
	for i := range 50 {
		actions = append(actions, VIP{ec2test.VIP(i), 1}, Route{ec2test.Table, fmt.Sprintf("10.%d.0.0/16", 100+i), device1})
	}
	_, seen := open(t, Config{}, actions...)
	for i, want := range []string{"device index 7", "rtb-99", "eni-99", "eipalloc-99"} {
		if !errors.Is(seen[i].Err, router.ErrNoSuchResource) || !strings.Contains(seen[i].Err.Error(), want) {
			t.Errorf("%s: %v", want, seen[i].Err)
		}
	}
	if slices.ContainsFunc(seen[4:], func(s router.Sighting) bool { return s.Err != nil }) || len(ec2.Requests(0)) != 4 {
		t.Errorf("calls %s gave %v", calls(ec2.Requests(0)), seen[4:])
	}
}

func TestErrorsSayWhatTheyMean(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	cloud, _ := open(t, Config{}, vip4)
	for fault, want := range map[ec2test.Fault]string{
		ec2test.Throttled: "throttled", ec2test.Internal: "AWS's health", ec2test.Denied: "allow ec2:AssignPrivateIpAddresses",
		{Status: 400, Code: "PrivateIpAddressLimitExceeded"}: "rejected", {Status: 200, Code: "a proxy's page"}: "is not EC2's", {Status: 404}: "check the endpoint",
	} {
		ec2.Fail(assignIPv4, fault)
		err := cloud.Write(t.Context(), []router.Action{vip4})
		got := fmt.Sprint(err)
		if _, ok := errors.AsType[router.Throttled](err); ok {
			got = "throttled"
		} else if errors.Is(err, router.ErrRejected) {
			got = "rejected"
		}
		if !strings.Contains(got, want) {
			t.Errorf("%v: %s, want %q", fault, got, want)
		}
	}
	ec2.Fail("DescribeInstances", ec2test.Internal)
	if err := cloud.Read(t.Context(), []router.Action{vip4})[0].Err; err == nil || errors.Is(err, router.ErrNoSuchResource) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestSlowMetadataGetsItsWholeTimeout(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "instance-id") {
			time.Sleep(700 * time.Millisecond)
		}
		ec2.ServeHTTP(w, r)
	}))
	defer slow.Close()
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", slow.URL)
	for timeout, works := range map[time.Duration]bool{100 * time.Millisecond: false, time.Minute: true} {
		if _, seen := open(t, Config{MetadataTimeout: timeout}, vip4); (seen[0].Err == nil) != works {
			t.Errorf("with %s: %v", timeout, seen[0].Err)
		}
	}
}

func TestWithoutMetadata(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for config, want := range map[Config]string{{}: "hop-limit 2", {AlwaysAskMetadata: true}: "found no AWS credentials"} {
		if _, seen := open(t, config, vip4); !strings.Contains(fmt.Sprint(seen[0].Err), want) {
			t.Errorf("%v, want %q", seen[0].Err, want)
		}
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "madeup")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "madeup")
	cloud, _ := open(t, Config{Region: ec2test.Region, InstanceID: ec2test.InstanceB}, vip4)
	if err := cloud.Write(t.Context(), []router.Action{vip4}); err != nil || ec2.Holder("10.0.2.100") != ec2test.InterfaceB {
		t.Errorf("%v, holder %q", err, ec2.Holder("10.0.2.100"))
	}
}

func (p *pool) warm() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(p.idle), func(c *connection) bool { return c.Err() != nil }))
}

func TestConnectionsAreKeptWarmOverTLS(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	var dialled atomic.Int64
	server := httptest.NewUnstartedServer(ec2)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dialled.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	t.Setenv("AWS_CA_BUNDLE", tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))))
	t.Setenv("AWS_ENDPOINT_URL_EC2", server.URL)
	cloud, _ := open(t, Config{}, vip4, VIP{ec2test.VIP(1), 1}, route4)
	pool, size := cloud.place.Load().pool, 2+spareConnections
	replaced := func(why string, since int64) {
		routertest.Await(t, "new connections after "+why, func() bool { return dialled.Load() >= since+int64(size) && pool.warm() >= size })
	}
	replaced("the start", 0)
	before := dialled.Load()
	server.CloseClientConnections()
	replaced("the server closed them", before)

	before, asked := dialled.Load(), len(ec2.Requests(0))
	if err := cloud.Write(t.Context(), []router.Action{vip4}); err != nil || dialled.Load() != before || asked != 2 {
		t.Errorf("error %v, %d dials for the write, calls %s", err, dialled.Load()-before, calls(ec2.Requests(0)))
	}

	ec2.Fail(assignIPv4, ec2test.Hang)
	routertest.Run(t, func(ctx context.Context) error { _ = cloud.Write(ctx, []router.Action{vip4}); return nil })
	routertest.Await(t, "new connections after a call hung", func() bool { return dialled.Load() >= before+int64(size)-1 })
}

func TestACancelledWriteIsNeverSent(t *testing.T) {
	ec2 := routertest.ServeEC2(t, ec2test.Options{})
	cloud, _ := open(t, Config{}, vip4)
	for range 100 {
		cloud.Read(t.Context(), []router.Action{vip4}) // leaves a warm connection
		// The last moment: the request is in the connection's buffer.
		ctx, cancel := context.WithCancel(t.Context())
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { cancel() }})
		if err := cloud.Write(ctx, []router.Action{vip4}); err == nil {
			t.Fatal("a cancelled write succeeded")
		}
	}
	if n := len(ec2.Writes()); n > 0 {
		t.Errorf("%d writes arrived", n)
	}
}

func TestCredentialsAreRenewedInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		k := keyring{turn: make(chan struct{}, 1), fetch: func(context.Context) (sdk.Credentials, error) {
			if time.Sleep(time.Second); down.Load() {
				return sdk.Credentials{}, errors.New("STS is down")
			}
			return sdk.Credentials{CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
		}}
		routertest.Run(t, func(ctx context.Context) error { k.keepFresh(ctx); return nil })
		for minute := range 300 {
			down.Store(minute%100 > 80)
			asked := time.Now()
			got, err := k.get(t.Context())
			if err != nil || got.Expired() || minute > 0 && time.Since(asked) > 0 {
				t.Fatalf("minute %d: %v, after %s", minute, err, time.Since(asked))
			}
			time.Sleep(time.Minute)
		}
	})
}
