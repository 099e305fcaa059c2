package aws

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"lifeboat/internal/router"
)

// The calls that change something.
const (
	assignIPv4       = "AssignPrivateIpAddresses"
	assignIPv6       = "AssignIpv6Addresses"
	unassignIPv6     = "UnassignIpv6Addresses"
	replaceRoute     = "ReplaceRoute"
	createRoute      = "CreateRoute"
	associateAddress = "AssociateAddress"
)

// refill is how often EC2 gives back one call of each of those to an account that has spent its burst.
const refill = time.Second / 5

// query is a call's parameters.
type query url.Values

func newQuery(action string, pairs ...string) query {
	q := query{"Action": {action}, "Version": {"2016-11-15"}}
	for i := 0; i < len(pairs); i += 2 {
		q[pairs[i]] = []string{pairs[i+1]}
	}
	return q
}

func (q query) list(name string, values []string) query {
	for i, v := range values {
		q[name+"."+strconv.Itoa(i+1)] = []string{v}
	}
	return q
}

// filter makes a read leave out what does not exist, where a list of IDs would fail as a whole.
func (q query) filter(name string, values []string) query {
	q["Filter.1.Name"] = []string{name}
	return q.list("Filter.1.Value", values)
}

// call sends q once, and decodes the answer into reply, which may be nil.
func (c *Cloud) call(ctx context.Context, q query, reply any) error {
	p, err := c.locate(ctx)
	if err != nil {
		return err
	}
	keys, err := c.keys.get(ctx)
	if err != nil {
		return err
	}
	action, form := q["Action"][0], url.Values(q).Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.endpoint, strings.NewReader(form))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	req.Header.Set("User-Agent", "lifeboat")
	sum := sha256.Sum256([]byte(form))
	if err := c.signer.SignHTTP(ctx, keys.Credentials, req, hex.EncodeToString(sum[:]), "ec2", p.region, time.Now()); err != nil {
		return err
	}
	status, body, err := p.pool.send(req)
	if err != nil {
		remedy := "check that this machine can reach it"
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			remedy = "check the endpoint's name, or set AWS_CA_BUNDLE"
		}
		return fmt.Errorf("no answer to %s from %s: %w; %s", action, p.endpoint, err, remedy)
	}
	if status != http.StatusOK {
		return refusal(action, status, body, keys)
	}
	// A proxy's page must pass neither for an accepted write nor for an empty list.
	var root struct{ XMLName xml.Name }
	if err = xml.Unmarshal(body, &root); err == nil && reply != nil {
		err = xml.Unmarshal(body, reply)
	}
	if err != nil || root.XMLName.Local != action+"Response" {
		return fmt.Errorf("the answer to %s is not EC2's; check the endpoint %s and any proxy before it", action, p.endpoint)
	}
	return nil
}

// apiError is an answer other than 200.
type apiError struct{ code, text string }

func (e *apiError) Error() string { return e.text }

func codeOf(err error) string {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.code
	}
	return ""
}

func refusal(action string, status int, body []byte, keys *lease) error {
	var answer struct {
		Code    string `xml:"Errors>Error>Code"`
		Message string `xml:"Errors>Error>Message"`
	}
	_ = xml.Unmarshal(body, &answer) // without a code, the status speaks
	// Any message may quote the request.
	if keys.SessionToken != "" {
		answer.Message = strings.ReplaceAll(answer.Message, keys.SessionToken, "(the token)")
	}
	explain := func(message, remedy string) error {
		text := fmt.Sprintf("EC2 answered %s with %d %s", action, status, router.Printable(answer.Code))
		if message = strings.TrimSuffix(message, "."); message != "" {
			text += ": " + strings.ReplaceAll(router.Printable(message), ";", ",")
		}
		return &apiError{answer.Code, strings.TrimSpace(text) + "; " + remedy}
	}
	switch code := answer.Code; {
	case code == "RequestLimitExceeded", strings.Contains(code, "Throttl"), status == http.StatusTooManyRequests:
		return router.Throttled{Err: explain("", "Lifeboat has slowed to EC2's rate, and AWS can raise it"), Refill: refill}
	case code == "AuthFailure", code == "RequestExpired", code == "ExpiredToken", code == "InvalidClientTokenId", code == "SignatureDoesNotMatch":
		keys.refused.Store(true)
		// The message may quote the request, with its token.
		return explain("", "check the role's credentials and this machine's clock")
	case code == "UnauthorizedOperation", code == "AccessDenied":
		return explain("", "allow ec2:"+action+" in the role's policy")
	case code == "", status >= http.StatusInternalServerError:
		return explain(answer.Message, "if it lasts, check the endpoint and AWS's health")
	}
	return router.Mark(explain(answer.Message, "check the action against the VPC"), router.ErrRejected)
}
