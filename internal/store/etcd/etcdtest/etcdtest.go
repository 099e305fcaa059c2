// Package etcdtest runs a real etcd on loopback, for tests with the tag e2e. The program must be on PATH.
package etcdtest

import (
	"bytes"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Member is one etcd process, which stops with its test.
type Member struct {
	Address string // HOST:PORT, for clients

	t    testing.TB
	dir  string
	args []string
	cmd  *exec.Cmd
}

// Start starts a cluster, and returns once its members listen. Scheme is http, or https with the flags that name its files.
func Start(t testing.TB, size int, scheme string, flags ...string) []*Member {
	t.Helper()
	ports := FreePorts(t, 2*size)
	members, peers := make([]*Member, size), make([]string, size)
	for i := range members {
		peers[i] = fmt.Sprintf("m%d=http://127.0.0.1:%s", i, ports[size+i])
	}
	for i := range members {
		m := &Member{Address: "127.0.0.1:" + ports[i], t: t, dir: t.TempDir()}
		name, peer, _ := strings.Cut(peers[i], "=")
		clients := scheme + "://" + m.Address
		m.args = append([]string{"--name=" + name, "--data-dir=data", "--listen-client-urls=" + clients, "--advertise-client-urls=" + clients,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=" + strings.Join(peers, ",")}, flags...)
		t.Cleanup(m.Kill)
		m.Restart()
		members[i] = m
	}
	return members
}

// Restart starts a member that was killed.
func (m *Member) Restart() {
	m.t.Helper()
	var log bytes.Buffer
	m.cmd = exec.Command("etcd", m.args...)
	m.cmd.Dir, m.cmd.Env, m.cmd.Stderr = m.dir, []string{}, &log
	if err := m.cmd.Start(); err != nil {
		m.t.Fatalf("%v; put etcd on PATH", err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", m.Address); err == nil {
			conn.Close()
			return
		}
	}
	m.Kill()
	m.t.Fatalf("etcd did not start:\n%s", &log)
}

// Kill ends the member at once.
func (m *Member) Kill() {
	if m.cmd.Process != nil {
		_ = m.cmd.Process.Kill() // fails only if it has ended
		_ = m.cmd.Wait()
	}
}

// FreePorts returns different ports of 127.0.0.1 that nothing listens on.
func FreePorts(t testing.TB, n int) (ports []string) {
	t.Helper()
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close() // only at the end, so that the ports differ
		ports = append(ports, fmt.Sprint(l.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
