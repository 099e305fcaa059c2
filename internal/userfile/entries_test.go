package userfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestEntries(t *testing.T) {
	const repeats = "a: 1\nb: 2\nA: 3\nb: 4\n"
	show := func(entries []Entry) string {
		var words []string
		for _, e := range entries {
			word := e.Name + "=" + e.Node.Value
			if e.Earlier != nil {
				word += fmt.Sprint("@", e.Earlier.Line)
			}
			words = append(words, word)
		}
		return strings.Join(words, " ")
	}
	for _, c := range []struct {
		keys                 Keys
		text, taken, refused string
	}{
		{Keys{}, repeats, "a=1 b=2", "A=3@1 b=4@2"},
		{Keys{LastWins: true}, repeats, "A=3@1 b=4@2", ""},
		{Keys{CaseMatters: true}, repeats, "a=1 b=2 A=3", "b=4@2"},
		{Keys{LastWins: true}, "<<: [{a: 1, b: 2}, {b: 3, c: &x 4}]\na: *x\n", "a=4 b=2 c=4", ""},
		{Keys{}, "<<: {a: 1}\n<<: {b: 2}\n", "a=1", "<<=@1"},
		{Keys{}, "<<: text\n", "", "<<=text"},
		{Keys{}, "# nothing\n", "", ""},
	} {
		root, faults := Parse([]byte(c.text), 100)
		if faults != nil {
			t.Fatal(faults)
		}
		if taken, refused := c.keys.Entries(root); show(taken) != c.taken || show(refused) != c.refused {
			t.Errorf("%+v on %q takes %q and refuses %q", c.keys, c.text, show(taken), show(refused))
		}
	}
}
