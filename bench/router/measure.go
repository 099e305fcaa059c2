//go:build linux

package main

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"lifeboat/internal/dropin/xrd"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws/ec2test"
	"lifeboat/internal/router/telemetry/xrtest"
)

const (
	latency = 50 * time.Millisecond
	// In the idle part the stub closes any connection that has been quiet for closeAfter, used or not.
	closeAfter = 2 * time.Second
	idleSpell  = 3 * time.Second
	// rest lets a failover's answers, checks and log lines pass before anything else is timed.
	rest        = 200 * time.Millisecond
	systemRoots = "/etc/ssl/certs/ca-certificates.crt"
)

type result struct {
	samples []time.Duration
	memory  float64
}

// contender is one process, with a stub and a router of its own.
type contender struct {
	part      part
	cmd       *exec.Cmd
	log       string
	ec2       *ec2test.EC2
	servers   []*httptest.Server
	xr        *xrtest.Router
	sessions  []router.SessionID
	resources []string
}

// measure returns Lifeboat's result and the peer's. They take turns, in an order that alternates.
func (p part) measure(ctx context.Context) (results [2]result, err error) {
	commands := [][]string{{*binary, "as", "xrd-ha-app"}}
	if *peer != "" && p.fault == nil {
		commands = append(commands, []string{"sh", "-c", "exec " + *peer})
	}
	var all []*contender
	for i, argv := range commands {
		c := &contender{part: p, ec2: ec2test.New(ec2test.Options{Latency: latency}), log: filepath.Join(*inside, fmt.Sprint("log", i))}
		defer c.stop()
		if err := c.start(ctx, argv, 20000+i); err != nil {
			return results, c.explain(err)
		}
		all = append(all, c)
	}
	n := *rounds
	if p.idle || p.fault != nil {
		n = (n + 2) / 3
	}
	for round := range 1 + n { // the first warms up
		for turn := range all {
			i := (round + turn) % len(all)
			if p.idle && round > 0 {
				time.Sleep(idleSpell)
			}
			took, err := all[i].failOver()
			if err != nil {
				return results, all[i].explain(err)
			}
			if round > 0 {
				results[i].samples = append(results[i].samples, took)
			}
		}
	}
	for i, c := range all {
		if results[i].memory, err = peakRSS(c.cmd.Process.Pid); err != nil {
			break
		}
	}
	return results, err
}

func (c *contender) explain(err error) error {
	text, _ := os.ReadFile(c.log) // it may not have started
	return fmt.Errorf("%s\n%s", err.Error(), text[max(len(text)-3000, 0):])
}

func (c *contender) configure(endpoint string, port int) error {
	text := fmt.Sprintf("global: {port: %d, aws: {ec2_private_endpoint_url: %q}}\ngroups:\n", port, endpoint)
	for i := range c.part.addresses + c.part.routes {
		resource := ec2test.VIP(i).String()
		action := "type: aws_activate_vip, device_index: 1, vip: " + resource
		if c.part.routes > 0 {
			resource = fmt.Sprintf("10.%d.0.0/16", 100+i)
			action = fmt.Sprintf("type: aws_update_route_table, route_table_id: %s, destination: %s, target_network_interface: %s", ec2test.Table, resource, ec2test.InterfaceA)
		}
		id := router.SessionID{Interface: "HundredGigE0/0/0/1", VRID: 1 + i}
		c.sessions, c.resources = append(c.sessions, id), append(c.resources, resource)
		text += fmt.Sprintf("- {xr_interface: %s, vrid: %d, action: {%s}}\n", id.Interface, id.VRID, action)
	}
	return os.WriteFile(xrd.DefaultFile, []byte(text), 0o644)
}

