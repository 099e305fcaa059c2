// Package images downloads boot images into a folder that several nodes may
// share, laid out as Metal3's ironic-image expects.
package images

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"syscall"
	"time"
)

// Fetcher downloads into Dir/html/images. Only Dir must be set.
type Fetcher struct {
	// Dir is the shared folder.
	Dir string
	Log *slog.Logger
	// Held reports whether this node still has the right to change Dir. It
	// should read the clock, since a context ends late in a process that was
	// frozen. Without it, whoever starts last wins.
	Held func() bool
	// Progress is called a few times a second during a download, from another goroutine.
	Progress func(Progress)
	// Proxy defaults to the one that the environment names.
	Proxy func(*http.Request) (*url.URL, error)
	// Attempts is how many requests in a row may get nowhere: 5.
	Attempts int
	// Backoff is the first pause between them, which then doubles: 1 s.
	Backoff time.Duration
	// Patience is how long a server may send nothing: 30 s.
	Patience time.Duration
}

// Progress is how far a download has come, in bytes. Total is 0 if the server did not say.
type Progress struct {
	Name  string `json:"name"`
	From  string `json:"from"`
	Done  int64  `json:"done"`
	Total int64  `json:"total,omitempty"`
}

// Result describes the version that is in place.
type Result struct {
	Name string `json:"name"`
	// Version is its folder in html/images, or empty if there is none.
	Version string `json:"version,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	// Changed is false if it was in place before.
	Changed bool `json:"changed"`
}

var errTakenOver = fail(TakenOver, "let that one finish", "another process has taken over the download")

// Fetch brings an image up to date. The result describes what is in place, even
// with an error, which is an *Error unless the context ended. Different images
// may be fetched at once. It blocks for as long as the file system does.
func (f Fetcher) Fetch(ctx context.Context, image Image) (Result, error) {
	s, err := image.resolve()
	if err != nil {
		return Result{}, fail(Invalid, "", "%v", err)
	}
	f.Attempts, f.Backoff, f.Patience = cmp.Or(f.Attempts, 5), cmp.Or(f.Backoff, time.Second), cmp.Or(f.Patience, 30*time.Second)
	j := &job{Fetcher: f, spec: s, log: cmp.Or(f.Log, slog.New(slog.DiscardHandler)).With("image", s.Name)}
	before, _ := s.inPlace(imagesDir(f.Dir))
	if j.client, err = f.client(s); err == nil {
		defer j.client.CloseIdleConnections()
		err = j.run(ctx)
	}
	version, h := s.inPlace(imagesDir(f.Dir))
	result := Result{Name: s.Name, Version: version, SHA256: h.sha256, Changed: version != before}
	switch {
	case err == nil && result.Changed:
		j.log.Info("image installed", "version", version, "sha256", h.sha256)
	case err == nil:
		j.log.Debug("image is up to date", "version", version)
	case ctx.Err() != nil:
		err = ctx.Err()
	case Code(err) == "":
		err = fail(Storage, "check that "+f.Dir+" is writable and has room", "store %s: %v", s.file, err)
	}
	return result, err
}

// job is one call of Fetch.
type job struct {
	Fetcher
	spec
	log    *slog.Logger
	client *http.Client
	work   *workspace
}

func (j *job) held() bool { return j.Held == nil || j.Held() }

func (j *job) run(ctx context.Context) (err error) {
	// A former holder that wakes up just before its claim takes the workspace once, and then stops.
	for range 3 {
		if ctx.Err() != nil || !j.held() {
			return errTakenOver
		}
		if j.work, err = claim(j.Dir, j.Name); err != nil {
			return err
		}
		// Asked again after the claim: whoever holds from here on claims later, and shuts us out.
		if err = errTakenOver; j.held() {
			err = j.update(ctx)
		}
		if err == nil {
			_ = j.work.discardAll(partialPrefix)
		}
		lost := j.work.lost()
		j.work.close()
		if err == nil || !lost {
			return err
		}
		if j.Held == nil {
			break
		}
	}
	return errTakenOver
}

func (j *job) update(ctx context.Context) error {
	origin := source{url: j.origin, patience: j.Patience, attempts: j.Attempts}
	version, have := j.inPlace(j.work.images)
	archive := filepath.Join(j.work.images, version, j.file)
	// Metal3's downloader records neither source nor checksum.
	foreign := version != "" && have.source == "" && isFile(archive)
	if j.SHA256 != "" {
		if have.sha256 == j.SHA256 || foreign && hashFile(ctx, archive) == j.SHA256 {
			return nil
		}
		if kept := j.find(func(h headers) bool { return h.sha256 == j.SHA256 }); kept != "" {
			return j.publish(kept)
		}
	} else if foreign || have.source == origin.key() {
		origin.have = have
	}
	if j.cache != nil {
		if done, err := j.fromCache(ctx, origin); done || err != nil {
			return err
		}
	}
	if err := j.install(ctx, origin, nil); !errors.Is(err, errNotModified) {
		return err
	}
	return nil
}

// install downloads, checks and publishes. It records the response's headers unless given others.
func (j *job) install(ctx context.Context, src source, record *headers) error {
	p, err := j.download(ctx, src)
	// Better to start again than to leave the folder full.
	full := Code(err) == Storage || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if err == nil {
		err = j.adopt(ctx, p, src, *cmp.Or(record, &p.headers))
		p.close()
	}
	if code := Code(err); ctx.Err() == nil && (full || code == BadChecksum || code == BadArchive || code == TooLarge) {
		_ = j.work.discard(j.work.partialDir(src.key()))
	}
	return err
}

func (j *job) adopt(ctx context.Context, p *partial, src source, h headers) (err error) {
	// A cache's record may come with a checksum of its own.
	want := cmp.Or(j.SHA256, h.sha256)
	if h.sha256 = hexSum(p.hash); want != "" && h.sha256 != want {
		return fail(BadChecksum, "correct the checksum or the file on the server, then send SIGHUP or run the download again", "%s has SHA-256 %s, not %.64s", show(src.url), h.sha256, want)
	}
	version := j.find(func(other headers) bool { return other == h })
	if version == "" {
		if version, err = j.build(ctx, p, h); err != nil {
			return err
		}
	}
	if current, _ := j.inPlace(j.work.images); current == version {
		return nil
	}
	return j.publish(version)
}
