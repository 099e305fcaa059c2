package ipmi

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/types"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/dial"
	"lifeboat/internal/permit"
)

const (
	replyTimeout = time.Second
	resends      = 3
	dialTimeout  = 5 * time.Second // to resolve a name
	closeTimeout = 1500 * time.Millisecond
)

// errSuite and errBroken mark the failures that another handshake may get past.
var (
	errSuite  = errors.New("refused the cipher suite")
	errBroken = errors.New("the login broke off")
)

type session struct {
	client *client.Client
	wire   *wire
}

// open logs in with the first suite that the BMC takes. Once ctx has ended it
// starts no handshake.
func (d *Device) open(ctx context.Context) (s *session, err error) {
	for i, suite := range d.suites {
		s, err = d.handshake(ctx, suite)
		if errors.Is(err, errBroken) { // a BMC does not repeat its last reply, so start again
			s, err = d.handshake(ctx, suite)
		}
		if err == nil {
			d.suites[0], d.suites[i] = suite, d.suites[0]
			return s, nil
		}
		if !errors.Is(err, errSuite) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w; enable suite 17 or 3 on the BMC, and if cipher is set, make it match (tried %d)", err, d.suites)
}

func (d *Device) handshake(ctx context.Context, suite types.CipherSuiteID) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The library gets a connection, so it neither resolves a name nor spells an address.
	c, err := client.NewClient(d.address.Host, int(d.address.Port), d.username, d.password)
	if err != nil {
		return nil, err
	}
	conn, err := dial.New(dialTimeout).DialContext(ctx, "udp", d.address.String())
	if refusal, ok := errors.AsType[dial.Refusal](err); ok {
		return nil, refusal
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check the address and the route to it", err)
	}
	s := &session{client: c, wire: &wire{Conn: conn, suite: suite, username: d.username, password: d.password}}
	s.wire.permit = func() error { return permit.Check(ctx) }
	c.WithUDPProxy(s.wire).WithCipherSuiteID(suite).WithMaxPrivilegeLevel(d.privilege).WithTimeout(replyTimeout).WithRetry(resends)
	if err := c.Connect(context.WithoutCancel(ctx)); err != nil {
		err = s.wire.diagnose(err)
		s.close()
		return nil, err
	}
	return s, nil
}

// close frees the BMC's slot however far the handshake got. Should the request
// be lost, the BMC expires the session by itself.
func (s *session) close() {
	defer s.wire.Close()
	s.wire.closing.Store(true)
	if s.wire.reached < stepActive {
		s.wire.abandon()
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = s.client.Close(ctx)
}

// diagnose explains a failed handshake from what crossed the wire, since the
// library flattens its errors to text, and to the same text for different causes.
func (w *wire) diagnose(err error) error {
	status := w.status
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("nothing listens on that port; check the address, and enable IPMI over LAN on the BMC")
	case w.reached == stepSilent:
		return errors.New("no answer; check the BMC's power, the network to it, and that IPMI over LAN is enabled")
	case status == types.RmcpStatusCodeNoResToCreateSess, status == types.RmcpStatusCodeNoResToCreateSessAtRole:
		return errors.New("the BMC has no free session; close other IPMI clients, or wait a minute for their sessions to expire")
	case w.reached == stepAnswered:
		return errSuite
	case w.wrongPassword, status == types.RmcpStatusCodeUnauthorizedName,
		status == types.RmcpStatusCodeInvalidNameLength, status == types.RmcpStatusCodeInvalidIntegrityCheckValue:
		return fmt.Errorf("%w for user %q; correct the username and password", fence.ErrLogin, w.username)
	case w.wrongKey:
		return fmt.Errorf("%w: the BMC has a Kg key, which is not supported; clear the key, or use Redfish", fence.ErrLogin)
	}
	_, refused := errors.AsType[*types.ResponseError](err)
	if refused || status == types.RmcpStatusCodeInvalidRole || status == types.RmcpStatusCodeUnauthorizedRoleOfPriLevel {
		return fmt.Errorf("%w: user %q lacks the privilege; raise it on the BMC, or set privilege to operator", fence.ErrLogin, w.username)
	}
	if status != types.RmcpStatusCodeNoErrors {
		return fmt.Errorf("%w (%s); check the BMC's IPMI settings", errBroken, status)
	}
	return fmt.Errorf("%w; check the network to the BMC for lost packets", errBroken)
}
