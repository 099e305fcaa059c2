package images

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

const maxHeaders = 64 << 10

// headers is what is remembered of a response. Its file is what curl's
// --dump-header writes, so Metal3's downloader and ours read each other's.
type headers struct {
	etag, modified string
	// source is the key of the URL that the validators belong to.
	source string
	sha256 string
}

func headersOf(h http.Header, source string) headers {
	return headers{etag: h.Get("ETag"), modified: h.Get("Last-Modified"), source: source}
}

// rangeValidator is what If-Range may carry, or "" if a download cannot be resumed.
func (h headers) rangeValidator() string {
	if strings.HasPrefix(h.etag, "W/") {
		return h.modified
	}
	return cmp.Or(h.etag, h.modified)
}

// sameAs reports that both describe one version of a file.
func (h headers) sameAs(o headers) bool {
	if h.etag != "" || o.etag != "" {
		return h.etag == o.etag
	}
	return h.modified != "" && h.modified == o.modified
}

// tag is the ETag as part of a folder's name, or "" if it cannot be one.
func (h headers) tag() string {
	tag := strings.Trim(strings.TrimPrefix(h.etag, "W/"), `"`)
	if len(tag) > 80 || !safeName(tag) {
		return ""
	}
	return tag
}

type field struct {
	name  string
	value *string
}

func (h *headers) fields() []field {
	return []field{{"ETag", &h.etag}, {"Last-Modified", &h.modified}, {"X-Lifeboat-Source", &h.source}, {"X-Checksum-Sha256", &h.sha256}}
}

func (h headers) bytes() []byte {
	b := []byte("HTTP/1.1 200 OK\r\n")
	for _, f := range h.fields() {
		if *f.value != "" {
			b = fmt.Appendf(b, "%s: %s\r\n", f.name, *f.value)
		}
	}
	return append(b, "\r\n"...)
}

// parseHeaders finds nothing in what is not a header dump.
func parseHeaders(r io.Reader) headers {
	var h headers
	data, _ := io.ReadAll(io.LimitReader(r, maxHeaders))
	for line := range bytes.Lines(data) {
		name, value, _ := strings.Cut(string(line), ":")
		for _, f := range h.fields() {
			if strings.EqualFold(name, f.name) {
				*f.value = strings.TrimSpace(value)
			}
		}
	}
	return h
}

func readHeaders(path string) headers {
	f, err := os.Open(path)
	if err != nil {
		return headers{}
	}
	defer f.Close()
	return parseHeaders(f)
}
