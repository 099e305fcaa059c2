package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"lifeboat/internal/lease"
	"lifeboat/internal/provision/dnsmasq"
	"lifeboat/internal/provision/images"
	"lifeboat/internal/provision/supervise"
	"lifeboat/internal/reason"
	"lifeboat/internal/when"
)

const (
	// commandGrace leaves time to release within the daemon's five seconds.
	commandGrace = 3 * time.Second
	// dnsmasqGrace is short, as dnsmasq ignores signals for seconds while it pings, and has nothing left to save.
	dnsmasqGrace = 20 * time.Millisecond
	// settled is how long a program must run to count as up.
	settled = 500 * time.Millisecond

	retrySetUp = 5 * time.Second
	retryImage = 30 * time.Second
	// retryBadImage spares the network gigabytes that will most likely be wrong again.
	retryBadImage = time.Hour
)

// Jobs implements machine.
func (n *node) Jobs(s Settings) []job {
	var all []job
	if n.web != nil {
		all = append(all, n.web.job())
	}
	if s.DHCP != nil {
		all = append(all, n.dhcpJob(n.dhcpServer(s)))
	}
	link, _ := n.Describe()
	for _, c := range s.Commands {
		all = append(all, job{kind: "command", name: c.Name, spec: fmt.Sprintf("%q", c.Run), stage: stageCommands, grace: commandGrace,
			run: func(ctx context.Context, term *lease.Term, show func(func(*Service))) {
				env := []string{"PROVISIONING_IP=" + s.Address.Addr().String(), "PROVISIONING_INTERFACE=" + link, fmt.Sprint("LIFEBOAT_TERM=", term.Number)}
				n.supervise(ctx, term, c.Name, supervise.Program{Command: c.Run, Env: env, Grace: commandGrace}, show, func() reason.Reason { return reason.Reason{} })
			}})
	}
	for _, image := range s.Images {
		all = append(all, n.imageJob(image))
	}
	return all
}

func (n *node) dhcpServer(s Settings) dnsmasq.Server {
	link, _ := n.Describe()
	return dnsmasq.Server{Settings: *s.DHCP, Address: s.Address.Addr(), Interface: link, SharedDir: s.SharedDir, HTTPPort: s.HTTP.Port}
}

func (n *node) dhcpJob(server dnsmasq.Server) job {
	run := func(ctx context.Context, term *lease.Term, show func(func(*Service))) {
		missing, err := server.Prepare()
		for ; err != nil; missing, err = server.Prepare() {
			show(func(s *Service) {
				s.Problem = reason.New(codeDHCPSetUp, "dnsmasq cannot start: %v", err).Fix("correct provision.dhcp.firmware, or the permissions of %s", server.SharedDir)
			})
			if !when.Sleep(ctx, retrySetUp) {
				return
			}
		}
		n.supervise(ctx, term, dnsmasq.Program, supervise.Program{Command: server.Command(), Grace: dnsmasqGrace}, show, func() reason.Reason {
			script := filepath.Join(server.SharedDir, "html", dnsmasq.Script)
			if len(missing) > 0 {
				return reason.New("no-firmware", "machines without iPXE cannot boot, for lack of %s", strings.Join(missing, " and ")).
					Fix("install the ipxe package, or set provision.dhcp.firmware, and restart Lifeboat")
			}
			if _, err := os.Stat(script); err != nil {
				return reason.New("no-boot-script", "iPXE has nothing to run: %v", err).Fix("start Ironic, which writes it, or write your own")
			}
			return reason.Reason{}
		})
	}
	return job{kind: "dhcp", name: dnsmasq.Program, spec: fmt.Sprintf("%q %q", server.Command(), server.Firmware), stage: stageDHCP, grace: dnsmasqGrace, run: run}
}

// supervise runs a program, and shows it as up once it has lasted a moment. amiss is asked while it is up.
func (n *node) supervise(ctx context.Context, term *lease.Term, name string, p supervise.Program, show func(func(*Service)), amiss func() reason.Reason) {
	endRun := func() {}
	defer func() { endRun() }()
	p.Log = n.log.With("service", name)
	p.Report = func(exit error) {
		endRun()
		if exit != nil {
			p.Log.Warn("a service ended, and is started again", "error", exit)
			show(func(s *Service) {
				s.Up, s.Detail, s.Restarts = false, "restarting", s.Restarts+1
				s.Problem = reason.New(codeServiceFailed, "%s ended: %v", name, exit).Fix("read its output in the log, and correct its settings")
			})
			return
		}
		run, end := context.WithCancel(ctx)
		endRun = end
		go func() {
			for when.Sleep(run, settled); run.Err() == nil; when.Sleep(run, retrySetUp) {
				warning := amiss()
				show(func(s *Service) {
					if run.Err() == nil {
						s.Up, s.Detail, s.Problem = true, "running", warning
					}
				})
			}
		}()
	}
	p.Run(ctx, term)
}

// imageJob is not waited for: a fetcher asks for the lease before each change, and may be stuck with its folder.
func (n *node) imageJob(image images.Image) job {
	run := func(ctx context.Context, term *lease.Term, show func(func(*Service))) {
		fetcher := images.Fetcher{
			Dir: n.settings.SharedDir, Log: n.log, Held: func() bool { return ctx.Err() == nil && term.Check() == nil },
			Progress: func(p images.Progress) {
				detail := fmt.Sprintf("downloading, %d MiB", p.Done>>20)
				if p.Total > 0 {
					detail += fmt.Sprintf(" of %d", p.Total>>20)
				}
				show(func(s *Service) { s.Detail = detail })
			},
		}
		for {
			result, err := fetcher.Fetch(ctx, image)
			if ctx.Err() != nil {
				return
			}
			show(func(s *Service) {
				s.Up, s.Detail, s.Problem = result.Version != "", result.Version, reason.Reason{}
				if failure, ok := errors.AsType[*images.Error](err); ok {
					s.Problem = failure.Reason
				}
			})
			switch images.Code(err) {
			case "":
				return
			case images.BadChecksum, images.BadArchive, images.TooLarge:
				when.Sleep(ctx, retryBadImage)
			default:
				when.Sleep(ctx, retryImage)
			}
		}
	}
	return job{kind: "image", name: image.LinkName(), run: run}
}
