package images

import (
	"errors"
	"fmt"
	"time"

	"lifeboat/internal/reason"
)

// The codes of an Error.
const (
	// Unavailable is the one failure that may clear by itself.
	Unavailable = "image-unavailable"
	Refused     = "image-refused"
	BadChecksum = "image-bad-checksum"
	BadArchive  = "image-bad-archive"
	TooLarge    = "image-too-large"
	Storage     = "image-storage"
	TakenOver   = "image-taken-over"
	Invalid     = "image-invalid"
)

// Error says why an image was not fetched. What was in place before still is.
type Error struct {
	reason.Reason
	// retryAfter is how long the server asked us to stay away.
	retryAfter time.Duration
}

func (e *Error) Error() string { return e.String() }

func fail(code, remedy, format string, args ...any) *Error {
	return &Error{Reason: reason.New(code, format, args...).Fix("%s", remedy)}
}

// Code returns the code of an Error, or "" for anything else.
func Code(err error) string {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

func tooLarge(what string, limit int64) *Error {
	return fail(TooLarge, "check that it is the right file, or raise the limit", "%s is over the size limit of %s", what, size(limit))
}

func size(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d bytes", n)
}
