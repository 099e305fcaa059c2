package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"

	"lifeboat/internal/fence/dial"
)

const (
	postWait        = 10 * time.Second
	signatureHeader = "Lifeboat-Signature"
)

func newTransport(hook Webhook) http.RoundTripper {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial.New(postWait).DialContext, TLSClientConfig: hook.TLS, DisableKeepAlives: true}
}

// post follows no redirect. It says whether another try could do better, and its error holds nothing of the URL or the reply.
func post(ctx context.Context, transport http.RoundTripper, hook Webhook, body []byte) (again bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, postWait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("its URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "lifeboat")
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if hook.Secret != "" {
		now, mac := time.Now().Unix(), hmac.New(sha256.New, []byte(hook.Secret))
		fmt.Fprintf(mac, "%d.%s", now, body)
		req.Header.Set(signatureHeader, fmt.Sprintf("t=%d,sha256=%x", now, mac.Sum(nil)))
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return true, errors.New(cause(ctx, err))
	}
	resp.Body.Close()
	code := resp.StatusCode
	if code/100 == 2 {
		return false, nil
	}
	// A wrong address or login can be corrected by a reload. Only these say that the event itself is unwelcome.
	unwelcome := code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity
	return !unwelcome, fmt.Errorf("it answered %d %s", code, http.StatusText(code))
}

func cause(ctx context.Context, err error) string {
	if refusal, ok := errors.AsType[dial.Refusal](err); ok {
		return "its address is " + refusal.Kind
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host's name does not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted, or is for another name"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if ctx.Err() != nil {
		return fmt.Sprintf("no answer within %s", postWait)
	}
	return "the connection broke, or does not speak the URL's protocol"
}
