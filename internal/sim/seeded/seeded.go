// Package seeded plays random stories, one for each seed, and shrinks one that fails to a scenario file.
package seeded

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/tools/txtar"
)

var (
	first = flag.Uint64("seed", 0, "the first seed")
	count = flag.Uint64("seeds", 0, "how many random stories to play")
	most  = flag.Uint64("failures", 1, "stop after this many")
	out   = flag.String("shrunk", os.TempDir(), "the folder for shrunk stories; with none, they are not shrunk")
)

// Suite is one role's random stories.
type Suite struct {
	// Name begins the name of a shrunk story's file.
	Name string
	// Seeds is how many to play without -seeds.
	Seeds uint64
	// Tell writes a story of one act a line. It may use no other source of chance.
	Tell func(*rand.Rand) string
	// Play runs in virtual time and returns what went wrong, the worst first.
	// Shrinking hands it stories with lines and words left out.
	Play func(story string) (failures []string)
}

// Run plays the seeds that the flags ask for, on every core.
func (s Suite) Run(t *testing.T) {
	n := s.Seeds
	if *count > 0 {
		n = *count
	}
	var next, played, failed atomic.Uint64
	t.Cleanup(func() { t.Logf("%d of %d stories from seed %d failed", failed.Load(), played.Load(), *first) })
	for worker := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("worker=", worker), func(t *testing.T) {
			t.Parallel()
			for i := next.Add(1) - 1; i < n && failed.Load() < *most; i = next.Add(1) - 1 {
				seed := *first + i
				story := s.Tell(rand.New(rand.NewPCG(seed, 0)))
				failure := s.failure(t, story)
				if done := played.Add(1); done%5000 == 0 {
					t.Logf("%d played", done)
				}
				if failure != "" {
					failed.Add(1)
					s.report(t, seed, story, failure)
				}
			}
		})
	}
}

func (s Suite) failure(t *testing.T, story string) (failure string) {
	synctest.Test(t, func(*testing.T) {
		if all := s.Play(story); len(all) > 0 {
			failure = all[0]
		}
	})
	return failure
}

func (s Suite) report(t *testing.T, seed uint64, story, failure string) {
	if *out == "" {
		t.Errorf("seed %d: %s", seed, failure)
		return
	}
	small := shrink(story, func(shorter string) bool { return kind(s.failure(t, shorter)) == kind(failure) })
	file := filepath.Join(*out, fmt.Sprintf("%s-seed-%d.txtar", s.Name, seed))
	archive := &txtar.Archive{Comment: []byte(failure), Files: []txtar.File{{Name: "script", Data: []byte(small)}, {Name: "want"}}}
	if err := os.WriteFile(file, txtar.Format(archive), 0o600); err != nil {
		t.Error(err)
	}
	t.Errorf("seed %d: %s\nReplay it with -seed %[1]d -seeds 1. It shrinks to %[3]s, which runs from testdata:\n%s", seed, failure, file, small)
}

var numbered = regexp.MustCompile(`[\w.-]*\d[\w.-]*`)

// kind is a failure without its names and times, which shrinking may change.
func kind(failure string) string {
	line, _, _ := strings.Cut(failure, "\n")
	return numbered.ReplaceAllString(line, "#")
}
