package reason

import (
	"errors"
	"testing"
)

func TestFromError(t *testing.T) {
	for text, want := range map[string]Reason{
		"no answer":                     {Code: "c", Text: "no answer"},
		"no answer; check the network":  {Code: "c", Text: "no answer", Remedy: "check the network"},
		"denied; grant it; or else ask": {Code: "c", Text: "denied", Remedy: "grant it; or else ask"},
	} {
		if got := FromError("c", errors.New(text)); got != want || got.String() != text {
			t.Errorf("%q gives %#v", text, got)
		}
	}
}
