package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	_ "time/tzdata" // the machine may have no zones
)

const asProgram = "LIFEBOAT_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

func TestAnIncidentsTimesAreUTCInAnyZone(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "demo", "--json")
	cmd.Env = append(os.Environ(), asProgram+"=1", "TZ=Asia/Tokyo")
	out, err := cmd.CombinedOutput()
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[^"]*`).FindAllString(string(out), -1)
	if err != nil || len(times) == 0 {
		t.Fatalf("%v: %s", err, out)
	}
	for _, at := range times {
		if !strings.HasSuffix(at, "Z") {
			t.Fatalf("%s is not in UTC", at)
		}
	}
}

// Every role pays for every package's variables, and one careless regular expression has cost a tenth of the daemon's memory.
func TestStartingAllocatesLittle(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "version")
	cmd.Env = append(os.Environ(), asProgram+"=1", "GODEBUG=inittrace=1")
	out, err := cmd.CombinedOutput()
	inits := regexp.MustCompile(`init (\S+) .* (\d+) bytes`).FindAllStringSubmatch(string(out), -1)
	if err != nil || len(inits) == 0 {
		t.Fatalf("%v: %s", err, out)
	}
	for _, found := range inits {
		if size, _ := strconv.Atoi(found[2]); size > 400<<10 {
			t.Errorf("%s allocates %d KiB at start", found[1], size>>10)
		}
	}
}
