package main

import (
	"os"
	"os/exec"
	"regexp"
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
