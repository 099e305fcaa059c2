package api

// Rehearser saves the inventory and rehearses failures.
type Rehearser interface{}

// RehearseRoutes are served by the leader. Build each with get, ask or post.
func RehearseRoutes(Rehearser) []Route { return nil }
