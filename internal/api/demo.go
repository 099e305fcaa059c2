package api

import "context"

const pathDemo = "/v1/demo"

// Demo is a simulated cloud that a visitor may break. No real daemon has one.
type Demo interface {
	Faults(ctx context.Context) ([]Fault, error)
	Break(ctx context.Context, r BreakRequest) (Fault, error)
}

// Fault is something that can be done to the simulated cloud.
type Fault struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// OnHost means that it needs a host.
	OnHost bool `json:"on_host"`
	// Expect says what to watch for.
	Expect string `json:"expect"`
}

// BreakRequest names a fault, and a host if it needs one.
type BreakRequest struct {
	Fault string `json:"fault"`
	Host  string `json:"host"`
}

// DemoRoutes are served by `lifeboat demo --web` alone.
func DemoRoutes(d Demo) []Route {
	return []Route{
		get(pathDemo, answerWait, d.Faults),
		post(pathDemo, answerWait, func(ctx context.Context, r BreakRequest, _ string) (Fault, error) { return d.Break(ctx, r) }),
	}
}
