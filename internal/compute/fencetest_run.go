package compute

import "time"

// tester runs the one power-off test.
type tester struct{}

func (c *Controller) tendFenceTest(time.Time) {}
