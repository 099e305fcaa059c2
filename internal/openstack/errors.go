package openstack

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"lifeboat/internal/compute/inventory"
)

// marked gives an error meanings from package inventory, and leaves its text alone.
type marked struct {
	error
	meanings []error
}

func mark(err error, meanings ...error) error { return marked{err, meanings} }

func (m marked) Unwrap() []error { return append([]error{m.error}, m.meanings...) }

// statusError is a service's answer other than 2xx.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

// statusOf returns the status with which Nova, Placement or Glance answered, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

func refusal(s service, status int, header http.Header, body []byte) error {
	message, own := faultMessage(body)
	own = own || header.Get("X-Openstack-Request-Id") != ""
	remedy, meanings := "see its log", []error(nil)
	switch {
	case status == http.StatusBadRequest, status == http.StatusConflict:
		remedy, meanings = "", []error{inventory.ErrRefused}
	case status == http.StatusUnauthorized:
		remedy = "it turns away a new token too: if the login is an application credential, allow this call in its access rules"
		meanings = []error{inventory.ErrDenied}
	case status == http.StatusForbidden:
		remedy, meanings = "give Lifeboat's user the admin role on its project", []error{inventory.ErrDenied}
	case status == http.StatusNotFound && own:
		remedy, meanings = "", []error{inventory.ErrNotFound}
	case status == http.StatusNotFound:
		// A proxy with no backend says 404 too, which must not read as "deleted".
		remedy = "the answer is not from " + s.name + " itself: check its endpoint and any proxy before it"
	case status == http.StatusNotAcceptable:
		remedy, meanings = "Lifeboat needs OpenStack Zed or later", []error{inventory.ErrRefused}
	case status == http.StatusTooManyRequests:
		remedy, meanings = "raise the rate limit for Lifeboat's user", []error{inventory.ErrNotSent}
	case status/100 == 3:
		remedy = fmt.Sprintf("redirects are not followed: correct the catalog, or set %s_endpoint_override", s.kind)
	}
	return mark(&statusError{status, answered(s.name, status, message, remedy)}, meanings...)
}

func answered(who string, status int, message, remedy string) string {
	text := fmt.Sprintf("%s answered %d %s", who, status, http.StatusText(status))
	if message = oneLine(strings.TrimSuffix(message, ".")); message != "" {
		text += ": " + message
	}
	if remedy != "" {
		text += "; " + remedy
	}
	return text
}

// faultMessage finds the sentence in an error's body. Own reports a shape that
// only OpenStack uses.
func faultMessage(body []byte) (message string, own bool) {
	var placement struct{ Errors []struct{ Detail string } }
	if json.Unmarshal(body, &placement) == nil && len(placement.Errors) > 0 {
		return placement.Errors[0].Detail, true
	}
	type fault struct{ Message string }
	var named map[string]fault // Nova and Keystone
	if json.Unmarshal(body, &named) == nil && len(named) == 1 {
		for name, f := range named {
			return f.Message, name == "itemNotFound"
		}
	}
	var glance fault
	if json.Unmarshal(body, &glance) == nil {
		return strings.ReplaceAll(glance.Message, "<br />", " "), false
	}
	return "", false
}

// noAnswer explains a failure of the network or of TLS.
func noAnswer(who, address string, err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	remedy := "check that it runs and that this machine can reach it"
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		remedy = "set cacert in clouds.yaml, or OS_CACERT, to the CA that signed its certificate"
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("the answer of %s at %s is over %d MiB; check that the address is right", who, address, maxReply>>20)
	}
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("no answer from %s at %s: %w; %s", who, address, err, remedy)
}

// oneLine makes another party's text safe for a log or a table.
func oneLine(text string) string {
	const most = 300
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > most {
		return string(line[:most]) + "..."
	}
	return string(line)
}
