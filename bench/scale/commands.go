//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"lifeboat/e2e/simsite"
	"lifeboat/internal/sim"
	"lifeboat/internal/when"
)

// repeats is how often something that changes nothing and is quick is timed. The median counts.
const repeats = 5

// commands are run in this order, on a HOST that has not failed, with its first SERVER and a GROUP.
var commands = []struct {
	line   string
	times  int // once if zero
	target Target
}{
	{line: "version", times: repeats},
	{line: "status", times: repeats, target: Target{AtMost: 0.3}},
	{line: "status --all", times: repeats, target: Target{AtMost: 0.3}},
	{line: "status --json", times: repeats, target: Target{AtMost: 0.3}},
	{line: "incidents", times: repeats},
	{line: "audit", times: repeats},
	{line: "records export"},
	{line: "pause HOST --yes"},
	{line: "resume HOST --yes"},
	{line: "host power HOST status", times: repeats},
	{line: "host fence-test HOST"},
	{line: "host lock HOST --yes"},
	{line: "host unlock HOST --yes"},
	{line: "server move SERVER --dry-run"},
	{line: "server-group show GROUP"},
	{line: "server-group heal GROUP --dry-run"},
	{line: "server-group list"},
	{line: "host drain HOST --dry-run"},
	{line: "check --file-only", times: repeats},
	{line: "check"},
	{line: "snapshot cloud.json"},
	{line: "rehearse HOST"},
	{line: "rehearse HOST --snapshot cloud.json"},
	{line: "init --cloud sim --csv bmcs.csv -c new/lifeboat.yaml --yes"},
	{line: "import instanceha -c config.yaml --fencing fencing.yaml --clouds clouds.yaml --secure secure.yaml --cloud sim"},
	{line: "host drain HOST --no-wait --yes"},
	{line: "jobs", times: repeats},
	{line: "host drain HOST --cancel --yes"},
	{line: "server move SERVER --yes"},
	{line: "host drain HOST --yes"},
	{line: "host maintain HOST --yes"},
	{line: "host release HOST --yes"},
}

// paths are read over TCP. The web page reads most of them.
var paths = []string{"/", "/v1/session", "/v1/status", "/v1/incidents?limit=50", "/v1/jobs", "/v1/check", "/v1/audit", "/v1/fence-pins", "/v1/openapi.yaml"}

func (b *bench) timeCommands(ctx context.Context) error {
	if err := b.writeInputs(); err != nil {
		return err
	}
	n := len(b.Hosts) * 2 / 3
	host, _ := b.World.Host(b.Hosts[n])
	names := strings.NewReplacer("HOST", host.Name, "SERVER", host.Servers[0], "GROUP", b.World.Groups()[0].Name)
	var err error
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		err = errors.Join(err, b.time("GET "+path, repeats, Target{}, func() error { return b.fetch(ctx, "http://"+b.Daemon.HTTP+path) }))
	}
	for _, path := range paths {
		err = errors.Join(err, b.time("GET "+path, repeats, Target{}, func() error { return b.fetch(ctx, b.API+path) }))
	}
	for _, c := range commands {
		name, _, _ := strings.Cut(c.line, " -c ")
		err = errors.Join(err, b.time(name, max(c.times, 1), c.target, func() error { return b.command(ctx, names.Replace(c.line)) }))
	}
	err = errors.Join(err, b.timeRecovery(ctx, b.Hosts[n+1]), b.time("reload", 1, Target{}, func() error { return b.reload(ctx) }))
	peak, peakErr := b.Daemon.PeakRSS()
	b.note("commands: peak RSS so far, MiB", peak, Target{})
	return errors.Join(err, peakErr)
}

// timeRecovery takes an operator through the recovery of a host whose BMC died with it.
func (b *bench) timeRecovery(ctx context.Context, host string) error {
	const seenSilent = 3 * time.Second
	err := errors.Join(b.World.SetBMC(host, sim.Down), b.World.Crash(host))
	when.Sleep(ctx, seenSilent)
	for _, verb := range []string{"recover", "confirm-off"} {
		err = errors.Join(err, b.time("host "+verb+" HOST --yes", 1, Target{}, func() error { return b.command(ctx, "host "+verb+" "+host+" --yes") }))
	}
	return errors.Join(err, b.AwaitGuests(ctx, patience))
}

// writeInputs writes the files that init and import read.
func (b *bench) writeInputs() error {
	var csv, fencing strings.Builder
	csv.WriteString("host,address,username,password\n")
	fencing.WriteString("FencingConfig:\n")
	for n, host := range b.Hosts {
		fmt.Fprintf(&csv, "%s,127.21.%d.%d,admin,secret\n", host, n/250, n%250+1)
		fmt.Fprintf(&fencing, "  %s: {agent: ipmi, ipaddr: 127.21.%d.%d, login: admin, passwd: secret}\n", host, n/250, n%250+1)
	}
	err := os.Mkdir(filepath.Join(b.dir, "new"), 0o700)
	for name, text := range map[string]string{"bmcs.csv": csv.String(), "fencing.yaml": fencing.String(), "config.yaml": "config: {}\n", "secure.yaml": "clouds: {}\n"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
	}
	return err
}

// time notes how long run takes, and the CPU time of the daemon and of any command meanwhile.
func (b *bench) time(name string, times int, target Target, run func() error) error {
	var took []float64
	before, err := b.allCPU()
	for range times {
		began := time.Now()
		err = cmp.Or(err, run())
		took = append(took, time.Since(began).Seconds())
	}
	after, cpuErr := b.allCPU()
	if err = cmp.Or(err, cpuErr); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	slices.Sort(took)
	f := figure{Name: name + ", s (CPU)", Value: took[times/2], CPU: (after - before).Seconds() / float64(times), Target: target}
	log.Printf("%s = %.3f (%.3f)", f.Name, f.Value, f.CPU)
	b.figures = append(b.figures, f)
	return nil
}

func (b *bench) allCPU() (time.Duration, error) {
	var commands syscall.Rusage
	daemon, err := b.Daemon.CPU()
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &commands))
	return daemon + time.Duration(commands.Utime.Nano()+commands.Stime.Nano()), err
}

// command finds lifeboat.yaml and clouds.yaml in the folder that it runs in.
func (b *bench) command(ctx context.Context, line string) error {
	const foundTrouble = 3 // an answer, like any other
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, *binary, strings.Fields(line)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = b.dir, []string{"HOME=" + b.dir}, io.Discard, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != foundTrouble {
		return fmt.Errorf("%w: %.500s", err, &stderr)
	}
	return nil
}

func (b *bench) fetch(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+simsite.Token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if _, err = io.Copy(io.Discard, reply.Body); err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	return err
}

func (b *bench) reload(ctx context.Context) error {
	if err := b.Daemon.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	return b.poll(ctx, func() bool { return strings.Contains(b.Daemon.Log(), "msg=reloaded") })
}
