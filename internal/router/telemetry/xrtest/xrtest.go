// Package xrtest plays an IOS XR router that dials out, for tests, the demo and the benchmark.
package xrtest

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"

	"lifeboat/internal/router"
	"lifeboat/internal/router/telemetry"
)

func text(number protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
}

func integer(number protowire.Number, value uint64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value))
}

func child(name, inside string) string { return text(15, text(2, name)+inside) }

// Message returns a self-describing Telemetry that puts sessions of one family in a state.
func Message(node string, state router.State, sessions ...router.SessionID) []byte {
	path := telemetry.PathIPv4
	if sessions[0].IPv6 {
		path = telemetry.PathIPv6
	}
	data := []byte(text(1, node) + text(3, "ha") + text(6, path))
	for _, s := range sessions {
		keys := child("keys", child("interface-name", text(5, s.Interface))+child("virtual-router-id", integer(7, uint64(s.VRID))))
		data = append(data, text(11, keys+child("content", child("vrrp-state", text(5, "state-"+string(state)))))...)
	}
	return data
}

// Frame wraps a Telemetry as gRPC sends it.
func Frame(message []byte) []byte {
	args := integer(1, 1) + text(2, string(message))
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(args))), args...)
}

// Router is one stream, in plain text.
type Router struct {
	node string
	conn *http.ClientConn
	body *io.PipeWriter
}

// Dial opens a stream as the router called node.
func Dial(ctx context.Context, address, node string) (*Router, error) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	conn, err := (&http.Transport{Protocols: &protocols}).NewClientConn(ctx, "http", address)
	if err != nil {
		return nil, err
	}
	body, writer := io.Pipe()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+telemetry.Method, body)
	if err != nil {
		conn.Close()
		return nil, err
	}
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("Te", "trailers")
	go func() {
		resp, err := conn.RoundTrip(req)
		if err == nil {
			_, _ = io.Copy(io.Discard, resp.Body) // the server sends no messages
			resp.Body.Close()
			err = fmt.Errorf("the server ended the stream with gRPC status %s%s", resp.Header.Get("Grpc-Status"), resp.Trailer.Get("Grpc-Status"))
		}
		body.CloseWithError(err)
	}()
	return &Router{node: node, conn: conn, body: writer}, nil
}

// Report sends one message.
func (r *Router) Report(state router.State, sessions ...router.SessionID) error {
	return r.Send(Frame(Message(r.node, state, sessions...)))
}

// Send writes bytes to the stream as they are.
func (r *Router) Send(frames []byte) error {
	_, err := r.body.Write(frames)
	return err
}

// Close drops the connection, as a router that dies does.
func (r *Router) Close() {
	r.conn.Close()
	r.body.Close()
}
