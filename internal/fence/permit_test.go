package fence_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"lifeboat/internal/fence"
	"lifeboat/internal/permit"
)

func TestRetriesEndWithThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := &device{name: "busy", fault: func(request string, _ int) error {
			if request == "off" {
				return errRefused
			}
			return nil
		}}
		next := &device{name: "next"}
		ctx := permit.With(t.Context(), func() error {
			if busy.count("off") > 0 {
				return errors.New("the lease ran out")
			}
			return nil
		})
		_, err := fence.NewChain([]fence.Level{{busy}, {next}}, fence.DefaultTimeout).Fence(ctx)
		if err == nil || busy.count("off") != 1 || next.count("off") != 0 {
			t.Errorf("Fence = %v, after %v and %v", err, busy.requests, next.requests)
		}
	})
}
