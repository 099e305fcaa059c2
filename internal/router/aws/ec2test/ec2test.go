// Package ec2test is an EC2 with instance metadata, in memory. Unlike moto it moves
// an address that is reassigned, refuses what EC2 refuses, and throttles.
package ec2test

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The VPC that New builds. Routers A and B each have device 0, and device 1 in the subnet of the VIPs.
const (
	Region               = "eu-west-1"
	InstanceA, InstanceB = "i-0a", "i-0b"
	InterfaceA           = "eni-0a1"
	InterfaceB           = "eni-0b1"
	Stranger             = "eni-0c1" // of a third machine in that subnet
	Table                = "rtb-01"
	Allocation           = "eipalloc-01"
)

// Options are how EC2 behaves.
type Options struct {
	// Latency passes between a request's arrival and its effect.
	Latency time.Duration
	// Lag passes between a write's effect and reads showing it.
	Lag time.Duration
	// Throttle applies EC2's default limits.
	Throttle bool
	// Instance is the one whose metadata is served. The default is InstanceA.
	Instance string
}

// Request is one call that has arrived.
type Request struct {
	At     time.Time
	Action string
	Form   url.Values
	Key    string // the access key that signed it
}

// IsWrite reports a call that changes something.
func (r Request) IsWrite() bool { return !strings.HasPrefix(r.Action, "Describe") }

// List returns a parameter that is a list.
func (r Request) List(name string) (values []string) {
	for i := 1; r.Form.Has(fmt.Sprintf("%s.%d", name, i)); i++ {
		values = append(values, r.Form.Get(fmt.Sprintf("%s.%d", name, i)))
	}
	return values
}

// Fault is an error that EC2 gives. The zero Fault never answers.
type Fault struct {
	Status int
	Code   string
}

// Answer writes the fault as EC2 would.
func (f Fault) Answer(w http.ResponseWriter) {
	w.WriteHeader(f.Status)
	fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>The request cannot be carried out.</Message></Error></Errors><RequestID>1</RequestID></Response>", f.Code)
}

// Faults that EC2 has.
var (
	Hang      = Fault{}
	Internal  = Fault{http.StatusInternalServerError, "InternalError"}
	Throttled = Fault{http.StatusServiceUnavailable, "RequestLimitExceeded"}
	Denied    = Fault{http.StatusForbidden, "UnauthorizedOperation"}
	expired   = Fault{http.StatusBadRequest, "RequestExpired"}
	invalid   = Fault{http.StatusBadRequest, "InvalidParameterValue"}
)

// EC2 is an http.Handler for the API, and for metadata under /latest/.
type EC2 struct {
	options Options

	mu       sync.Mutex
	vpc      *vpc
	past     []version // what reads may still show
	requests []Request
	faults   map[string][]Fault
	buckets  map[string]*rate.Limiter
	// keys counts the instance role's credentials. Only the last are valid.
	keys int
}

type version struct {
	until time.Time
	vpc   *vpc
}

// New returns an EC2 with two routers.
func New(o Options) *EC2 {
	return &EC2{options: o, vpc: newVPC(), faults: map[string][]Fault{}, buckets: map[string]*rate.Limiter{}}
}

// Environment points an AWS SDK, wholly, at an EC2 that is served at base. It takes its credentials from the metadata.
func Environment(base string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + base, "AWS_ENDPOINT_URL_EC2=" + base, "AWS_ENDPOINT_URL_STS=" + base,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + base, "AWS_EC2_METADATA_DISABLED=false",
		"AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SESSION_TOKEN=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=",
	}
}

// Fail makes the next calls of an action meet these faults, one each.
func (e *EC2) Fail(action string, faults ...Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults[action] = append(e.faults[action], faults...)
}

// ExpireCredentials ends the credentials that the metadata has given out, and makes new ones.
func (e *EC2) ExpireCredentials() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.keys++
}

// Requests returns the calls that have arrived, without the first skip.
func (e *EC2) Requests(skip int) []Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests[skip:])
}

// Writes returns the calls that would change something.
func (e *EC2) Writes() []Request {
	return slices.DeleteFunc(e.Requests(0), func(r Request) bool { return !r.IsWrite() })
}

