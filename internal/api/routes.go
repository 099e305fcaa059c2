package api

import (
	_ "embed"
	"net/http"
	"slices"
)

const pathOpenAPI = "/v1/openapi.yaml"

// openAPI is generated from Routes: go test ./internal/api -run TestOpenAPI -update
//
//go:embed openapi.yaml
var openAPI string

func openAPIRoute() Route {
	return Route{Method: http.MethodGet, Path: pathOpenAPI, Access: Read, handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write([]byte(openAPI)) // fails only if the client has left
	})}
}

// Routes lists what any daemon can serve. Nothing is behind them.
func Routes() []Route {
	// A route can bind the method of an interface that is wrapped, but not of a nil one.
	checker := struct{ Checker }{}
	return slices.Concat(Roles{}.routes(), handlers{struct{ Compute }{}}.routes(), CheckRoutes(checker), ComputeCheckRoutes(checker),
		RehearseRoutes(struct{ Rehearser }{}), FenceTestRoutes(struct{ FenceTester }{}), DemoRoutes(struct{ Demo }{}))
}
