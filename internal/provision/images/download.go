package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/internal/when"
)

const (
	// checkpointEvery bounds what a successor downloads again. It also keeps
	// few pages dirty, so that the lease's own writes to the folder stay quick.
	checkpointEvery = 250 * time.Millisecond
	logEvery        = 5 * time.Second
)

// source is a place to download from.
type source struct {
	url      *url.URL
	patience time.Duration
	attempts int
	// have is the version in place, if the request may be conditional on it.
	have headers
}

// key includes the query, which may choose the file.
func (s source) key() string { return key(show(s.url) + "?" + s.url.RawQuery) }

var errNotModified = errors.New("not modified")

// download retries for as long as each few attempts get further than any before.
func (j *job) download(ctx context.Context, src source) (*partial, error) {
	var furthest int64
	for failures := 0; ; {
		p, err := j.attempt(ctx, src)
		if err == nil {
			return p, nil
		}
		failures++
		if p != nil && p.length > furthest && p.headers.rangeValidator() != "" {
			furthest, failures = p.length, 0
		}
		p.close()
		e, _ := errors.AsType[*Error](err)
		if ctx.Err() != nil || e == nil || e.Code != Unavailable || failures >= src.attempts {
			return nil, err
		}
		wait := max(when.Doubled(j.Backoff/2, failures, 32*j.Backoff), e.retryAfter)
		j.log.Warn("download failed; trying again", "why", e.Text, "in", wait)
		if !when.Sleep(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

// attempt returns the download as far as it got, even with an error.
func (j *job) attempt(ctx context.Context, src source) (*partial, error) {
	header := http.Header{}
	if src.have.etag != "" {
		header.Set("If-None-Match", src.have.etag)
	} else if src.have.modified != "" {
		header.Set("If-Modified-Since", src.have.modified)
	}
	conditional := len(header) > 0
	p := j.work.resume(src.key())
	if p != nil {
		// Before the request, so that the server is not kept waiting.
		if _, err := io.Copy(p.hash, contextReader{ctx, p.reader()}); err != nil {
			return p, err
		}
		header.Set("Range", fmt.Sprintf("bytes=%d-", p.length))
		header.Set("If-Range", p.headers.rangeValidator())
	}
	resp, err := j.get(ctx, src, header)
	if err != nil {
		return p, err
	}
	defer resp.Body.Close()
	got, total := headersOf(resp.Header, src.key()), resp.ContentLength
	switch code := resp.StatusCode; {
	case conditional && (code == http.StatusNotModified || code == http.StatusOK && got.sameAs(src.have)):
		return p, errNotModified
	case code == http.StatusOK:
		if j.format == nil && j.SHA256 == "" && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") && !strings.HasSuffix(j.file, ".html") {
			return p, fail(Refused, "check the URL, or set the checksum if that is the file", "%s answered with a web page", show(src.url))
		}
		p.close()
		if p, err = j.work.begin(got); err != nil {
			return nil, err
		}
	case p != nil && (code == http.StatusPartialContent || code == http.StatusRequestedRangeNotSatisfiable):
		var first, last int64
		_, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &total)
		if err != nil || first != p.length || !got.sameAs(p.headers) {
			p.close()
			if err := j.work.discard(p.dir); err != nil {
				return nil, err
			}
			return nil, fail(Unavailable, "check the server", "%s cannot continue the download, which starts again", show(src.url))
		}
	default:
		return p, statusError(src.url, resp)
	}
	return p, j.receive(p, resp.Body, src, total)
}

// receive appends body to p. Total is negative if the server did not say.
func (j *job) receive(p *partial, body io.Reader, src source, total int64) (err error) {
	from := show(src.url)
	if total > j.MaxSize {
		return tooLarge(fmt.Sprintf("%s, at %s,", from, size(total)), j.MaxSize)
	}
	if err := j.work.room(from, max(total-p.length, 0)); err != nil {
		return err
	}
	j.log.Info("downloading", "from", from, "progress", progress(p.length, total))
	watch := j.watch(p, from, total)
	defer func() {
		if stopped := watch.stop(); err == nil {
			err = stopped
		}
	}()
	buf := make([]byte, 256<<10)
	for {
		n, readErr := body.Read(buf)
		if p.length+int64(n) > j.MaxSize {
			return tooLarge(from, j.MaxSize)
		}
		if err := p.write(buf[:n]); err != nil {
			return err
		}
		watch.length.Store(p.length)
		switch {
		case watch.failed.Load():
			return nil // stop has the error
		case readErr == nil:
		case !errors.Is(readErr, io.EOF):
			return readErr
		case p.length == 0:
			return fail(Unavailable, "check the server", "%s sent an empty file", from)
		case total >= 0 && p.length != total:
			return fail(Unavailable, "check the server", "%s sent %d of %d bytes", from, p.length, total)
		default:
			return nil
		}
	}
}

// watcher saves and reports a download's progress beside the loop that receives it.
type watcher struct {
	length atomic.Int64
	failed atomic.Bool
	stop   func() error
}

func (j *job) watch(p *partial, from string, total int64) *watcher {
	w := &watcher{}
	saved, logged := p.length, time.Now()
	w.length.Store(saved)
	save := func() error {
		length := w.length.Load()
		if length == saved {
			return nil
		}
		saved = length
		if err := p.checkpoint(length); err != nil {
			return err
		}
		if j.Progress != nil {
			j.Progress(Progress{Name: j.Name, From: from, Done: length, Total: max(total, 0)})
		}
		if time.Since(logged) >= logEvery {
			logged = time.Now()
			j.log.Info("downloading", "from", from, "progress", progress(length, total))
		}
		if j.work.lost() {
			return errTakenOver
		}
		return j.work.room(from, 0)
	}
	var err error
	var running sync.WaitGroup
	done := make(chan struct{})
	running.Go(func() {
		tick := time.NewTicker(checkpointEvery)
		defer tick.Stop()
		for last := false; !last && err == nil; err = save() {
			select {
			case <-done:
				last = true
			case <-tick.C:
			}
		}
		w.failed.Store(err != nil)
	})
	w.stop = func() error {
		close(done)
		running.Wait()
		return err
	}
	return w
}

func progress(done, total int64) string {
	if total <= 0 {
		return size(done)
	}
	return fmt.Sprintf("%s of %s (%.0f%%)", size(done), size(total), 100*float64(done)/float64(total))
}

// contextReader stops long local work when the lease is lost.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
