package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func loadWithCheck(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "lifeboat.yaml")
	if err := os.WriteFile(path, []byte("compute: {}\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestCheckSection(t *testing.T) {
	for text, want := range map[string]Check{
		"":                                     {Every: 15 * time.Minute},
		"check: {every: Never}":                {},
		"check: {every: 1h, accept: vTPM}":     {time.Hour, []string{"vtpm"}},
		"check: {accept: [No_Room, no-probe]}": {15 * time.Minute, []string{"no-room", "no-probe"}},
	} {
		c, err := loadWithCheck(t, text)
		if err != nil || !reflect.DeepEqual(c.Check, want) {
			t.Errorf("%q gives %+v, %v", text, c.Check, err)
		}
		if again, err := loadWithCheck(t, strings.Replace(string(Marshal(c)), "compute: {}\n", "", 1)); err != nil || !reflect.DeepEqual(again.Check, want) {
			t.Errorf("%q comes back as %+v, %v", text, again.Check, err)
		}
	}
	for text, want := range map[string]string{
		"check: {every: 5s}":                  ":2: check.every",
		"check:\n  accept: vtpm, no-room":     ":3: check.accept",
		"check: {accept: [vtpm, \"[held]\"]}": ":2: check.accept[1]",
	} {
		if _, err := loadWithCheck(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestDigestIgnoresOnlySecrets(t *testing.T) {
	digest := func(address, password string) string {
		c, err := loadWithCheck(t, "fencing: {c1: {agent: ipmi, username: u, address: "+address+", password: "+password+"}}")
		if err != nil {
			t.Fatal(err)
		}
		return Digest(c)
	}
	if first := digest("127.0.0.1", "one"); first != digest("127.0.0.1", "two") || first == digest("127.0.0.2", "one") {
		t.Error("the digest follows the password, or misses the address")
	}
}

func TestDigestFollowsAnAgentsPlugButNotItsSecret(t *testing.T) {
	digest := func(plug, community string) string {
		return Digest(Config{Fencing: map[string][]Level{"c1": {{{Agent: "fence_apc_snmp", Options: Options{"plug": plug, "community": community}}}}}})
	}
	if first := digest("3", "one"); first != digest("3", "two") || first == digest("4", "one") {
		t.Error("the digest follows the community, or misses the plug")
	}
}
