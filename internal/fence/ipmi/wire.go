package ipmi

import (
	"crypto/hmac"
	"encoding/binary"
	"net"
	"slices"
	"sync/atomic"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"
)

// An RMCP+ packet, by offset (IPMI 2.0, section 13.6).
const (
	atFormat  = 4 // the signature covers everything from here
	atType    = 5
	atLength  = 14
	atPayload = 16
	typeMask  = 0x3f
)

// step is how far a handshake has come.
type step int

const (
	stepSilent   step = iota
	stepAnswered      // the BMC is there
	stepOpened        // it has given the session a slot
	stepActive        // both sides hold the session's keys
)

// wire is the library's connection, and mends two of its faults. It takes any
// packet for the reply to a handshake message, even a late copy of an earlier
// one. And it never checks the signature of a reply within a session, so any
// packet could claim that the power is off.
//
// The library reads and writes under one lock. Other methods are called only
// after the handshake, which alone changes the fields.
type wire struct {
	net.Conn
	suite              types.CipherSuiteID
	username, password string

	// permit is asked before each packet, resent ones too, until the session is being closed.
	permit  func() error
	closing atomic.Bool

	expect  types.PayloadType // the reply to the latest handshake message
	opened  rmcpplus.OpenSessionResponse
	rakp1   rmcpplus.RAKPMessage1
	rakp2   rmcpplus.RAKPMessage2
	signKey []byte

	reached                 step
	status                  types.RmcpStatusCode // of the latest handshake reply
	wrongPassword, wrongKey bool
}

// Dial hands the wire to the library, which takes it for a proxy.
func (w *wire) Dial(_, _ string) (net.Conn, error) { return w, nil }

func (w *wire) Write(packet []byte) (int, error) {
	if !w.closing.Load() {
		if err := w.permit(); err != nil {
			return 0, err
		}
	}
	switch kind, payload := split(packet); kind {
	case types.PayloadTypeRmcpOpenSessionRequest:
		w.expect = types.PayloadTypeRmcpOpenSessionResponse
	case types.PayloadTypeRAKPMessage1:
		w.expect = types.PayloadTypeRAKPMessage2
		if err := w.rakp1.Unpack(payload); err != nil {
			return 0, err
		}
	case types.PayloadTypeRAKPMessage3:
		w.expect = types.PayloadTypeRAKPMessage4
	}
	return w.Conn.Write(packet)
}

// Read drops every packet that cannot be the reply awaited.
func (w *wire) Read(buf []byte) (int, error) {
	for {
		n, err := w.Conn.Read(buf)
		if err != nil || w.admit(buf[:n]) {
			return n, err
		}
	}
}

func (w *wire) admit(packet []byte) bool {
	if w.reached == stepActive {
		return w.signed(packet)
	}
	if w.expect == types.PayloadTypeIPMI { // the query that precedes a handshake
		w.reached = stepAnswered
		return true
	}
	kind, payload := split(packet)
	if kind != w.expect || len(payload) < 2 {
		return false
	}
	// Some BMCs cut a refusal short after its status.
	if w.status = types.RmcpStatusCode(payload[1]); w.status != types.RmcpStatusCodeNoErrors {
		return true
	}
	return w.follow(kind, payload) == nil
}

// follow does the console's half of the key exchange beside the library, which
// keeps its keys to itself (IPMI 2.0, sections 13.28 to 13.32).
func (w *wire) follow(kind types.PayloadType, payload []byte) error {
	auth, _, _, _ := types.GetCipherSuiteAlgorithms(w.suite)
	userKey := crypto.PadPassword20([]byte(w.password))
	ours, theirs, guid := w.rakp1.RemoteConsoleRandomNumber[:], w.rakp2.ManagedSystemRandomNumber[:], w.rakp2.ManagedSystemGUID[:]
	switch kind {
	case types.PayloadTypeRmcpOpenSessionResponse:
		if err := w.opened.Unpack(payload); err != nil {
			return err
		}
		w.reached = stepOpened
	case types.PayloadTypeRAKPMessage2:
		w.rakp2.AuthAlg = auth
		if err := w.rakp2.Unpack(payload); err != nil {
			return err
		}
		want, err := crypto.RAKP2AuthCode(auth, w.opened.RemoteConsoleSessionID, w.opened.ManagedSystemSessionID,
			ours, theirs, guid, w.rakp1.Role(), w.username, userKey)
		if err != nil {
			return err
		}
		w.wrongPassword = !hmac.Equal(want, w.rakp2.KeyExchangeAuthenticationCode)
	case types.PayloadTypeRAKPMessage4:
		rakp4 := rmcpplus.RAKPMessage4{AuthAlg: auth}
		if err := rakp4.Unpack(payload); err != nil {
			return err
		}
		sessionKey, err := crypto.DeriveSIK(auth, ours, theirs, w.rakp1.Role(), w.username, userKey)
		if err != nil {
			return err
		}
		want, err := crypto.RAKP4ICV(auth, ours, w.opened.ManagedSystemSessionID, guid, sessionKey)
		if err != nil {
			return err
		}
		if w.wrongKey = !hmac.Equal(want, rakp4.IntegrityCheckValue); w.wrongKey {
			return nil
		}
		if w.signKey, err = crypto.DeriveK1(auth, sessionKey); err != nil {
			return err
		}
		w.reached = stepActive
	}
	return nil
}

func (w *wire) signed(packet []byte) bool {
	_, integrity, _, _ := types.GetCipherSuiteAlgorithms(w.suite)
	size := 12 // HMAC-SHA1-96
	if w.suite == types.CipherSuiteID17 {
		size = 16 // HMAC-SHA256-128
	}
	end := len(packet) - size
	if end < atPayload {
		return false
	}
	want, err := crypto.SessionIntegrityAuthCode(integrity, packet[atFormat:end], w.signKey, w.password)
	return err == nil && hmac.Equal(want, packet[end:])
}

// abandon tells the BMC that an unfinished handshake is over. The library would
// leave it holding a slot.
func (w *wire) abandon() {
	if w.reached != stepOpened {
		return
	}
	payload := (&rmcpplus.RAKPMessage3{
		RmcpStatusCode:         types.RmcpStatusCodeInvalidIntegrityCheckValue,
		ManagedSystemSessionID: w.opened.ManagedSystemSessionID,
	}).Pack()
	header := [atPayload]byte{0x06, 0x00, 0xff, 0x07, byte(types.AuthTypeRMCPPlus), byte(types.PayloadTypeRAKPMessage3)}
	binary.LittleEndian.PutUint16(header[atLength:], uint16(len(payload)))
	_, _ = w.Conn.Write(slices.Concat(header[:], payload)) // if lost, the slot expires
}

// split returns the type and the rest of an RMCP+ packet. Anything else passes
// for an empty IPMI message.
func split(packet []byte) (types.PayloadType, []byte) {
	if len(packet) < atPayload || packet[atFormat] != byte(types.AuthTypeRMCPPlus) {
		return types.PayloadTypeIPMI, nil
	}
	return types.PayloadType(packet[atType] & typeMask), packet[atPayload:]
}
