//go:build !linux

package controlplane

import "os"

func scratchRoot() string { return os.TempDir() }
