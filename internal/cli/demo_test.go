package cli

import (
	"bytes"
	"strings"
	"testing"
)

func TestDemoRecoversAHost(t *testing.T) {
	t.Parallel()
	var stdout, stderr bytes.Buffer
	if code := Main([]string{"demo"}, strings.NewReader(""), &stdout, &stderr); code != exitOK {
		t.Fatalf("exit %d: %s", code, &stderr)
	}
	rest := stdout.String()
	for _, want := range []string{"fencing armed", "Cutting the power", "reads off", "db-1: running on compute-0", "scratch: running on its host again",
		"back in service (servers: 3 moved, 1 restarted, 1 left)", "Incident ", "SERVER"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("the output lacks %q, or has it out of order:\n%s", want, &stdout)
		}
	}
}
