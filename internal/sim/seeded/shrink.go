package seeded

import (
	"slices"
	"strings"
)

// shrink leaves out every line, and then every word, that the story still fails without.
func shrink(story string, fails func(string) bool) string {
	text := func(lines []string) string { return strings.Join(lines, "\n") + "\n" }
	lines := least(strings.Split(strings.TrimSpace(story), "\n"), func(lines []string) bool { return fails(text(lines)) })
	for i := range lines {
		words := least(strings.Fields(lines[i]), func(words []string) bool {
			lines[i] = strings.Join(words, " ")
			return fails(text(lines))
		})
		lines[i] = strings.Join(words, " ")
	}
	return text(least(lines, func(lines []string) bool { return fails(text(lines)) }))
}

// least cuts runs of items, long ones first and from the end, since what comes late depends on what came before.
func least(items []string, fails func([]string) bool) []string {
	for size := max(len(items)/4, 1); size > 0; size /= 2 {
		for end := len(items); end > 0; end -= size {
			if fewer := slices.Concat(items[:max(end-size, 0)], items[end:]); fails(fewer) {
				items = fewer
			}
		}
	}
	return items
}
