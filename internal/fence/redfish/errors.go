package redfish

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/dial"
)

const maxQuote = 200 // characters

type message struct {
	ID   string `json:"MessageId"`
	Text string `json:"Message"`
}

// explainFailure gives cause and remedy for a request that got no reply.
func (d *Device) explainFailure(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if refusal, ok := errors.AsType[dial.Refusal](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return errors.New("its certificate is not from a trusted authority; set ca_file to that authority's certificate, or insecure to skip the check")
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("its certificate is not valid (%s); give the BMC a current one for this address, from the authority in ca_file, or set insecure to skip the check", d.text(bad.Err.Error()))
	}
	op, isOp := errors.AsType[*net.OpError](err)
	timeout, isNet := errors.AsType[net.Error](err)
	switch {
	case isOp && op.Op == "remote error": // a TLS alert
		return fmt.Errorf("it refused the connection (%w); if it demands a client certificate, set cert_file and key_file to one it trusts; otherwise enable TLS 1.2 with a modern cipher on it", op.Err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("it speaks plain HTTP; enable TLS on it, or start the address with http://")
	case isNet && timeout.Timeout():
		return errors.New("no answer in time; check the BMC's power and the network to it")
	case isOp: // without the local port, which would make each error a new one
		return fmt.Errorf("no answer (%w); check the address, the BMC's power and the network to it", op.Err)
	}
	return fmt.Errorf("no usable answer (%s); check the address, the BMC's power and the network to it", d.text(err.Error()))
}

// explainStatus gives cause and remedy for a reply, or nil for a 2xx.
func (d *Device) explainStatus(q request, r reply) error {
	remedy := "check the BMC's event log"
	switch {
	case r.status/100 == 2:
		return nil
	case r.status == http.StatusUnauthorized:
		return fmt.Errorf("%w for user %q; correct the username and password, and check that the account is not locked", fence.ErrLogin, d.username)
	case r.status/100 == 3:
		return fmt.Errorf("%s was redirected to %s, and redirects are not followed; if that is this BMC, use it as the address", q.what, d.text(r.header.Get("Location")))
	case r.status == http.StatusForbidden:
		remedy = "give the account a role that may control power, and check the BMC's licence"
	case r.status == http.StatusNotFound:
		remedy = "check system, and that Redfish is enabled on the BMC"
	case r.status == http.StatusServiceUnavailable, r.status == http.StatusTooManyRequests:
		remedy = "the BMC is busy, starting or out of sessions: close its other clients, or restart it"
	}
	var body struct {
		Error struct {
			Code    string    `json:"code"`
			Message string    `json:"message"`
			Info    []message `json:"@Message.ExtendedInfo"`
		} `json:"error"`
	}
	_ = json.Unmarshal(r.body, &body) // without a body, the status is all there is to say
	said := d.quote(append(body.Error.Info, message{body.Error.Code, body.Error.Message}))
	return fmt.Errorf("refused %s with HTTP %d%s; %s", q.what, r.status, said, remedy)
}

// quote returns the first message that says anything, in parentheses.
func (d *Device) quote(messages []message) string {
	for _, m := range messages {
		if cmp.Or(m.ID, m.Text) != "" {
			return " (" + d.text(strings.TrimSpace(m.ID+" "+m.Text)) + ")"
		}
	}
	return ""
}

// text makes what a BMC said fit for one line of a log.
func (d *Device) text(s string) string {
	if d.password != "" {
		s = strings.ReplaceAll(s, d.password, "***")
	}
	return fmt.Sprintf("%.*q", maxQuote, s)
}
