package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/store/backup"
)

// ErrNoDaemon is wrapped when nothing listens on the socket.
var ErrNoDaemon = errors.New("no daemon is listening")

// Client calls a daemon. A request that it turns down returns a *reason.Refusal.
type Client struct {
	where string // a socket, or with a token a URL
	token string
	http  *http.Client
}

// NewClient returns a client of the daemon on a socket. It does not connect yet.
func NewClient(socket string) *Client {
	return &Client{where: socket, http: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// Status returns the daemon's view.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, pathStatus, answerWait, struct{}{})
}

// Incidents returns every role's incidents.
func (c *Client) Incidents(ctx context.Context) (Incidents, error) {
	return call[Incidents](ctx, c, http.MethodGet, pathIncidents, answerWait, struct{}{})
}

// Records exports the daemon's store.
func (c *Client) Records(ctx context.Context) (backup.File, error) {
	return call[backup.File](ctx, c, http.MethodGet, pathRecords, answerWait, struct{}{})
}

func call[Out, In any](ctx context.Context, c *Client, method, path string, wait time.Duration, in In) (out Out, err error) {
	base := "http://lifeboat"
	if c.token != "" {
		base = c.where
	} else if err := CheckSocketPath(c.where); err != nil {
		return out, err
	}
	// The daemon's own timeout comes first, because it can say more.
	ctx, cancel := context.WithTimeout(ctx, wait+2*time.Second)
	defer cancel()
	var body bytes.Buffer
	if method == http.MethodPost {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return out, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, base+path, &body)
	if err != nil {
		return out, err
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return out, c.unreachable(method, err)
	}
	defer resp.Body.Close()
	reply := json.NewDecoder(io.LimitReader(resp.Body, maxResponse))
	var failed failure
	switch {
	case resp.StatusCode == http.StatusOK:
		if err := reply.Decode(&out); err != nil {
			return out, c.unreachable(method, err)
		}
		return out, nil
	case reply.Decode(&failed) != nil || failed.Error == "":
		if rest, plain := strings.CutPrefix(c.where, "http://"); plain && resp.StatusCode == http.StatusBadRequest {
			return out, fmt.Errorf("%s answered %s, as a port with TLS does; use https://%s", c.where, resp.Status, rest)
		}
		return out, fmt.Errorf("the daemon on %s answered %s; check the address, and use the same version of Lifeboat as it runs", c.where, resp.Status)
	case len(failed.Blockers) > 0:
		return out, reason.Refuse(failed.Blockers...)
	}
	return out, errors.New(failed.Error)
}

func (c *Client) unreachable(method string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return fmt.Errorf("nothing was sent to %s: %w; use the name in its certificate, and give its authority with --api-ca-file", c.where, err)
	case c.token != "" && (errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, http.ErrSchemeMismatch)):
		// Not ErrNoDaemon, on which a command would go on with this machine's own files.
		return fmt.Errorf("nothing was sent to %s: %w; check that the daemon runs, and its api section", c.where, err)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w on %s; see `journalctl -u lifeboat` if it should run as a service, start one with `lifeboat run`, "+
			"or run this command as the daemon's user and give its config file with -c", ErrNoDaemon, c.where)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not open %s; run the command as the daemon's user, or as root", c.where)
	case method == http.MethodPost:
		return fmt.Errorf("no answer from the daemon on %s: %w; the request may have taken effect, so check `lifeboat status`", c.where, err)
	}
	return fmt.Errorf("no answer from the daemon on %s: %w; check that it runs, and read its log", c.where, err)
}
