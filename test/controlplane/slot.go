package controlplane

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
)

// The slots' ports lie below every system's ephemeral range, so that no outgoing
// connection takes one between our check and a child's bind.
const (
	firstPort    = 21000
	portsPerSlot = 32
	slotCount    = 128
)

// Offsets of the ports within a slot.
const (
	lockPort = iota
	etcdPort
	etcdPeerPort
	firstAPIServerPort
)

// A slot is one control plane's share of the machine: ports, a Service network
// and a directory. Listening on its first port holds it, so the kernel frees it
// however its holder ends.
type slot struct {
	index      int
	lock       net.Listener
	dir        string
	apiServers atomic.Int32
}

func claimSlot() (*slot, error) {
	for i := range slotCount {
		s := &slot{index: i}
		lock, err := s.listen(lockPort)
		if err != nil {
			continue
		}
		s.lock = lock
		if !s.portsFree() {
			_ = s.lock.Close()
			continue
		}
		// Naming the directory after the slot clears what a killed run left behind.
		s.dir = filepath.Join(scratchRoot(), fmt.Sprintf("evenkeel-controlplane-%d-%d", os.Getuid(), i))
		if err := errors.Join(os.RemoveAll(s.dir), os.Mkdir(s.dir, 0o700)); err != nil {
			return nil, errors.Join(err, s.lock.Close())
		}
		return s, nil
	}
	return nil, fmt.Errorf("no block of %d free loopback ports from %d up", portsPerSlot, firstPort)
}

func (s *slot) port(offset int) int { return firstPort + s.index*portsPerSlot + offset }

func (s *slot) listen(offset int) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", s.port(offset)))
}

func (s *slot) portsFree() bool {
	for offset := lockPort + 1; offset < portsPerSlot; offset++ {
		l, err := s.listen(offset)
		if err != nil {
			return false
		}
		_ = l.Close()
	}
	return true
}

func (s *slot) nextAPIServerPort() (int, error) {
	offset := firstAPIServerPort + int(s.apiServers.Add(1)) - 1
	if offset >= portsPerSlot {
		return 0, fmt.Errorf("a control plane has ports for %d API servers", portsPerSlot-firstAPIServerPort)
	}
	return s.port(offset), nil
}

func (s *slot) serviceCIDR() string { return fmt.Sprintf("127.%d.0.0/16", 64+s.index) }

func (s *slot) release() error { return errors.Join(os.RemoveAll(s.dir), s.lock.Close()) }
