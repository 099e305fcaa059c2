// Package ipmi controls a host's power over IPMI 2.0 (lanplus).
package ipmi

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	"lifeboat/internal/fence"
)

// The protocol's port, and its limits in bytes.
const (
	defaultPort = 623
	maxUsername = 16
	maxPassword = 20
)

// Config says how to reach a BMC.
type Config struct {
	Address            string // host or host:port
	Username, Password string
	Cipher             int    // suite 3 or 17; 0 tries 17, then 3
	Privilege          string // administrator (the default) or operator
}

// Device is one BMC. Each call has a session of its own, and calls take turns.
type Device struct {
	address            fence.Address
	username, password string
	privilege          types.PrivilegeLevel

	turn   chan struct{}         // held until a session is closed, and guards suites
	suites []types.CipherSuiteID // the one that last worked is first
}

// New checks cfg without any I/O.
func New(cfg Config) (*Device, error) {
	address, err := fence.ParseAddress(cfg.Address, defaultPort)
	problems := []error{err}
	d := &Device{address: address, username: cfg.Username, password: cfg.Password, turn: make(chan struct{}, 1)}
	if len(cfg.Username) > maxUsername {
		problems = append(problems, fmt.Errorf("username is longer than the %d bytes IPMI allows; use another account, or Redfish", maxUsername))
	}
	if len(cfg.Password) > maxPassword {
		problems = append(problems, fmt.Errorf("password is longer than the %d bytes IPMI allows; shorten it on the BMC, or use Redfish", maxPassword))
	}
	// Left to discover suites, the library waits 5 s on some BMCs and may settle for no encryption.
	switch cfg.Cipher {
	case 0:
		d.suites = []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}
	case 3, 17:
		d.suites = []types.CipherSuiteID{types.CipherSuiteID(cfg.Cipher)}
	default:
		problems = append(problems, fmt.Errorf("cipher %d is not supported; use 17 or 3, or leave it out to try both", cfg.Cipher))
	}
	switch strings.ToLower(strings.TrimSpace(cfg.Privilege)) {
	case "", "administrator":
		d.privilege = types.PrivilegeLevelAdministrator
	case "operator":
		d.privilege = types.PrivilegeLevelOperator
	default:
		problems = append(problems, fmt.Errorf("privilege %q cannot switch power; use administrator or operator", cfg.Privilege))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return d, nil
}

// State reads the chassis status.
func (d *Device) State(ctx context.Context) (fence.Power, error) {
	var status chassis.GetChassisStatusResponse
	if err := d.call(ctx, "the power read", &chassis.GetChassisStatusRequest{}, &status); err != nil {
		return fence.Unknown, err
	}
	if status.PowerIsOn {
		return fence.On, nil
	}
	return fence.Off, nil
}

// Off cuts the power without asking the operating system.
func (d *Device) Off(ctx context.Context) error {
	return d.control(ctx, "power-off", chassis.ChassisControlPowerDown)
}

// On restores the power.
func (d *Device) On(ctx context.Context) error {
	return d.control(ctx, "power-on", chassis.ChassisControlPowerUp)
}

func (d *Device) String() string { return "ipmi " + d.address.String() }

// Identity is equal for two devices that name the same BMC.
func (d *Device) Identity() string { return d.address.Identity() }

func (d *Device) control(ctx context.Context, what string, control chassis.ChassisControl) error {
	return d.call(ctx, what, &chassis.ChassisControlRequest{ChassisControl: control}, &chassis.ChassisControlResponse{})
}

// call sends one request.
func (d *Device) call(ctx context.Context, what string, request types.Request, response types.Response) error {
	return d.inSession(ctx, func(c *client.Client) error { return exchange(ctx, c, what, request, response) })
}

// inSession runs work in a new session. That outlives ctx, because one abandoned at
// any point holds a slot on the BMC until it expires; the requests do not.
func (d *Device) inSession(ctx context.Context, work func(*client.Client) error) error {
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", d, ctx.Err())
	}
	result := make(chan error, 1)
	go func() {
		defer func() { <-d.turn }()
		s, err := d.open(ctx)
		if err != nil {
			result <- err
			return
		}
		defer s.close()
		result <- work(s.client)
	}()
	var err error
	select {
	case err = <-result:
		if err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("%s: %w", d, err)
}

func exchange(ctx context.Context, c *client.Client, what string, request types.Request, response types.Response) error {
	err := c.Exchange(ctx, request, response)
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*types.ResponseError](err); ok {
		if code := refusal.CompletionCode(); code != 0 {
			return fmt.Errorf("refused %s: %w; check the account's privilege and the BMC's event log", what, code)
		}
	}
	return fmt.Errorf("no valid answer to %s; check the network to the BMC", what)
}