// Holder returns the interface that has an address, a destination in Table, or an Elastic IP.
func (e *EC2) Holder(resource string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.vpc.holders[resource]
}

// Give moves a resource, as someone else with access to the account could.
func (e *EC2) Give(resource, eni string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.vpc.holders[resource] = eni
}

const roleKey = "ASIAMADEUP"

var signature = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/` + Region + `/ec2/aws4_request, ?SignedHeaders=\S+, ?Signature=[0-9a-f]{64}$`)

func (e *EC2) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/latest/") {
		e.metadata(w, r)
		return
	}
	if err := r.ParseForm(); err != nil {
		return
	}
	call := Request{At: time.Now(), Action: r.Form.Get("Action"), Form: r.Form}
	if parts := signature.FindStringSubmatch(r.Header.Get("Authorization")); parts != nil {
		call.Key = parts[1]
	}
	fault := e.admit(call)
	if fault != nil && *fault == Hang {
		<-r.Context().Done()
		return
	}
	// A call that has arrived takes effect even if its sender has gone.
	time.Sleep(e.options.Latency)
	var body string
	if fault == nil {
		body, fault = e.apply(call)
	}
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	if fault != nil {
		fault.Answer(w)
		return
	}
	fmt.Fprintf(w, `<%sResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"><requestId>1</requestId>%s</%[1]sResponse>`, call.Action, body)
}

func (e *EC2) admit(call Request) *Fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests = append(e.requests, call)
	if e.buckets[call.Action] == nil {
		switch {
		case !call.IsWrite():
			e.buckets[call.Action] = rate.NewLimiter(10, 50)
		case strings.HasSuffix(call.Action, "Addresses"):
			e.buckets[call.Action] = rate.NewLimiter(5, 100)
		default:
			e.buckets[call.Action] = rate.NewLimiter(5, 50)
		}
	}
	switch planned := e.faults[call.Action]; {
	case call.Key == "":
		return &Fault{http.StatusUnauthorized, "AuthFailure"}
	case strings.HasPrefix(call.Key, roleKey) && call.Key != fmt.Sprint(roleKey, e.keys):
		return &expired
	case len(planned) > 0:
		e.faults[call.Action] = planned[1:]
		return &planned[0]
	case e.options.Throttle && !e.buckets[call.Action].Allow():
		return &Throttled
	}
	return nil
}

func (e *EC2) apply(call Request) (string, *Fault) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	e.past = slices.DeleteFunc(e.past, func(v version) bool { return !v.until.After(now) })
	if call.IsWrite() {
		if e.options.Lag > 0 {
			e.past = append(e.past, version{now.Add(e.options.Lag), e.vpc.clone()})
		}
		return "<return>true</return>", e.vpc.write(call)
	}
	if len(e.past) > 0 {
		return e.past[0].vpc.read(call)
	}
	return e.vpc.read(call)
}

// metadata is IMDSv2: nothing is served without a token.
func (e *EC2) metadata(w http.ResponseWriter, r *http.Request) {
	const token, ttl = "made-up-token", "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	e.mu.Lock()
	defer e.mu.Unlock()
	switch path := strings.TrimPrefix(r.URL.Path, "/latest/meta-data/"); {
	case r.Method == http.MethodPut && path == "/latest/api/token" && r.Header.Get(ttl) != "":
		w.Header().Set(ttl, r.Header.Get(ttl))
		fmt.Fprint(w, token)
	case r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
		w.WriteHeader(http.StatusUnauthorized)
	case path == "instance-id" && e.options.Instance != "":
		fmt.Fprint(w, e.options.Instance)
	case path == "instance-id":
		fmt.Fprint(w, InstanceA)
	case path == "placement/region":
		fmt.Fprint(w, Region)
	case path == "iam/security-credentials/":
		fmt.Fprint(w, "router")
	case path == "iam/security-credentials/router":
		fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":"%s%d","SecretAccessKey":"made-up","Token":"made-up","Expiration":%q}`,
			roleKey, e.keys, time.Now().Add(6*time.Hour).UTC().Format(time.RFC3339))
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// VIP returns the nth address that the routers' subnet has free.
func VIP(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 2, byte(100 + n)}) }
