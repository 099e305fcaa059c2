package api

import (
	"context"
	"time"

	"lifeboat/internal/compute"
	"lifeboat/internal/compute/recovery"
	"lifeboat/internal/fence"
)

// Compute is the compute role, on the terms of compute.Controller.
type Compute interface {
	Maintenance
	Live() error
	Ready() error
	Status(ctx context.Context) (compute.Status, error)
	Incidents(ctx context.Context, past int) ([]recovery.Incident, error)
	Pause(ctx context.Context, host string, d time.Duration, by string) (compute.Pause, error)
	Resume(ctx context.Context, host, by string) error
	Recover(ctx context.Context, host string, force bool, by string) (recovery.Incident, error)
	ConfirmOff(ctx context.Context, host, domain, by string) ([]string, error)
	Power(ctx context.Context, host string, req compute.PowerRequest, force bool, by string) (fence.Power, error)
}

const (
	pathComputeStatus    = "/v1/compute/status"
	pathComputeIncidents = "/v1/compute/incidents"
	pathPause            = "/v1/pause"
	pathResume           = "/v1/resume"
	pathRecover          = "/v1/recover"
	pathConfirmOff       = "/v1/confirm-off"
	pathPower            = "/v1/power"
)

// PauseRequest pauses a host, or all hosts if Host is empty.
type PauseRequest struct {
	Host string        `json:"host"`
	For  time.Duration `json:"for_ns"` // zero until resumed
}

// ResumeRequest ends the pause of a host, or of all hosts if Host is empty.
type ResumeRequest struct {
	Host string `json:"host"`
}

// Resumed answers a ResumeRequest.
type Resumed struct {
	Host    string `json:"host,omitempty"`
	Resumed bool   `json:"resumed"`
}

// RecoverRequest treats a host as failed.
type RecoverRequest struct {
	Host  string `json:"host"`
	Force bool   `json:"force"`
}

// ConfirmOffRequest vouches that one host, or one domain, is off.
type ConfirmOffRequest struct {
	Host   string `json:"host"`
	Domain string `json:"domain"`
}

// Confirmed answers a ConfirmOffRequest.
type Confirmed struct {
	Hosts []string `json:"hosts"`
}

// PowerRequest reads or switches a host's supply.
type PowerRequest struct {
	Host   string               `json:"host"`
	Action compute.PowerRequest `json:"action"`
	Force  bool                 `json:"force"`
}

// PowerReading answers a PowerRequest.
type PowerReading struct {
	Host  string      `json:"host"`
	Power fence.Power `json:"power"`
}
