package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	it "lifeboat/internal/provision/images/imagestest"
)

const half = 128 << 10

// halfway starts a holder, and returns once it has saved the first half of its download.
func (s *site) halfway(ctx context.Context, release <-chan struct{}) <-chan error {
	s.origin.Fail(it.Stall(half, release))
	saved, done := make(chan struct{}), make(chan error, 1)
	old, image := s.Fetcher, s.image
	old.Progress = func(p Progress) {
		if p.Done == half {
			close(saved)
		}
	}
	go func() {
		_, err := old.Fetch(ctx, image)
		done <- err
	}()
	<-saved
	return done
}

func TestASuccessorContinuesTheDownload(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(t.Context())
	done := s.halfway(ctx, nil)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	s.fetch("v1")
	s.counted(2, len(s.v1)+1)
	s.holds(workDir)
}

// The old holder never learns that it was replaced: only the file system stops it.
func TestAThawedHolderChangesNothing(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		s := newSite(t)
		release := make(chan struct{})
		done := s.halfway(t.Context(), release)
		want := it.Agent(t, "ipa", version)
		s.origin.Set(want, `"`+version+`"`)
		result := s.fetch(version)
		close(release)
		if err := <-done; Code(err) != TakenOver {
			t.Fatalf("the old holder ended with %v", err)
		}
		s.serves(version)
		if got := hashFile(t.Context(), s.path(result.Version+"/ipa.tar.gz")); got != it.Sum(want) {
			t.Errorf("%s: the archive was damaged", version)
		}
		s.holds(workDir)
	}
}

func TestEveryStepOfAnOldWorkspaceIsRefused(t *testing.T) {
	s := newSite(t)
	s.fetch("v1")
	s.origin.Set(s.v2, `"v2"`)
	s.fetch("v2")
	spec, err := s.image.resolve()
	s.must(err)
	old := &job{Fetcher: s.Fetcher, spec: spec}
	old.work, err = claim(s.Dir, AgentName)
	s.must(err)
	p, err := old.work.begin(headers{etag: `"v3"`, source: "s"})
	s.must(err)
	defer p.close()
	s.must(p.write(s.v1))
	_, err = claim(s.Dir, AgentName)
	s.must(err)

	_, begin := old.work.begin(p.headers)
	_, build := old.build(t.Context(), p, p.headers)
	for step, err := range map[string]error{
		"begin": begin, "build": build, "publish": old.publish("ipa.tar.gz-v1"),
		"prune": old.work.discard(s.path("ipa.tar.gz-v2")), "clean": old.work.discardAll(partialPrefix),
	} {
		if err == nil {
			t.Errorf("%s was allowed", step)
		}
	}
	s.serves("v2")
	_, err = os.Stat(p.dir)
	s.must(err)
}

func TestAHolderThatThawsJustBeforeItsClaimCostsNoDownload(t *testing.T) {
	s := newSite(t)
	s.Held = func() bool { return true }
	release := make(chan struct{})
	done := s.halfway(t.Context(), release)
	answers := []bool{true, false}
	old := Fetcher{Dir: s.Dir, Held: func() bool {
		held := answers[0]
		answers = answers[1:]
		return held
	}}
	if _, err := old.Fetch(t.Context(), s.image); Code(err) != TakenOver {
		t.Fatal(err)
	}
	close(release)
	s.must(<-done)
	s.serves("v1")
	// The holder may notice before it has read what the origin has sent since, but never asks for the first half again.
	if requests, sent := s.origin.Count(); requests != 2 || sent > 2*len(s.v1)-half+1 {
		t.Errorf("the origin had %d requests and sent %d bytes of an archive of %d", requests, sent, len(s.v1))
	}
}

func TestBytesPastTheMarkAreNotTrusted(t *testing.T) {
	s := newSite(t)
	s.image.SHA256 = it.Sum(s.v1)
	ctx, cancel := context.WithCancel(t.Context())
	done := s.halfway(ctx, nil)
	cancel()
	<-done
	// What a power cut leaves: the size was stored, and the data was not.
	data, _ := filepath.Glob(filepath.Join(s.Dir, workDir, "*", "data"))
	s.must(os.Truncate(data[0], half+5000))
	s.fetch("v1")
	s.counted(2, len(s.v1)+1)
}
