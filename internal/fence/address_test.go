package fence_test

import (
	"strings"
	"testing"

	"lifeboat/internal/fence"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string][2]string{
		"BMC-1.Example\r\n":   {"bmc-1.example:623", "bmc-1.example"},
		"bmc-1.example.:0623": {"bmc-1.example.:623", "bmc-1.example"},
		"127.0.0.1:6230":      {"127.0.0.1:6230", "127.0.0.1:6230"},
		"::ffff:127.0.0.1":    {"127.0.0.1:623", "127.0.0.1"},
		"0:0::1":              {"[::1]:623", "::1"},
		"[::1]":               {"[::1]:623", "::1"},
		"[fd00::A%Eth0]:7":    {"[fd00::a%Eth0]:7", "[fd00::a%Eth0]:7"},
	} {
		a, err := fence.ParseAddress(text, 623)
		if got := [2]string{a.String(), a.Identity()}; err != nil || got != want {
			t.Errorf("ParseAddress(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "empty", "bmc:0": "bad port", "bmc:65536": "bad port", "bmc:": "bad port", ":623": "neither",
		"127.0.0.256": "neither", "127.0.0.01": "neither", "ipmi://bmc": "neither", "a b": "neither", "root:secret@bmc": "credentials",
		"0x7f000001": "neither", "127.0.0.0x1.": "neither", "[fe80::A%Eth0]:7": "link-local", "Metadata.Google.Internal.:80": "metadata",
	} {
		_, err := fence.ParseAddress(text, 623)
		if wantError(t, err, want); strings.Contains(err.Error(), "secret") {
			t.Errorf("error shows the password: %v", err)
		}
	}
}
