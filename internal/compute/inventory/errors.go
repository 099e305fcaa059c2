package inventory

import "errors"

// What a failed call to the cloud means. After an error that wraps none of
// these, a write may have taken effect, or may yet.
var (
	// ErrNotFound means that the object does not exist (404).
	ErrNotFound = errors.New("not found")
	// ErrRefused means that the cloud understood and said no (400, 409).
	ErrRefused = errors.New("refused")
	// ErrDenied means that the login failed or may not do this (401, 403), or
	// that the catalog lacks the service.
	ErrDenied = errors.New("denied")
	// ErrNotSent means that the request certainly had no effect and can be sent
	// again: no connection, no token, or a rate limit.
	ErrNotSent = errors.New("not sent")
)
