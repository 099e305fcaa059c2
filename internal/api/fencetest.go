package api

// FenceTester proves that a BMC belongs to its host.
type FenceTester interface{}

// FenceTestRoutes are served by the leader. Build each with get, ask or post.
func FenceTestRoutes(FenceTester) []Route { return nil }
