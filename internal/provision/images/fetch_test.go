package images

import (
	"bytes"
	"encoding/pem"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	it "lifeboat/internal/provision/images/imagestest"
)

// site is a shared folder and an origin with version v1 of ipa.tar.gz.
type site struct {
	*testing.T
	Fetcher
	origin *it.Origin
	image  Image
	v1, v2 []byte
}

func newSite(t *testing.T) *site {
	s := &site{T: t, Fetcher: Fetcher{Dir: t.TempDir(), Backoff: time.Millisecond}, v1: it.Agent(t, "ipa", "v1"), v2: it.Agent(t, "ipa", "v2")}
	s.origin = it.NewOrigin(t, s.v1)
	s.image = Image{URL: s.origin.URL + "/dib/ipa.tar.gz"}
	return s
}

func (s *site) path(name string) string { return filepath.Join(imagesDir(s.Dir), name) }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// fetch expects the version to be served afterwards.
func (s *site) fetch(version string) Result {
	s.Helper()
	result, err := s.Fetch(s.Context(), s.image)
	s.must(err)
	s.serves(version)
	return result
}

func (s *site) serves(version string) {
	s.Helper()
	kernel, _ := os.ReadFile(s.path(AgentName + ".kernel"))
	initramfs, _ := os.ReadFile(s.path(AgentName + ".initramfs"))
	if string(kernel) != version || !bytes.HasPrefix(initramfs, kernel) {
		s.Fatalf("kernel %.20q and initramfs %.2q are served, want %q", kernel, initramfs, version)
	}
}

func (s *site) fails(code, text string) {
	s.Helper()
	_, err := s.Fetch(s.Context(), s.image)
	if Code(err) != code || !strings.Contains(err.Error(), text) {
		s.Fatalf("got %s: %v\nwant %s: %s", Code(err), err, code, text)
	}
}

func (s *site) counted(requests, sent int) {
	s.Helper()
	if r, n := s.origin.Count(); r != requests || n != sent {
		s.Fatalf("the origin had %d requests and sent %d bytes, want %d and %d", r, n, requests, sent)
	}
}

func (s *site) holds(dir string, want ...string) {
	s.Helper()
	entries, err := os.ReadDir(filepath.Join(s.Dir, dir))
	s.must(err)
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		s.Fatalf("%s holds %q, want %q", dir, got, want)
	}
}

const workDir = "html/images/.downloads/" + AgentName

func TestLayoutIsMetal3sAndReadableByAll(t *testing.T) {
	s := newSite(t)
	defer syscall.Umask(syscall.Umask(0o077))
	if got, want := s.fetch("v1"), (Result{AgentName, "ipa.tar.gz-v1", it.Sum(s.v1), true}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	s.holds("html/images", ".downloads", ".ironic-python-agent.current", "ipa.tar.gz-v1", "ironic-python-agent.headers", "ironic-python-agent.initramfs", "ironic-python-agent.kernel")
	s.holds("html/images/ipa.tar.gz-v1", ".lifeboat", "ipa.initramfs", "ipa.kernel", "ipa.tar.gz", "ipa.tar.gz.headers")
	s.holds(workDir)
	s.must(filepath.Walk(filepath.Join(s.Dir, "html"), func(path string, info os.FileInfo, err error) error {
		if mode := info.Mode(); mode != 0o644 && mode != os.ModeDir|0o755 && mode&os.ModeSymlink == 0 {
			t.Errorf("%s has mode %s", path, mode)
		}
		return err
	}))
	// Another container mounts the folder elsewhere.
	moved := filepath.Join(t.TempDir(), "shared")
	s.must(os.Rename(s.Dir, moved))
	s.Dir = moved
	s.serves("v1")
}

func TestAnUnchangedImageIsNotDownloadedAgain(t *testing.T) {
	for _, etag := range []string{`"v1"`, `W/"a/b"`, `"../../x"`, `"` + strings.Repeat("e", 300) + `"`, ""} {
		s := newSite(t)
		s.origin.Set(s.v1, etag)
		s.fetch("v1")
		if s.fetch("v1").Changed {
			t.Errorf("ETag %s: changed", etag)
		}
		s.counted(2, len(s.v1))
		s.origin.Set(s.v2, strings.Replace(etag, `"`, `"2`, 1))
		s.fetch("v2")
	}
}

func TestValidatorsAreNotSentToAnotherURL(t *testing.T) {
	s := newSite(t)
	s.fetch("v1")
	s.image.URL = it.NewOrigin(t, s.v2).URL + "/ipa.tar.gz" // with the same ETag
	s.fetch("v2")
}

func TestAPinnedImageCostsNoRequestAndCanBeRolledBack(t *testing.T) {
	s := newSite(t)
	s.image.SHA256 = "SHA256:" + strings.ToUpper(it.Sum(s.v1))
	s.fetch("v1")
	s.fetch("v1")
	s.origin.Set(s.v2, `"v2"`)
	s.image.SHA256 = it.Sum(s.v2)
	s.fetch("v2")
	s.image.SHA256 = it.Sum(s.v1)
	s.fetch("v1")
	s.counted(2, len(s.v1)+len(s.v2))
}

func TestADamagedVersionIsReplaced(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		s := newSite(t)
		if pinned {
			s.image.SHA256 = it.Sum(s.v1)
		}
		s.fetch("v1")
		s.must(os.Remove(s.path("ipa.tar.gz-v1/ipa.kernel")))
		s.fetch("v1")
	}
}

