package images

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"lifeboat/internal/userfile"
)

const (
	maxRedirects  = 10
	maxRetryAfter = time.Minute
)

func (f *Fetcher) client(s spec) (*http.Client, error) {
	transport := &http.Transport{
		Proxy:           f.Proxy,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: s.Insecure},
		// Offsets and checksums are of the file as published.
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaders,
	}
	if f.Proxy == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	transport.RegisterProtocol("file", http.NewFileTransport(http.Dir("/")))
	if s.CAFile != "" {
		pem, err := userfile.ReadRegular(s.CAFile, 4<<20)
		if err != nil {
			return nil, fail(Invalid, "correct the path", "read the certificate authorities in %s: %v", s.CAFile, err)
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fail(Invalid, "give a PEM file", "%s holds no certificate", s.CAFile)
		}
	}
	return &http.Client{Transport: transport, CheckRedirect: s.checkRedirect}, nil
}

func (s spec) checkRedirect(req *http.Request, via []*http.Request) error {
	// It would carry a signed query to the next host.
	req.Header.Del("Referer")
	from, to := show(via[0].URL), show(req.URL)
	switch {
	case len(via) > maxRedirects:
		return fail(Refused, "give the file's final URL", "%s redirects more than %d times", from, maxRedirects)
	case req.URL.Scheme != "http" && req.URL.Scheme != "https":
		return fail(Refused, "give the file's final URL", "%s redirects to %s, which is not HTTP", from, to)
	case via[0].URL.Scheme == "https" && req.URL.Scheme == "http" && s.SHA256 == "":
		return fail(Refused, "set the image's checksum to allow that", "%s redirects to %s, which is not encrypted", from, to)
	}
	return nil
}

// get gives up on a server that sends nothing for as long as patience, at any stage.
func (j *job) get(ctx context.Context, src source, header http.Header) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel, patience: src.patience, url: src.url}
	body.timer = time.AfterFunc(src.patience, func() { cancel(fmt.Errorf("nothing arrived for %s", src.patience)) })
	defer body.timer.Stop()
	header.Set("User-Agent", "lifeboat")
	req := (&http.Request{Method: http.MethodGet, URL: src.url, Header: header}).WithContext(ctx)
	resp, err := j.client.Do(req)
	if err != nil {
		defer cancel(nil)
		return nil, body.explain(err)
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
}

type watchedBody struct {
	io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	patience time.Duration
	url      *url.URL
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	defer b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func (b *watchedBody) explain(err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fail(Refused, "give the file of its certificate authority", "%s is not trusted: %v", show(b.url), e.Err)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		// Its own text has the whole URL.
		err = e.Err
	}
	if cause := context.Cause(b.ctx); cause != nil {
		err = cause
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the download was cut short")
	}
	return fail(Unavailable, "check the server and the way to it, proxy included", "get %s: %v", show(b.url), err)
}

// statusError is for a response that carries no image.
func statusError(u *url.URL, resp *http.Response) *Error {
	code := resp.StatusCode
	e := fail(Refused, "check the URL", "%s answered %d %s", show(u), code, http.StatusText(code))
	switch {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		e.Code, e.Remedy = Unavailable, "check the server"
		if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
			e.retryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
		}
	case code == http.StatusNotModified:
		e.Text += " to a request for the whole file"
		e.Remedy = "check the server and any proxy"
	case code/100 == 3:
		e.Text += " and named no other place"
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		e.Remedy = "check the credentials in the URL"
	}
	return e
}
