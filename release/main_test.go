package main

import (
	"strings"
	"testing"
)

func TestVersions(t *testing.T) {
	for text, want := range map[string]string{
		"1.2.3": "1.2.3", "v1.2.3\n": "1.2.3", "V0.10.0-rc.1": "0.10.0-rc.1", "0.0.0-g0123456789ab": "0.0.0-g0123456789ab",
		"1.2": "", "01.2.3": "", "1.2.3+build": "", "1.2.3-a-b": "", "1.2.3 -X a=b": "", "../1.2.3": "", "latest": "",
	} {
		if got, err := parseVersion(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestArchitectures(t *testing.T) {
	for text, want := range map[string]string{"arm64": "arm64", "ARM64, amd64,arm64,": "amd64 arm64", "": "", "amd64,x86_64": ""} {
		if got, err := parseArches(text); strings.Join(got, " ") != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}
