package api

import (
	"fmt"
	"strings"
	"testing"
)

const someToken = "lb_hunter2hunter2hunter2hunter2"

func TestTokenFileAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"zoë read-only " + someToken,
		"\uFEFFzoë read-only " + someToken + "\r\n",
		"# the wall display\r\n\r\n  zoë\tREAD-ONLY \u00a0" + someToken + "  # since May\n\n",
		"ann full " + someToken + "x\nzoë Read-Only " + someToken + "\nbob full " + someToken + "y",
	} {
		tokens, faults := ParseTokens([]byte(text))
		if who, ok := tokens.holder(someToken); len(faults) > 0 || !ok || who != (Identity{"zoë (token)", true}) {
			t.Errorf("%q gives %v, %v", text, who, faults)
		}
		for _, near := range []string{"", TokenPrefix, someToken[:len(someToken)-1], someToken + " ", strings.ToUpper(someToken)} {
			if who, ok := tokens.holder(near); ok {
				t.Errorf("%q passes for %v", near, who)
			}
		}
	}
}

func TestTokenFileFaultsNameTheLineAndQuoteNothing(t *testing.T) {
	var many strings.Builder
	for i := range maxTokens + 5 {
		fmt.Fprintf(&many, "n full %s%d\n", someToken, i)
	}
	for text, want := range map[string]string{
		someToken:                      "1 is not three words",
		"\nann " + someToken:           "2 is not three words",
		"ann readonly " + someToken:    "1 its second word",
		"ann " + someToken + " full":   "1 its second word",
		someToken + " full ann":        "1 its first word",
		"ann full lb_hunter2":          "1 its token is not",
		"ann full x" + someToken:       "1 its token is not",
		`ann full "` + someToken + `"`: "1 its token is not",
		"ann full " + someToken + "\nbob read-only " + someToken: "2 its token is on an earlier line",
		many.String(): "1001 the file has more than 1000",
	} {
		_, faults := ParseTokens([]byte(text))
		if got := fmt.Sprint(faults); len(faults) != 1 || !strings.HasPrefix(got, "[{"+want) || strings.Contains(got, "hunter") {
			t.Errorf("%.60q gives %.200s, want %q", text, got, want)
		}
	}
}
