// Package netlab gives tests and benchmarks a network that leads nowhere else.
// It needs root, iproute2 and util-linux.
package netlab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

const inside = "LIFEBOAT_NETLAB"

// Enter runs this program again in network, mount and process namespaces of its
// own, and returns only there. Whatever it starts or sets up ends with it.
func Enter() {
	if os.Getenv(inside) != "" && os.Getpid() == 1 {
		if _, err := Shell("mkdir -p /run/netns; mount -t tmpfs netns /run/netns; ip link set lo up"); err != nil {
			exit(err)
		}
		return
	}
	self, err := os.Executable()
	if err != nil {
		exit(err)
	}
	cmd := exec.Command("setpriv", slices.Concat(
		[]string{"--pdeathsig=KILL", "unshare", "--net", "--pid", "--mount-proc", "--kill-child", self}, os.Args[1:])...)
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		exit(err)
	}
	os.Exit(0)
}

func exit(err error) {
	if ended, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(1, ended.ExitCode()))
	}
	fmt.Fprintln(os.Stderr, "set up a network namespace:", err)
	os.Exit(1)
}

// Shell runs a script, which stops at its first failure, and returns its output.
// It refuses to run outside the namespaces that Enter made.
func Shell(format string, args ...any) (string, error) {
	if os.Getenv(inside) == "" {
		return "", errors.New("netlab.Enter was not called")
	}
	script := fmt.Sprintf(format, args...)
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		return string(out), fmt.Errorf("%s: %s: %s", script, err.Error(), out)
	}
	return string(out), nil
}
