package address_test

import (
	"strings"
	"testing"

	"lifeboat/internal/provision/address"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"172.22.0.3/24":       "172.22.0.3/24",
		"FD00:1::3/64":        "fd00:1::3/64",
		"172.22.0.0/32":       "172.22.0.0/32",
		"172.22.0.3":          "prefix length",
		"172.22.0.3/33":       "prefix length",
		"172.22.0.0/24":       "like 172.22.0.1/24",
		"172.22.0.255/24":     "first or last",
		"127.0.0.1/8":         "cannot be",
		"fe80::3/64":          "cannot be",
		"224.0.0.1/24":        "cannot be",
		"172.22.0.3/0":        "cannot be",
		"::ffff:10.0.0.1/120": "cannot be",
	} {
		p, err := address.Parse(" " + text + "\r")
		if err == nil && p.String() != want || err != nil && (!strings.Contains(err.Error(), want) || !strings.Contains(want, " ")) {
			t.Errorf("%q gives %v, %v; want %s", text, p, err, want)
		}
	}
}