func TestOldVersionsArePrunedAndNothingElse(t *testing.T) {
	s := newSite(t)
	arm := s.image
	arm.Name = AgentName + "_aarch64"
	_, err := s.Fetch(t.Context(), arm)
	s.must(err)
	s.must(os.Mkdir(s.path("ipa.tar.gz-theirs"), 0o755))
	for _, v := range []string{"v2", "v3", "v4"} {
		s.origin.Set(it.Agent(t, "ipa", v), `"`+v+`"`)
		s.fetch(v)
	}
	got, _ := filepath.Glob(s.path("ipa*"))
	if want := []string{s.path("ipa.tar.gz-theirs"), s.path("ipa.tar.gz-v1"), s.path("ipa.tar.gz-v3"), s.path("ipa.tar.gz-v4")}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestOneLinkSwitchesEveryPart(t *testing.T) {
	s := newSite(t)
	s.fetch("v1")
	before, _ := os.Lstat(s.path(AgentName + ".kernel"))
	s.origin.Set(it.Agent(t, "other", "v2"), `"v2"`)
	s.image.URL = s.origin.URL + "/other.tgz"
	s.fetch("v2")
	if after, _ := os.Lstat(s.path(AgentName + ".kernel")); !os.SameFile(before, after) {
		t.Fatal("the kernel's own link was replaced")
	}
}

func TestAPlainFileKeepsItsName(t *testing.T) {
	s := newSite(t)
	source := filepath.Join(t.TempDir(), "disk 1.qcow2.gz")
	s.must(os.WriteFile(source, s.v1, 0o600))
	for _, url := range []string{s.origin.URL + "/disk%201.qcow2.gz", "file://" + source} {
		s.Dir = t.TempDir()
		_, err := s.Fetch(t.Context(), Image{URL: url})
		s.must(err)
		if got, _ := os.ReadFile(s.path("disk 1.qcow2.gz")); !bytes.Equal(got, s.v1) {
			t.Errorf("%s: %d bytes are served", url, len(got))
		}
	}
}

func TestWhatMetal3DownloadedIsKeptUntilItChanges(t *testing.T) {
	s := newSite(t)
	s.must(os.MkdirAll(s.path("ipa.tar.gz-v1"), 0o755))
	s.must(os.WriteFile(s.path("ipa.tar.gz-v1/ipa.tar.gz"), s.v1, 0o644))
	for part, f := range map[string][2]string{
		"kernel": {"ipa.kernel", "v1"}, "initramfs": {"ipa.initramfs", "v1"},
		"headers": {"ipa.tar.gz.headers", "HTTP/2 200\r\netag: \"v1\"\r\n\r\n"},
	} {
		s.must(os.WriteFile(s.path("ipa.tar.gz-v1/"+f[0]), []byte(f[1]), 0o644))
		s.must(os.Symlink("ipa.tar.gz-v1/"+f[0], s.path(AgentName+"."+part)))
	}
	s.fetch("v1")
	s.image.SHA256 = it.Sum(s.v1)
	s.fetch("v1")
	s.counted(1, 0)
	s.origin.Set(s.v2, `"v2"`)
	s.image.SHA256 = ""
	s.fetch("v2")
}

func TestFaultsThatPass(t *testing.T) {
	ignoreRange := func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.Header.Del("Range")
		serve(w, r)
	}
	wrongRange := func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		r.Header.Set("Range", "bytes=7-")
		serve(w, r)
	}
	for name, c := range map[string]struct {
		faults []it.Fault
		// extra is how many bytes are sent twice, or -1.
		extra int
	}{
		"empty 503s":             {slices.Repeat([]it.Fault{it.Status(503)}, 4), 0},
		"empty 200":              {[]it.Fault{it.Status(200)}, 0},
		"302":                    {[]it.Fault{it.Redirect("/mirror/blob")}, 0},
		"cut short":              {[]it.Fault{it.Cut(100_000)}, 1},
		"cut short, then 503":    {[]it.Fault{it.Cut(100_000), it.Status(503)}, 1},
		"cut short, then 302":    {[]it.Fault{it.Cut(100_000), it.Redirect("/mirror/blob")}, 1},
		"cut more than attempts": {slices.Repeat([]it.Fault{it.Cut(10_000)}, 12), 12},
		"no ranges":              {[]it.Fault{it.Cut(100_000), ignoreRange}, 100_000},
		"wrong range":            {[]it.Fault{it.Cut(100_000), wrongRange}, -1},
		"range refused":          {[]it.Fault{it.Cut(100_000), it.Status(416)}, 100_000},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.image.SHA256 = it.Sum(s.v1)
			s.origin.Fail(c.faults...)
			s.fetch("v1")
			if _, sent := s.origin.Count(); c.extra >= 0 && sent != len(s.v1)+c.extra {
				t.Errorf("%d bytes were sent twice, want %d", sent-len(s.v1), c.extra)
			}
		})
	}
}

