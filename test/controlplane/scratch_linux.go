package controlplane

import (
	"os"
	"syscall"
)

// scratchRoot prefers memory to disk, unless /dev/shm is as small as containers make it.
func scratchRoot() string {
	const shm, needed = "/dev/shm", 4 << 30
	var fs syscall.Statfs_t
	if syscall.Statfs(shm, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= needed {
		return shm
	}
	return os.TempDir()
}
