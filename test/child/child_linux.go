package child

import (
	"os/exec"
	"syscall"
)

// tieToParent also gives the child its own process group, so that Ctrl-C
// reaches only the parent, which can then stop its children in order.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