func TestAStalledDownloadIsResumed(t *testing.T) {
	s := newSite(t)
	s.Patience = 200 * time.Millisecond
	s.origin.Fail(it.Stall(100_000, nil))
	s.fetch("v1")
}

func TestTwoVersionsAreNeverSpliced(t *testing.T) {
	for _, honest := range []bool{true, false} {
		s := newSite(t)
		s.origin.Fail(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			s.origin.Set(s.v2, `"v2"`)
			it.Cut(100_000)(w, r, serve)
		}, func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			if !honest {
				r.Header.Del("If-Range")
			}
			serve(w, r)
		})
		s.fetch("v2")
	}
}

func TestFaultsThatLastLeaveTheWorkingImage(t *testing.T) {
	for _, c := range []struct {
		fault      it.Fault
		code, text string
		requests   int
	}{
		{it.Status(503), Unavailable, "answered 503 Service Unavailable; check the server", 5},
		{it.Status(200), Unavailable, "sent an empty file", 5},
		{it.Cut(0), Unavailable, "the download was cut short", 5},
		{it.Status(404), Refused, "answered 404 Not Found; check the URL", 1},
		{it.Status(401), Refused, "check the credentials", 1},
		{it.Status(302), Refused, "answered 302 Found and named no other place", 1},
		{it.Status(304), Refused, "answered 304 Not Modified to a request for the whole file", 1},
		{it.Redirect("/again"), Refused, "redirects more than 10 times", 11},
		{it.Redirect("file:///nonexistent"), Refused, "which is not HTTP", 1},
		{it.Cut(1 << 30), BadChecksum, "correct the checksum", 1},
	} {
		t.Run(c.text, func(t *testing.T) {
			s := newSite(t)
			s.fetch("v1")
			s.image.SHA256 = it.Sum(s.v2)
			s.origin.Fail(slices.Repeat([]it.Fault{c.fault}, 20)...)
			s.fails(c.code, c.text)
			s.serves("v1")
			if requests, _ := s.origin.Count(); requests-1 != c.requests {
				t.Errorf("%d requests, want %d", requests-1, c.requests)
			}
			s.origin.Fail()
			s.origin.Set(s.v2, `"v1"`)
			s.fetch("v2")
		})
	}
}

