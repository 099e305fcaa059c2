// Package router makes a cloud send traffic to the router beside Lifeboat when
// that router becomes VRRP master.
package router

// Status is the router role's state, as the API shows it.
type Status struct{}