func (c *contender) start(ctx context.Context, argv []string, port int) error {
	plain := httptest.NewServer(c.ec2)
	c.servers = append(c.servers, plain)
	// xrd-ha-app has the metadata's address built in, and asks a proxy for it.
	env := append(ec2test.Environment(plain.URL), "PATH="+os.Getenv("PATH"), "http_proxy="+plain.URL, "no_proxy=127.0.0.1")
	env = slices.DeleteFunc(env, func(v string) bool { return v[len(v)-1] == '=' })
	endpoint := plain.URL
	if c.part.idle {
		secure := httptest.NewUnstartedServer(c.ec2)
		secure.Config.IdleTimeout, secure.Config.ReadHeaderTimeout, secure.Config.ErrorLog = closeAfter, closeAfter, log.New(io.Discard, "", 0)
		secure.StartTLS()
		c.servers, endpoint = append(c.servers, secure), secure.URL
		// A client in the field has all the usual roots to load.
		roots, err := os.ReadFile(systemRoots)
		bundle := c.log + ".pem"
		if err = errors.Join(err, os.WriteFile(bundle, append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})...), 0o600)); err != nil {
			return err
		}
		env = append(env, "AWS_CA_BUNDLE="+bundle)
	}
	if err := c.configure(endpoint, port); err != nil {
		return err
	}
	out, err := os.Create(c.log)
	if err != nil {
		return err
	}
	defer out.Close()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, out, out, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.cmd = cmd
	for deadline := time.Now().Add(time.Minute); c.xr == nil; time.Sleep(50 * time.Millisecond) {
		if c.xr, err = xrtest.Dial(ctx, fmt.Sprint("127.0.0.1:", port), "xr"); err != nil && time.Now().After(deadline) {
			return fmt.Errorf("%s does not listen: %w", argv, err)
		}
	}
	err = c.xr.Report(router.Backup, c.sessions...)
	time.Sleep(time.Second)
	return err
}

func (c *contender) stop() {
	if c.xr != nil {
		c.xr.Close()
	}
	if c.cmd != nil {
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // fails only if it has exited
		_ = c.cmd.Wait()
	}
	for _, s := range c.servers {
		s.Close()
	}
}

// failOver returns the time from sending the telemetry until the stub has received a write
// for every resource, or with a fault until it has moved them. It fails unless they move.
func (c *contender) failOver() (time.Duration, error) {
	for _, resource := range c.resources {
		c.ec2.Give(resource, ec2test.InterfaceB)
	}
	size := len(c.sessions)
	if c.part.separate {
		size = 1
	}
	var frames [][]byte
	for sessions := range slices.Chunk(c.sessions, size) {
		frames = append(frames, xrtest.Frame(xrtest.Message("xr", router.Master, sessions...)))
	}
	if c.part.fault != nil {
		c.ec2.Fail("AssignPrivateIpAddresses", *c.part.fault)
	}
	before := len(c.ec2.Requests(0))
	sent := time.Now()
	for _, frame := range frames {
		if err := c.xr.Send(frame); err != nil {
			return 0, err
		}
	}
	time.Sleep(latency) // nothing can have moved sooner, and polling would take a processor
	for slices.ContainsFunc(c.resources, func(r string) bool { return c.ec2.Holder(r) != ec2test.InterfaceA }) {
		if time.Sleep(2 * time.Millisecond); time.Since(sent) > 30*time.Second {
			return 0, errors.New("not everything has moved after 30 s")
		}
	}
	took := time.Since(sent)
	if c.part.fault == nil {
		took = lastFirstWrite(c.ec2.Requests(before)).Sub(sent)
	}
	time.Sleep(rest)
	err := c.xr.Report(router.Backup, c.sessions...)
	time.Sleep(rest / 2)
	return took, err
}

// lastFirstWrite leaves out repeats, such as those of a consistency check.
func lastFirstWrite(requests []ec2test.Request) (last time.Time) {
	seen := map[string]bool{"": true}
	for _, r := range requests {
		for _, resource := range append(r.List("PrivateIpAddress"), r.Form.Get("DestinationCidrBlock")) {
			if !seen[resource] && r.At.After(last) {
				last = r.At
			}
			seen[resource] = true
		}
	}
	return last
}

func peakRSS(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}