func TestALoginPageIsNotAnImage(t *testing.T) {
	s := newSite(t)
	s.image.URL = s.origin.URL + "/disk.qcow2"
	s.origin.Fail(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		_, _ = w.Write([]byte("<html>Log in"))
	})
	s.fails(Refused, "answered with a web page")
}

func TestTheSizeLimitHoldsWithOrWithoutALength(t *testing.T) {
	s := newSite(t)
	s.image.MaxSize = 1000
	s.fails(TooLarge, "is over the size limit of 1000 bytes")
	s.origin.Fail(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { _, _ = w.Write(s.v1) })
	s.fails(TooLarge, "is over the size limit of 1000 bytes")
	s.holds(workDir)
}

func TestWhatCannotFitIsNotStarted(t *testing.T) {
	s := newSite(t)
	s.image.MaxSize = 1 << 62
	s.origin.Fail(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		w.Header().Set("Content-Length", "1000000000000000000")
	})
	s.fails(Storage, "free some space")
}

func TestSecretsInTheURLAreSentButNeverShown(t *testing.T) {
	s := newSite(t)
	var shown bytes.Buffer
	s.Log = slog.New(slog.NewTextHandler(&shown, nil))
	s.image.URL = strings.Replace(s.image.URL, "//", "//user:hunter2@", 1) + "?token=hunter2"
	s.origin.Fail(it.Status(503), it.Cut(10), func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.URL.RawQuery != "token=hunter2" {
			t.Errorf("got password %q and query %q", password, r.URL.RawQuery)
		}
		serve(w, r)
	})
	s.fetch("v1")
	s.origin.Close()
	_, err := s.Fetch(t.Context(), s.image)
	record, _ := os.ReadFile(s.path(AgentName + ".headers"))
	all := shown.String() + err.Error() + string(record) + Image{URL: "http://user:hunter2@%zz/x"}.Check().Error()
	if strings.Contains(all, "hunter2") || !strings.Contains(all, "/dib/ipa.tar.gz") {
		t.Fatal(all)
	}
}

func TestTLS(t *testing.T) {
	s := newSite(t)
	server := httptest.NewUnstartedServer(s.origin)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, 0)
	server.StartTLS()
	defer server.Close()
	s.image.URL = server.URL + "/ipa.tar.gz"
	s.fails(Refused, "is not trusted")
	s.image.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	s.fails(Invalid, "ca.pem")
	s.must(os.WriteFile(s.image.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	s.fetch("v1")
	s.image.CAFile, s.image.Insecure = "", true
	s.origin.Fail(it.Redirect(s.origin.URL + "/plain"))
	s.fails(Refused, "which is not encrypted")
}

func TestCheck(t *testing.T) {
	const url = "https://127.0.0.1/ipa.tar.gz"
	for want, image := range map[string]Image{
		"the image's URL must start with": {URL: "127.0.0.1/ipa.tar.gz"},
		"the cache's URL must start with": {URL: url, Cache: "ftp://127.0.0.1/"},
		"usable file name":                {URL: "https://127.0.0.1/dib/"},
		"repack it as .tar.gz":            {URL: "https://127.0.0.1/ipa.tar.lz4"},
		"cannot name an image":            {URL: url, Name: "../x"},
		"64 hexadecimal digits":           {URL: url, SHA256: "d41d8cd98f00b204e9800998ecf8427e"},
		"negative":                        {URL: url, MaxSize: -1},
	} {
		if err := image.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
