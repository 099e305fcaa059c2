package metal3

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"lifeboat/internal/provision/images"
)

const defaultBaseURI = "https://tarballs.opendev.org/openstack/ironic-python-agent/dib"

func (e *Env) sharedDir() string { return cmp.Or(e.get("SHARED_DIR"), "/shared") }

// image is the agent that get-resource would download.
func (e *Env) image() images.Image {
	branch := strings.ReplaceAll(cmp.Or(e.get("IPA_BRANCH"), "master"), "/", "-")
	file := cmp.Or(e.get("IPA_FILENAME"), "ipa-"+cmp.Or(e.get("IPA_FLAVOR"), "centos9")+"-"+branch+".tar.gz")
	base := strings.TrimRight(cmp.Or(e.get("IPA_BASEURI"), defaultBaseURI), "/")
	image := images.Image{
		URL:      withScheme(base) + "/" + file,
		SHA256:   e.get("LIFEBOAT_IPA_SHA256"),
		Cache:    withScheme(e.get("CACHEURL")),
		CAFile:   e.get("CURL_CA_BUNDLE"),
		Insecure: e.isTrue("CURL_INSECURE"),
	}
	if arch := e.get("IPA_ARCH"); arch != "" {
		image.Name = images.AgentName + "_" + arch
	}
	if mib := e.get("LIFEBOAT_IPA_MAX_MIB"); mib != "" {
		n, err := strconv.ParseUint(mib, 10, 32)
		if image.MaxSize = int64(n) << 20; err != nil || n == 0 {
			e.fail("LIFEBOAT_IPA_MAX_MIB", "it is not a whole number above 0", "give the limit in MiB, such as 8192")
		}
	}
	if strings.ContainsAny(base, "?#") {
		e.fail("IPA_BASEURI", "it has a ? or a #, so the file's name cannot follow it", "move a query to the end of IPA_FILENAME")
	}
	// Each setting is tried on an otherwise good image, to blame the right variable.
	const good = "file:///ipa.tar"
	for _, c := range []struct {
		name  string
		image images.Image
	}{
		{"IPA_BASEURI", images.Image{URL: withScheme(base) + "/ipa.tar"}},
		{"IPA_FILENAME", images.Image{URL: "file:///" + file}},
		{"IPA_ARCH", images.Image{URL: good, Name: image.Name}},
		{"CACHEURL", images.Image{URL: good, Cache: image.Cache}},
		{"LIFEBOAT_IPA_SHA256", images.Image{URL: good, SHA256: image.SHA256}},
	} {
		if err := c.image.Check(); err != nil {
			e.fail(c.name, err.Error(), "")
		}
	}
	if plain := (images.Image{URL: "file:///" + file}); plain.Check() == nil && plain.LinkName() != images.AgentName {
		e.fail("IPA_FILENAME", "it does not name a tar archive", "end it in .tar.gz or .tar")
	}
	return image
}

// withScheme assumes HTTP, as curl does.
func withScheme(address string) string {
	if address == "" || strings.Contains(address, "://") {
		return address
	}
	return "http://" + address
}

// GetResource downloads the agent. It succeeds if the image is up to date, or
// if one is in place and the origin is down: that must not keep the pod from starting.
func GetResource(ctx context.Context, e *Env, log *slog.Logger) (images.Result, error) {
	return getResource(ctx, e, images.Fetcher{Log: log})
}

func getResource(ctx context.Context, e *Env, f images.Fetcher) (images.Result, error) {
	image := e.image()
	proxy := (&httpproxy.Config{HTTPProxy: e.either("HTTP_PROXY"), HTTPSProxy: e.either("HTTPS_PROXY"), NoProxy: e.either("NO_PROXY")}).ProxyFunc()
	f.Dir, f.Proxy = e.sharedDir(), func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }
	if err := e.problems.Err(); err != nil {
		return images.Result{}, err
	}
	result, err := f.Fetch(ctx, image)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = fmt.Errorf("stopped before the download was done; the next run continues it: %w", context.Cause(ctx))
	case result.Version == "":
		err = fmt.Errorf("%w; no image is in place", err)
	case images.Code(err) == images.Unavailable && image.SHA256 == "":
		f.Log.Warn("could not look for a newer image; keeping the one in place", "version", result.Version, "why", err)
		err = nil
	default:
		err = fmt.Errorf("%w; %s stays in place", err, result.Version)
	}
	return result, err
}
