//go:build !linux

package child

import "os/exec"

// tieToParent does nothing: the child stays in the parent's process group, where
// at least Ctrl-C reaches it.
func tieToParent(*exec.Cmd) {}
