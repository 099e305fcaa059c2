package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"lifeboat/internal/compute/inventory"
)

const (
	// loginTimeout leaves the call that logs in some time for its own request.
	loginTimeout = 20 * time.Second
	// renewTimeout is shorter, since the caller holds a token that still works.
	renewTimeout = 3 * time.Second
	// The least time between a failed login and the next. Keystone may lock an
	// account that keeps sending a wrong password.
	pauseAfterOutage  = time.Second
	pauseAfterRefusal = 15 * time.Second
	pauseAfterRenewal = 30 * time.Second
	// lockOutFor is how long a call that refused a new token causes no login.
	lockOutFor = time.Minute
)

// token is one login. Its times are on our clock, which may differ from Keystone's.
type token struct {
	id, userID      string
	catalog         []tokens.CatalogEntry
	renewAt, expiry time.Time
}

// keyring keeps a token fresh.
type keyring struct {
	login    Login
	identity *gophercloud.ServiceClient
	turn     chan struct{} // held while logging in

	mu       sync.Mutex // never held across a request
	current  *token
	failure  error // of the last login
	failedAt time.Time
	lockOuts map[string]time.Time // by kind of call
}

func newKeyring(l Login, client *http.Client) *keyring {
	provider := &gophercloud.ProviderClient{HTTPClient: *client}
	provider.UserAgent.Prepend(userAgent)
	return &keyring{
		login:    l,
		identity: &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: keystone.versioned(l.authURL) + "/"},
		turn:     make(chan struct{}, 1),
		lockOuts: map[string]time.Time{},
	}
}

// token returns a token other than rejected, which may be nil. Its errors wrap ErrNotSent.
func (k *keyring) token(ctx context.Context, rejected *token) (*token, error) {
	held, due, err := k.state(rejected)
	if !due {
		return held, err
	}
	if held != nil {
		// Only one caller spends time on a renewal.
		select {
		case k.turn <- struct{}{}:
		default:
			return held, nil
		}
	} else {
		select {
		case k.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, mark(noAnswer(keystone.name, k.login.authURL, ctx.Err()), inventory.ErrNotSent)
		}
	}
	defer func() { <-k.turn }()
	if held, due, err = k.state(nil); !due {
		return held, err
	}

	timeout := loginTimeout
	if held != nil {
		timeout = renewTimeout
	}
	fresh, err := k.logIn(ctx, timeout)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		k.current, k.failure = fresh, nil
		return fresh, nil
	}
	err = mark(err, inventory.ErrNotSent)
	if ctx.Err() == nil { // one caller's impatience says nothing of Keystone
		k.failure, k.failedAt = err, time.Now()
	}
	if held != nil {
		return held, nil
	}
	return nil, err
}

// state returns the token that still works, if any, and whether to log in now.
// With neither, err says why.
func (k *keyring) state(rejected *token) (held *token, due bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	if k.current != nil && (k.current == rejected || !now.Before(k.current.expiry)) {
		k.current = nil
	}
	failedWithin := func(d time.Duration) bool { return k.failure != nil && now.Sub(k.failedAt) < d }
	switch {
	case k.current != nil:
		return k.current, !now.Before(k.current.renewAt) && !failedWithin(pauseAfterRenewal), nil
	case failedWithin(pauseAfterOutage), failedWithin(pauseAfterRefusal) && errors.Is(k.failure, inventory.ErrDenied):
		return nil, false, k.failure
	}
	return nil, true, nil
}

// lockOut notes that a kind of call turned away a new token, as access rules
// do. Other calls still renew a token that was really revoked.
func (k *keyring) lockOut(call string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lockOuts[call] = time.Now().Add(lockOutFor)
}

func (k *keyring) lockedOut(call string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Now().Before(k.lockOuts[call])
}

func (k *keyring) logIn(ctx context.Context, timeout time.Duration) (*token, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	asked := time.Now()
	result := tokens.Create(ctx, k.identity, k.login.authOptions())
	if result.Err != nil {
		return nil, k.explain(result.Err)
	}
	var reply struct {
		IssuedAt  timestamp             `json:"issued_at"`
		ExpiresAt timestamp             `json:"expires_at"`
		Catalog   []tokens.CatalogEntry `json:"catalog"`
		User      struct{ ID string }   `json:"user"`
	}
	if err := result.ExtractInto(&reply); err != nil {
		return nil, keystone.garbled(err)
	}
	id := result.Header.Get("X-Subject-Token")
	if id == "" || reply.ExpiresAt.IsZero() {
		return nil, keystone.garbled(errNoData)
	}
	if reply.IssuedAt.IsZero() {
		reply.IssuedAt.Time = asked
	}
	life := reply.ExpiresAt.Sub(reply.IssuedAt.Time)
	return &token{id: id, userID: reply.User.ID, catalog: reply.Catalog, renewAt: asked.Add(life * 3 / 4), expiry: asked.Add(life)}, nil
}

func (k *keyring) explain(err error) error {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return noAnswer(keystone.name, k.login.authURL, err)
	}
	answer, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return keystone.garbled(err)
	}
	message, _ := faultMessage(answer.Body)
	// Keystone's validation errors quote the request.
	if secret := k.login.reveal(); secret != "" && answer.Actual != http.StatusUnauthorized && strings.Contains(message, secret) {
		message = ""
	}
	who := keystone.name + " at " + k.login.authURL
	switch {
	case answer.Actual == http.StatusBadRequest, answer.Actual == http.StatusUnauthorized, answer.Actual == http.StatusForbidden:
		remedy := fmt.Sprintf("check the login of %s", k.login)
		return mark(errors.New(answered(who, answer.Actual, message, remedy)), inventory.ErrDenied)
	case answer.Actual >= http.StatusInternalServerError, answer.Actual == http.StatusTooManyRequests:
		return errors.New(answered(who, answer.Actual, message, "see its log"))
	}
	return errors.New(answered(who, answer.Actual, message, "check that auth_url is the address of its v3 API"))
}
