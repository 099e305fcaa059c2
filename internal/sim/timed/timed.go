// Package timed reads and plays the stories of the router and provision roles.
//
// A line is a setting, "KEY VALUE...", or an act, "at TIME VERB WHO [HOW] [for DURATION]".
// Any line can be left out, and every fault ends by itself.
package timed

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/tools/txtar"
)

var logged = flag.Bool("log", false, "print what Lifeboat logs during a story")

// Log returns the log of one machine, in which a story begins at midnight.
func Log(machine string) *slog.Logger {
	if !*logged {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(slog.NewTextHandler(os.Stdout, nil)).With("on", machine)
}

// Act is one line that happens.
type Act struct {
	At, For        time.Duration
	Verb, Who, How string
}

func (a Act) String() string {
	line := strings.TrimSpace(fmt.Sprintf("at %s %s %s %s", a.At, a.Verb, a.Who, a.How))
	if a.For > 0 {
		line += " for " + a.For.String()
	}
	return line
}

// Stage is a story that is being played. Its lock guards the whole fake world.
type Stage struct {
	sync.Mutex
	Settings map[string][]string
	acts     []Act
	start    time.Time
	failures []string
}

// Read takes what it cannot understand for a failure.
func Read(story string, keys ...string) *Stage {
	s := &Stage{Settings: map[string][]string{}, start: time.Now()}
	for line := range strings.Lines(story) {
		switch words := strings.Fields(line); {
		case len(words) == 0:
		case slices.Contains(keys, words[0]):
			s.Settings[words[0]] = words[1:]
		case words[0] == "at" && len(words) >= 4:
			a := Act{At: s.Duration(words[1]), Verb: words[2], Who: words[3]}
			if n := len(words); n > 5 && words[n-2] == "for" {
				a.For, words = s.Duration(words[n-1]), words[:n-2]
			}
			a.How = strings.Join(words[4:], " ")
			s.acts = append(s.acts, a)
		default:
			s.Malformed(line)
		}
	}
	return s
}

// Duration reads one of the story's words.
func (s *Stage) Duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	if err != nil {
		s.Malformed(word)
	}
	return d
}

// Time reads a setting that is a duration.
func (s *Stage) Time(key string, otherwise time.Duration) time.Duration {
	if words, set := s.Settings[key]; set {
		return s.Duration(strings.Join(words, " "))
	}
	return otherwise
}

// Malformed fails the story for a part of its text, which comes before any other failure.
func (s *Stage) Malformed(part string) {
	s.failures = slices.Insert(s.failures, 0, fmt.Sprintf("cannot understand %q", part))
}

// Fail records a broken promise, with its time. It needs the lock.
func (s *Stage) Fail(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf("at %.3fs ", time.Since(s.start).Seconds())+fmt.Sprintf(format, args...))
}

// Failures returns them in order.
func (s *Stage) Failures() []string { return s.failures }

// Do runs f under the lock.
func (s *Stage) Do(f func()) {
	s.Lock()
	defer s.Unlock()
	f()
}

// Play begins each act on time and calls the end that begin returned, if any, when it is over.
// Both run under the lock, once all else is still. Play returns when the last act has ended.
func (s *Stage) Play(begin func(Act) (end func())) {
	type cue struct {
		at time.Duration
		do func()
	}
	var cues []cue
	for _, a := range s.acts {
		var end func()
		cues = append(cues, cue{a.At, func() { end = begin(a) }}, cue{a.At + a.For, func() {
			if end != nil {
				end()
			}
		}})
	}
	slices.SortStableFunc(cues, func(a, b cue) int { return cmp.Compare(a.at, b.at) })
	for _, c := range cues {
		time.Sleep(time.Until(s.start.Add(c.at)))
		synctest.Wait()
		s.Do(c.do)
	}
}

// Replay plays the script of each file in testdata.
func Replay(t *testing.T, play func(story string) []string) {
	files, _ := filepath.Glob("testdata/*.txtar") // the pattern is good
	if len(files) == 0 {
		t.Fatal("testdata has no stories")
	}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil || len(archive.Files) == 0 {
			t.Fatalf("%s has no script: %v", file, err)
		}
		synctest.Test(t, func(t *testing.T) {
			if failures := play(string(archive.Files[0].Data)); len(failures) > 0 {
				t.Errorf("%s: %s", file, failures[0])
			}
		})
	}
}

// Pick returns one of the choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Theme returns all the verbs or, for every other story, just a few, which then meet each other often.
func Theme(r *rand.Rand, verbs ...string) []string {
	if r.IntN(2) == 0 {
		return verbs
	}
	few := make([]string, 2+r.IntN(3))
	for i := range few {
		few[i] = Pick(r, verbs...)
	}
	return few
}

// Span returns up to most, in milliseconds. Short spans are as likely as long ones, since races hide in them.
func Span(r *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(1+r.Int64N(most.Milliseconds()/Pick[int64](r, 1, 1, 4, 20, 100)+1)) * time.Millisecond
}

// Jitter is a delay of up to most. It differs from one moment to the next, so that requests overtake each other.
func Jitter(most time.Duration) time.Duration {
	return most * time.Duration(1+time.Now().UnixMilli()%7) / 7
}
