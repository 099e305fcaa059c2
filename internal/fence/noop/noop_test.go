package noop_test

import (
	"context"
	"testing"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/noop"
)

func TestRepeatsWhatItWasTold(t *testing.T) {
	d := noop.New()
	for i, step := range []struct {
		tell func(context.Context) error
		want fence.Power
	}{{nil, fence.Unknown}, {d.Off, fence.Off}, {nil, fence.Off}, {d.On, fence.On}, {nil, fence.Unknown}} {
		if step.tell != nil && step.tell(t.Context()) != nil {
			t.Fatalf("step %d was refused", i)
		}
		if power, err := d.State(t.Context()); power != step.want || err != nil {
			t.Errorf("step %d: State = %s, %v; want %s", i, power, err, step.want)
		}
	}
}
