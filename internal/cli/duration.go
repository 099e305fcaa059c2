package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// length is a flag for a duration above zero. It takes days, since the commands print them.
type length struct{ *time.Duration }

var leadingDays = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)d(\d.*|)$`)

func (l length) Set(text string) error {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		text = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + m[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("write a duration above zero with its unit, such as 90s, 30m, 2h or 1d")
	}
	*l.Duration = d
	return nil
}

func (l length) String() string {
	if *l.Duration == 0 {
		return ""
	}
	return span(*l.Duration)
}

func (length) Type() string { return "DURATION" }
