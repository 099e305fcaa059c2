package api

import (
	"context"
	"net/http"
	"reflect"
	"time"
)

// Route is one method and path. Tokens, the audit log and the OpenAPI document all go by it.
type Route struct {
	Method, Path string
	Access       Access

	in, out reflect.Type // in is nil without a body
	param   string       // in the query, if any
	handler http.Handler
}

// Access is what a caller needs for a route.
type Access int

const (
	// Act needs a full token, and is recorded in the audit log.
	Act Access = iota
	// Read is open to read-only tokens too.
	Read
)

// get is a route that only reads. wait bounds it.
func get[Out any](path string, wait time.Duration, f func(context.Context) (Out, error)) Route {
	return getWith(path, "", wait, func(ctx context.Context, _ string) (Out, error) { return f(ctx) })
}

// getWith is get with a parameter in the query, which is empty if absent.
func getWith[Out any](path, param string, wait time.Duration, f func(ctx context.Context, value string) (Out, error)) Route {
	return Route{Method: http.MethodGet, Path: path, Access: Read, out: reflect.TypeFor[Out](), param: param,
		handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer(w, r, wait, func(ctx context.Context) (Out, error) { return f(ctx, r.URL.Query().Get(param)) })
		})}
}

// post is a route that changes something. by names who asked.
func post[In, Out any](path string, wait time.Duration, f func(ctx context.Context, in In, by string) (Out, error)) Route {
	return Route{Method: http.MethodPost, Path: path, Access: Act, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), handler: command(wait, f)}
}

// ask is a route that takes a body and changes nothing.
func ask[In, Out any](path string, wait time.Duration, f func(context.Context, In) (Out, error)) Route {
	r := post(path, wait, func(ctx context.Context, in In, _ string) (Out, error) { return f(ctx, in) })
	r.Access = Read
	return r
}

func (r Route) pattern() string { return r.Method + " " + r.Path }

func register(mux *http.ServeMux, routes []Route) {
	for _, r := range routes {
		mux.Handle(r.pattern(), r.handler)
	}
}
