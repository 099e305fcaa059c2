package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	clusterlabs "lifeboat/internal/fence/agent"
)

// Check says how the daemon repeats its check.
type Check struct {
	// Every is the least time between two. Zero means never.
	Every time.Duration
	// Accept lists the codes of findings that are notes, and no trouble.
	Accept []string
}

func defaultCheck() Check { return Check{Every: 15 * time.Minute} }

func (d *decoder) check(v value) Check {
	c := defaultCheck()
	d.section(v, fields{"every": d.durationOrNever(&c.Every), "accept": d.texts(&c.Accept)})
	for i, code := range c.Accept {
		c.Accept[i] = strings.ReplaceAll(fold(code), "_", "-")
	}
	return c
}

var findingCode = regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`)

func (ps *Problems) check(c Config) {
	if c.Check.Every != 0 {
		within(ps, "check.every", c.Check.Every, time.Minute, 7*24*time.Hour)
	}
	for i, code := range c.Check.Accept {
		if !findingCode.MatchString(code) {
			ps.add(fmt.Sprintf("check.accept[%d]", i), "is not the code of one finding", "list the codes that `lifeboat check` prints in brackets, as in [vtpm, passthrough]")
		}
	}
}

func checkSection(c Check) pairs {
	keys := func(c Check) pairs {
		every := span(c.Every)
		if c.Every == 0 {
			every = word("never")
		}
		return pairs{{"every", every}, {"accept", list(c.Accept)}}
	}
	return differ(keys(c), keys(defaultCheck()))
}

// Digest is equal for configurations that differ at most in their secrets, and tells nothing of those.
func Digest(c Config) string {
	// The defaults of these depend on who reads the file.
	c.Store, c.Socket = "", ""
	text := Marshal(c)
	// Marshal leaves out the value of every option, and one such as plug chooses the machine.
	for _, host := range slices.Sorted(maps.Keys(c.Fencing)) {
		for _, d := range slices.Concat(c.Fencing[host]...) {
			text = fmt.Appendf(text, "%q", clusterlabs.Public(d.Options))
		}
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
