package api

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"lifeboat/internal/openstack"
)

// line is one connection to the listener.
type line struct {
	net.Conn
	replies *bufio.Reader
}

// ask returns zero if the connection has been closed.
func (l line) ask(token string) (status int) {
	fmt.Fprintf(l, "GET /v1/session HTTP/1.1\r\nHost: lifeboat\r\nAuthorization: Bearer %s\r\n\r\n", token)
	reply, err := http.ReadResponse(l.replies, nil)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

const operatorToken = TokenPrefix + "000000000000000000000000"

// serveFront returns a way to connect. Keystone knows the tokens "admin" and "tenant".
func serveFront(t *testing.T) (dial func() line) {
	tokens, _ := ParseTokens([]byte("ann full " + operatorToken))
	gate := NewGate(func(_ context.Context, token string) (openstack.Caller, error) {
		return openstack.Caller{Admin: token == "admin"}, nil
	}, slog.New(slog.DiscardHandler))
	l, err := ListenTCP("127.0.0.1:0", nil)
	if err != nil {
		t.Fatal(err)
	}
	server := NewTCPServer(Front{Gate: gate, Tokens: func() Tokens { return tokens }, Page: http.NotFoundHandler(), Monitor: &Monitor{}}.Handler())
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	return func() line {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return line{conn, bufio.NewReader(conn)}
	}
}

func TestStrangersCannotHoldEveryConnection(t *testing.T) {
	dial := serveFront(t)
	earlier := map[string]line{}
	for _, token := range []string{operatorToken, "admin", "tenant", ""} {
		if earlier[token] = dial(); earlier[token].ask(token) == 0 {
			t.Fatalf("%q got no answer", token)
		}
	}
	for range maxConnections {
		if status := dial().ask(""); status != http.StatusUnauthorized {
			t.Fatalf("a stranger got %d", status)
		}
	}
	if status := dial().ask(operatorToken); status != http.StatusOK {
		t.Errorf("an operator who came after the strangers got %d", status)
	}
	for token, want := range map[string]int{operatorToken: http.StatusOK, "admin": http.StatusOK, "tenant": 0, "": 0} {
		if status := earlier[token].ask(token); status != want {
			t.Errorf("%q, who came before the strangers, got %d, want %d", token, status, want)
		}
	}
}

func TestOperatorsAreLimitedToo(t *testing.T) {
	dial := serveFront(t)
	for range maxConnections {
		if status := dial().ask(operatorToken); status != http.StatusOK {
			t.Fatalf("got %d", status)
		}
	}
	if status := dial().ask(operatorToken); status != 0 {
		t.Errorf("a connection over the limit got %d", status)
	}
}

func TestTheGreediestPeerGivesWay(t *testing.T) {
	var l limitedListener
	l.admit(&connection{peer: "modest"})
	for range maxConnections - 1 {
		l.admit(&connection{peer: "greedy"})
	}
	if surplus := l.admit(&connection{peer: "new"}); surplus != l.open[1] {
		t.Errorf("closed %+v, want the greedy peer's oldest", surplus)
	}
}
