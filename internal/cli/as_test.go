package cli

import (
	"strings"
	"testing"
)

func TestArgsFollowTheBinarysName(t *testing.T) {
	for line, want := range map[string]string{
		"/usr/bin/python3 -u /var/lib/instanceha/instanceha.py": "as instanceha",
		"python3 instanceha.py --dry-run":                       "as instanceha --dry-run",
		"./instanceha --json":                                   "as instanceha --json",
		// A script such as a fence agent must not start a second daemon.
		"/usr/bin/python3 /usr/sbin/fence_apc": "/usr/sbin/fence_apc",
		"python3 -u":                           "-u",
		"lifeboat status instanceha.py":        "status instanceha.py",
	} {
		if got := strings.Join(Args(strings.Fields(line)), " "); got != want {
			t.Errorf("%s means %q, want %q", line, got, want)
		}
	}
}
