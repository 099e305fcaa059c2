package images

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	it "lifeboat/internal/provision/images/imagestest"
	"lifeboat/internal/provision/serve"
)

// peer gives the site a cache, which is another Lifeboat that holds v1.
func (s *site) peer() *site {
	peer := newSite(s.T)
	peer.fetch("v1")
	server := httptest.NewServer(serve.Handler(peer.Dir, slog.New(slog.DiscardHandler)))
	s.Cleanup(server.Close)
	s.image.Cache = server.URL + "/images/"
	return peer
}

func TestTheCacheIsUsedOnceTheOriginConfirmsIt(t *testing.T) {
	s := newSite(t)
	s.peer()
	s.fetch("v1")
	s.fetch("v1")
	s.counted(2, 0)
}

func TestAPinnedImageComesFromTheCacheAlone(t *testing.T) {
	s := newSite(t)
	s.peer()
	s.image.SHA256 = it.Sum(s.v1)
	s.fetch("v1")
	s.counted(0, 0)
}

func TestBothOtherLayoutsOfACache(t *testing.T) {
	for _, path := range []string{"/ipa-v1/ipa.tar.gz", "/ipa.tar.gz"} {
		s := newSite(t)
		mux := http.NewServeMux()
		mux.Handle(path, it.NewOrigin(t, s.v1))
		if path == "/ipa.tar.gz" {
			s.image.SHA256 = it.Sum(s.v1)
		} else {
			mux.Handle("/ipa.tar.gz.headers", it.NewOrigin(t, []byte("HTTP/1.1 200 OK\r\nETag: \"v1\"\r\n\r\n")))
		}
		cache := httptest.NewServer(mux)
		defer cache.Close()
		s.image.Cache = cache.URL
		s.fetch("v1")
		if _, sent := s.origin.Count(); sent != 0 {
			t.Errorf("%s: the origin sent %d bytes", path, sent)
		}
	}
}

func TestABadCacheIsPassedOver(t *testing.T) {
	for name, spoil := range map[string]func(*site){
		"down": func(s *site) {
			cache := it.NewOrigin(s.T, nil)
			cache.Close()
			s.image.Cache = cache.URL
		},
		"503": func(s *site) {
			cache := it.NewOrigin(s.T, nil)
			cache.Fail(it.Status(503))
			s.image.Cache = cache.URL
		},
		"stale": func(s *site) { s.peer() },
		"wrong file": func(s *site) {
			peer := s.peer()
			peer.origin.Set(s.v2, `"v2"`)
			peer.fetch("v2")
			s.must(os.WriteFile(peer.path("ipa.tar.gz-v2/ipa.tar.gz"), s.v1, 0o644))
		},
	} {
		for _, pinned := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				s := newSite(t)
				s.origin.Set(s.v2, `"v2"`)
				if spoil(s); pinned {
					s.image.SHA256 = it.Sum(s.v2)
				}
				s.fetch("v2")
			})
		}
	}
}

func TestWithTheOriginDownTheCacheFillsAGapButReplacesNothing(t *testing.T) {
	s := newSite(t)
	s.origin.Set(s.v2, `"v2"`)
	s.fetch("v2")
	s.peer()
	s.origin.Close()
	s.fails(Unavailable, "refused")
	s.serves("v2")
	s.Dir = t.TempDir()
	s.fetch("v1")
}
