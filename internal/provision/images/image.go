package images

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	// AgentName is the name under which ironic-image looks for the agent's kernel and initramfs.
	AgentName = "ironic-python-agent"
	// DefaultMaxSize bounds a download, and separately what it unpacks to.
	DefaultMaxSize = 8 << 30
)

// Image is something to download into html/images. A tar archive must hold a
// kernel and an initramfs, which appear as NAME.kernel and NAME.initramfs. Any
// other file appears as NAME.
type Image struct {
	// URL is the origin: http, https or file. Its user, password and query are never shown.
	URL string
	// SHA256 pins the content. A pinned image that is in place costs no request.
	SHA256 string
	// Name defaults to AgentName for an archive, and else to the file's own name.
	Name string
	// Cache is the URL of a folder to try before the origin, such as a peer's /images.
	Cache string
	// MaxSize is in bytes, and defaults to DefaultMaxSize.
	MaxSize int64
	// CAFile replaces the system's certificate authorities.
	CAFile string
	// Insecure accepts any certificate.
	Insecure bool
}

// Check reports what is wrong with the image's settings, without any I/O.
func (i Image) Check() error {
	_, err := i.resolve()
	return err
}

// LinkName is Name or its default. Two images in one folder may not share it.
// It is empty for an image that fails Check.
func (i Image) LinkName() string {
	s, _ := i.resolve()
	return s.Name
}

// spec is a checked Image with its defaults filled in.
type spec struct {
	Image
	origin, cache *url.URL
	file, stem    string
	// format is nil for a plain file.
	format *format
}

var (
	// A counted repeat of these classes would take megabytes.
	nameShape = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+=@~,: -]*$`)
	digest    = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func safeName(name string) bool {
	return utf8.RuneCountInString(name) <= 160 && nameShape.MatchString(name)
}

const nameRule = "use at most 160 letters, digits, dots, dashes and underscores, with a letter or digit first"

func (i Image) resolve() (spec, error) {
	s := spec{Image: i}
	var err error
	if s.origin, err = parseURL(i.URL); err != nil {
		return spec{}, fmt.Errorf("the image's URL %w", err)
	}
	if i.Cache != "" {
		if s.cache, err = parseURL(i.Cache); err != nil {
			return spec{}, fmt.Errorf("the cache's URL %w", err)
		}
	}
	_, s.file = path.Split(s.origin.Path)
	if !safeName(s.file) {
		return spec{}, fmt.Errorf("%s does not end in a usable file name; %s", show(s.origin), nameRule)
	}
	s.format, s.stem = formatOf(s.file)
	if s.format != nil && s.format.open == nil {
		return spec{}, fmt.Errorf("%s is compressed in a way that Lifeboat does not read; repack it as .tar.gz", s.file)
	}
	if s.format != nil {
		s.Name = cmp.Or(s.Name, AgentName)
	}
	if s.Name = cmp.Or(s.Name, s.file); !safeName(s.Name) {
		return spec{}, fmt.Errorf("%q cannot name an image; %s", s.Name, nameRule)
	}
	s.SHA256 = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(i.SHA256)), "sha256:")
	if i.SHA256 != "" && !digest.MatchString(s.SHA256) {
		return spec{}, errors.New("the checksum is not 64 hexadecimal digits; give the first word that sha256sum prints")
	}
	if s.MaxSize = cmp.Or(s.MaxSize, DefaultMaxSize); s.MaxSize < 0 {
		return spec{}, errors.New("the size limit is negative; give a number of bytes")
	}
	return s, nil
}

// parseURL quotes nothing, because a URL may hold a password.
func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return nil, errors.New("cannot be read; write it as https://HOST/PATH, with odd characters percent-encoded")
	case (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "":
	case u.Scheme == "file" && u.Host == "" && path.IsAbs(u.Path):
	default:
		return nil, errors.New("must start with https://HOST/, http://HOST/ or file:///")
	}
	return u, nil
}

// show leaves out the parts of a URL that may be secret.
func show(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// key is a short name for text that may be neither shown nor put in a path.
func key(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// links maps the parts of a version to their names in html/images.
func (s spec) links() map[string]string {
	if s.format == nil {
		return map[string]string{"file": s.Name, "headers": s.Name + ".headers"}
	}
	return map[string]string{"kernel": s.Name + ".kernel", "initramfs": s.Name + ".initramfs", "headers": s.Name + ".headers"}
}
