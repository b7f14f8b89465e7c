package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/evenkeel-dev/evenkeel/test/node"
)

// outside starts this program again as process 1 of new namespaces, and tidies up after it.
func outside(args []string) (int, error) {
	// Ctrl-C reaches the tests too. Outlive them, to remove their cgroups.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	// The kernel sends Pdeathsig when the thread that forked ends.
	runtime.LockOSThread()
	defer removeCgroups(containerCgroups())
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), node.IsolatedVariable+"=1", "TMPDIR=/run")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		Pdeathsig:  syscall.SIGKILL,
	}
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(exit.ExitCode(), 1), nil
	}
	return 0, err
}

// containerCgroups returns containerd's cgroups, each before its parent.
func containerCgroups() []string {
	var dirs []string
	for _, pattern := range []string{"k8s.io/*", "k8s.io", "*/k8s.io/*", "*/k8s.io"} {
		found, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", pattern)) // The patterns are valid.
		dirs = append(dirs, found...)
	}
	return dirs
}

// removeCgroups removes those that have appeared. They are all that outlasts the namespaces.
func removeCgroups(before []string) {
	for _, dir := range containerCgroups() {
		if !slices.Contains(before, dir) {
			_ = syscall.Rmdir(dir) // It fails if someone else's processes are in there.
		}
	}
}

// inside runs the program, and reaps the processes that containerd's shims leave to it.
func inside(args []string) (int, error) {
	if err := errors.Join(mountAll(), syscall.Sethostname([]byte(node.Name))); err != nil {
		return 0, err
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == cmd.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

// kernelSettings are the machine's, and the kubelet insists on these values. It is shown files that have them.
var kernelSettings = []struct{ name, value string }{
	{"vm/overcommit_memory", "1"}, {"vm/panic_on_oom", "0"}, {"kernel/panic", "10"}, {"kernel/panic_on_oops", "1"},
	{"kernel/keys/root_maxkeys", "1000000"}, {"kernel/keys/root_maxbytes", "25000000"},
}

func mountAll() error {
	// Nothing may be mounted before this, or the machine would see it.
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	// Control planes keep apart in /dev/shm by their ports, which another network namespace cannot see.
	for _, dir := range []string{"/run", "/var/lib", "/var/log", "/dev/shm"} {
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	for _, setting := range kernelSettings {
		file := "/run/" + filepath.Base(setting.name)
		if err := os.WriteFile(file, []byte(setting.value+"\n"), 0o644); err != nil {
			return err
		}
		if err := mount(file, "/proc/sys/"+setting.name, "", syscall.MS_BIND); err != nil {
			return err
		}
	}
	// The kubelet wants its mounts to reach containers. They are shared only within these namespaces.
	return mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED)
}

func mount(source, target, kind string, flags uintptr) error {
	if err := syscall.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
