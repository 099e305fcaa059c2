package agent

import "syscall"

// ownGroup also ends the agent if Lifeboat is killed, so that it sends no command late.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
