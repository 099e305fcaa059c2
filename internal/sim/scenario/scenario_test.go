package scenario

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/tools/txtar"
)

var update = flag.Bool("update", false, "rewrite each scenario's want section")

func play(t *testing.T, s Script, opts Options) (result Result) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { result = Run(s, opts) })
	return result
}

func eachFile(t *testing.T, glob string, test func(t *testing.T, file string, archive *txtar.Archive, s Script)) {
	files, _ := filepath.Glob(filepath.Join("testdata", glob))
	if len(files) == 0 {
		t.Fatalf("no scenario matches %s", glob)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(file)
			if err != nil || len(archive.Files) != 2 {
				t.Fatalf("want a script and a want section: %v", err)
			}
			s, err := Parse(string(archive.Files[0].Data))
			if err != nil {
				t.Fatal(err)
			}
			test(t, file, archive, s)
		})
	}
}

func TestScenarios(t *testing.T) {
	eachFile(t, "*.txtar", func(t *testing.T, file string, archive *txtar.Archive, s Script) {
		result := play(t, s, Options{})
		t.Log("\n" + result.Log)
		if len(result.Failures) > 0 {
			t.Fatal("\n" + strings.Join(result.Failures, "\n"))
		}
		want := &archive.Files[1]
		if *update {
			want.Data = []byte(result.Transcript)
			if err := os.WriteFile(file, txtar.Format(archive), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if result.Transcript != string(want.Data) {
			t.Errorf("the timeline has changed; run with -update and read the diff\n%s", result.Transcript)
		}
	})
}

// The daemon dies just before and just after each write to the store, to Nova and to a BMC.
func TestKilledAtEachStep(t *testing.T) {
	eachFile(t, "kill-*.txtar", func(t *testing.T, _ string, archive *txtar.Archive, s Script) {
		variants := []Options{{DownFor: time.Second}, {DownFor: 3 * time.Minute}}
		if !strings.Contains(string(archive.Comment), "needs its store") {
			variants = append(variants, Options{DownFor: time.Second, Forget: true})
		}
		steps := play(t, s, Options{}).Steps
		if steps < 10 {
			t.Fatalf("only %d steps were counted", steps)
		}
		for _, opts := range variants {
			for opts.KillAtStep = 1; opts.KillAtStep <= steps; opts.KillAtStep++ {
				t.Run(fmt.Sprintf("step=%d,down=%s,forget=%t", opts.KillAtStep, opts.DownFor, opts.Forget), func(t *testing.T) {
					result := play(t, s, opts)
					if !strings.Contains(result.Transcript, "> killed") {
						t.Fatal("the daemon was never killed")
					}
					if len(result.Failures) > 0 {
						t.Errorf("\n%s\n%s", result.Log, strings.Join(result.Failures, "\n"))
					}
				})
			}
		}
	})
}

func TestMistakesFailAStory(t *testing.T) {
	for script, want := range map[string]string{
		"hosts c1\nat 1s expect c1 powered=false":                       "c1 has powered=true",
		"hosts c1\nat 1s expect c9 powered=true":                        "checks nothing",
		"hosts c1\nat 1s expect c1 colour=red":                          "no fact",
		"hosts c1 size=3\nat 1s expect c1 powered=true":                 "unknown size",
		"hosts c1\nat 1s explode c1\nat 2s expect c1 powered=true":      "unknown verb",
		"hosts c1\nat 9s lifeboat pause refused=x\nat 9s expect c1 a=b": "not refused",
		// Nothing shows a reboot this quick, if the hypervisor cannot tell its uptime.
		"cloud boot=1s no-uptime\nhosts c1 c2\nservers a on=c1\nat 20s reboot c1\nat 3m expect c1 powered=true": "promise 5",
	} {
		s, err := Parse(script)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(play(t, s, Options{}).Failures, "\n"); !strings.Contains(got, want) {
			t.Errorf("%q failed with %q, want %q", script, got, want)
		}
	}
}
