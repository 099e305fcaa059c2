package images

import (
	"context"
	"net/http"
	"path"
	"time"
)

// cachePatience is short, because the origin is waiting behind it.
const cachePatience = 5 * time.Second

func (j *job) cacheSource(parts ...string) source {
	u := *j.cache
	u.Path, u.RawPath = path.Join("/", u.Path, path.Join(parts...)), ""
	return source{url: &u, patience: min(cachePatience, j.Patience), attempts: 1}
}

// fromCache reports whether the image came from the cache. A cache that is
// down, stale or wrong is logged and passed over.
func (j *job) fromCache(ctx context.Context, origin source) (bool, error) {
	offered, err := j.cacheOffer(ctx)
	// The next conditional request goes to the origin, so its validators are the ones to keep.
	offered.source = origin.key()
	type place struct {
		source
		record headers
	}
	var places []place
	if tag := offered.tag(); tag != "" && j.wants(ctx, offered, origin) {
		// Metal3's downloader asks a cache for the first of these and writes the second.
		places = append(places, place{j.cacheSource(j.stem+"-"+tag, j.file), offered}, place{j.cacheSource(j.file+"-"+tag, j.file), offered})
	}
	if err == nil && j.SHA256 != "" {
		places = append(places, place{j.cacheSource(j.file), headers{source: origin.key()}})
	}
	for _, p := range places {
		failure := j.install(ctx, p.source, &p.record)
		switch code := Code(failure); {
		case failure == nil:
			return true, nil
		case code == "" || code == Storage || code == TakenOver:
			return false, failure
		case err == nil || Code(err) == Refused:
			// "Not found" at one of the places says the least.
			err = failure
		}
	}
	if err != nil && ctx.Err() == nil {
		j.log.Warn("the cache did not help; using the origin", "why", err)
	}
	return false, ctx.Err()
}

// cacheOffer returns the origin's headers as the cache recorded them, if it did.
func (j *job) cacheOffer(ctx context.Context) (headers, error) {
	for _, name := range []string{j.file, j.Name} {
		src := j.cacheSource(name + ".headers")
		resp, err := j.get(ctx, src, http.Header{})
		if err != nil {
			return headers{}, err
		}
		h := parseHeaders(resp.Body)
		resp.Body.Close()
		if resp.StatusCode >= http.StatusInternalServerError {
			return headers{}, statusError(src.url, resp)
		}
		if resp.StatusCode == http.StatusOK && h.etag != "" {
			return h, nil
		}
	}
	return headers{}, nil
}

// wants reports whether the cache's version is the one to install.
func (j *job) wants(ctx context.Context, offered headers, origin source) bool {
	if j.SHA256 != "" {
		return offered.sha256 == "" || offered.sha256 == j.SHA256
	}
	if offered.sameAs(origin.have) {
		return false
	}
	resp, err := j.get(ctx, origin, http.Header{"If-None-Match": {offered.etag}})
	if err == nil {
		resp.Body.Close()
		if resp.StatusCode == http.StatusNotModified || resp.StatusCode == http.StatusOK {
			return resp.StatusCode == http.StatusNotModified || headersOf(resp.Header, "").sameAs(offered)
		}
		err = statusError(origin.url, resp)
	}
	// With the origin down nobody knows which is newer, but any image is better than none.
	return Code(err) == Unavailable && !j.complete(j.work.images)
}
