package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"lifeboat/internal/userfile"
)

const (
	// TokenPrefix starts every token of a token file. One that has it is never shown to Keystone.
	TokenPrefix = "lb_"
	maxTokens   = 1000
)

var (
	// Lengths are checked apart, since a long counted repeat takes megabytes.
	tokenShape = regexp.MustCompile(`^` + TokenPrefix + `[\w+/=.~-]{24,}$`)
	holderName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.@-]*$`)
	rights     = map[string]bool{"full": false, "read-only": true}
)

// Identity is who is asking.
type Identity struct {
	Name     string `json:"name"`
	ReadOnly bool   `json:"read_only"`
}

// Tokens is a token file, as digests.
type Tokens []token

type token struct {
	digest [sha256.Size]byte
	holder Identity
}

// ParseTokens reads lines of NAME, full or read-only, and TOKEN. Its faults quote nothing.
func ParseTokens(data []byte) (all Tokens, faults []userfile.Fault) {
	const layout = "write NAME, then full or read-only, then the token, as UTF-8"
	number := 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		number++
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		fail := func(cause, remedy string) {
			faults = append(faults, userfile.Fault{Line: number, Cause: cause, Remedy: remedy})
		}
		if len(all)+len(faults) == maxTokens {
			fail(fmt.Sprintf("the file has more than %d tokens", maxTokens), "remove those that are not used")
			break
		}
		if len(words) != 3 {
			fail("is not three words", layout)
			continue
		}
		readOnly, known := rights[strings.ToLower(words[1])]
		t := token{sha256.Sum256([]byte(words[2])), Identity{words[0] + " (token)", readOnly}}
		switch {
		case !known:
			fail("its second word is neither full nor read-only", layout)
		case !holderName.MatchString(words[0]) || utf8.RuneCountInString(words[0]) > 64 || strings.HasPrefix(words[0], TokenPrefix):
			fail("its first word is not a name", "use up to 64 letters, digits and _.@- that are not a token")
		case !tokenShape.MatchString(words[2]) || len(words[2]) > len(TokenPrefix)+256:
			fail("its token is not "+TokenPrefix+" and then 24 to 256 characters", "make one with: echo "+TokenPrefix+"$(openssl rand -hex 24)")
		case slices.ContainsFunc(all, func(other token) bool { return other.digest == t.digest }):
			fail("its token is on an earlier line too", "give each holder their own")
		default:
			all = append(all, t)
		}
	}
	return all, faults
}

// holder takes the same time whichever token matches, and however nearly.
func (ts Tokens) holder(text string) (found Identity, ok bool) {
	digest := sha256.Sum256([]byte(text))
	for _, t := range ts {
		if subtle.ConstantTimeCompare(t.digest[:], digest[:]) == 1 {
			found, ok = t.holder, true
		}
	}
	return found, ok
}
