package agent_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"lifeboat/internal/fence"
	"lifeboat/internal/fence/agent"
)

type options = map[string]string

// script writes an agent that runs in a folder of its own.
func script(t *testing.T, body string) (program string) {
	program = filepath.Join(t.TempDir(), "fence_test")
	if err := os.WriteFile(program, []byte("#!/bin/sh\ncd \"${0%/*}\"\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return program
}

func newDevice(t *testing.T, cfg agent.Config) *agent.Device {
	t.Helper()
	d, err := agent.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3c") || len(err.Error()) > 600 {
		t.Errorf("error = %v, want a short one with %q and no secret", err, part)
	}
}

func TestStatus(t *testing.T) {
	for body, want := range map[string]struct {
		power fence.Power
		err   string
	}{
		"echo 'Status: ON'":                     {fence.On, ""},
		"echo 'Status: OFF'; exit 2":            {fence.Off, ""},
		"echo 'usage: fence_test' >&2; exit 2":  {fence.Unknown, `exit status 2, "usage: fence_test"`},
		"if then":                               {fence.Unknown, "exit status 2"},
		"exit 0":                                {fence.Unknown, "no power state"},
		"echo 'Status: OFF'":                    {fence.Unknown, "no power state"},
		"echo 'Status: OFF'; exit 1":            {fence.Unknown, "no power state"},
		"echo 'Status: OFF' >&2; exit 2":        {fence.Unknown, "no power state"},
		"echo 'Status: OFF'; kill -9 $$":        {fence.Unknown, "signal: killed"},
		"printf 'Status: %s\\n' OFF ON; exit 2": {fence.Unknown, "no power state"},
		"tr '\\n' ' ' >&2; exit 1":              {fence.Unknown, "community=*** password=*** plug=7"},
		"yes s3cret-long | head -c 9999999 >&2": {fence.Unknown, `"***"`},
		"head -c 9999999 /dev/zero; exit 2":     {fence.Unknown, "exit status 2)"},
		"echo '2026-01-02 03:04:05,678 ERROR: no route' >&2; echo \"ERROR:root:Please use '-h' for usage\" >&2; exit 1": {fence.Unknown, `1, "no route")`},
	} {
		d := newDevice(t, agent.Config{Program: script(t, body), Password: "s3cret", Options: options{"community": "s3cret-long", "plug": "7"}})
		power, err := d.State(t.Context())
		if power != want.power || want.err == "" && err != nil {
			t.Errorf("%s: State = %s, %v", body, power, err)
		}
		if want.err != "" {
			wantError(t, err, want.err)
		}
	}
}

func TestWhatTheAgentGets(t *testing.T) {
	t.Setenv("OS_PASSWORD", "s3cret")
	program := script(t, `{ echo "$# ${OS_PASSWORD-unset}"; cat; } >got`)
	t.Setenv("PATH", filepath.Dir(program))
	d := newDevice(t, agent.Config{Program: "fence_test", Address: "[::1]:161", Username: `"a"`, Password: "$(b) ", Options: options{"Port": "3", "snmp-version": "2c"}})
	if err := d.Off(t.Context()); err != nil {
		t.Fatal(err)
	}
	const want = "0 unset\nip=::1\nipport=161\npassword=\"$(b) \"\nplug=3\nsnmp_version=2c\nusername=\"\"a\"\"\naction=off\n"
	if got, _ := os.ReadFile(filepath.Join(filepath.Dir(program), "got")); string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	wantError(t, newDevice(t, agent.Config{Program: script(t, "echo refused; exit 1")}).On(t.Context()), `power-on failed (exit status 1, "refused")`)
}

// A child holds a named pipe open, so the end of the pipe is the end of the child.
func TestNoChildSurvives(t *testing.T) {
	for _, cancelled := range []bool{true, false} {
		body := "exec 3>pipe; sleep 3600 & echo started >&3"
		if cancelled {
			body += "; wait"
		}
		program := script(t, body)
		path := filepath.Join(filepath.Dir(program), "pipe")
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		d, ended := newDevice(t, agent.Config{Program: program}), make(chan error)
		go func() { ended <- d.Off(ctx) }()
		pipe, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer pipe.Close()
		if _, err := pipe.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if cancelled {
			cancel()
		}
		if _, err := io.ReadAll(pipe); err != nil {
			t.Fatal(err)
		}
		if err := <-ended; errors.Is(err, context.Canceled) != cancelled {
			t.Errorf("cancelled = %v, but Off = %v", cancelled, err)
		}
	}
}

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]agent.Config{
		"not installed":             {Program: "fence_absent"},
		"may not run it":            {Program: t.TempDir()},
		"not a fence agent":         {Program: "./fence_x"},
		"password holds a newline":  {Password: "s3cret\naction=on"},
		"username holds a newline":  {Username: "a\r"},
		"token, which holds a":      {Options: options{"token": "s3cret\n"}},
		"replace the power command": {Options: options{" Action": "reboot"}},
		"mistyped plug":             {Options: options{"missing-as-off": "1"}},
		"is set by address":         {Options: options{"ipaddr": "127.0.0.1"}},
		"is set by password":        {Options: options{"passwd": "s3cret"}},
		"not letters":               {Options: options{"key=s3cret": ""}},
		"plug twice":                {Options: options{"plug": "1", "port": "2"}},
		"several plugs":             {Options: options{"plug": "1,2"}},
		"only Pacemaker":            {Options: options{"pcmk_host_map": "c1:1"}},
		"give the port once":        {Address: "127.0.0.1:1", Options: options{"ipport": "2"}},
		"neither a host name":       {Address: "a -x"},
	} {
		if cfg.Program == "" {
			cfg.Program = "/bin/sh"
		}
		_, err := agent.New(cfg)
		wantError(t, err, want)
	}
}

func TestIdentity(t *testing.T) {
	program := script(t, "")
	identity := func(address string, o options) string {
		return newDevice(t, agent.Config{Program: program, Address: address, Options: o}).Identity()
	}
	for _, tc := range [][2]string{
		{identity("PDU.example.", options{"port": "03"}), "pdu.example/3"},
		{identity("pdu.example:161", options{"plug": "4", "switch": "2"}), "pdu.example/2:4"},
		{identity("::1", options{"ipport": "623"}), "::1"},
		{identity("127.0.0.1", options{"ipport": "6230"}), "127.0.0.1:6230"},
		{identity("bmc", options{"systems-uri": "/redfish/v1/Systems/Self/"}), "bmc/Self"},
		{identity("", options{"plug": "vm/1"}), "fence_test/vm%2F1"},
		{identity("", options{"uuid": "a", "token": "1"}), identity("", options{"uuid": "a", "token": "2"})},
	} {
		if tc[0] != tc[1] {
			t.Errorf("identity %q, want %q", tc[0], tc[1])
		}
	}
	if a := identity("", options{"uuid": "a"}); a == identity("", options{"uuid": "b"}) {
		t.Errorf("two machines are both %q", a)
	}
}
