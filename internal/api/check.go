package api

// Checker looks for what would keep a recovery from working.
type Checker interface{}

// CheckRoutes are served by every daemon, whatever its roles. Build each with get, ask or post.
func CheckRoutes(Checker) []Route { return nil }
