// Package proxy puts faults between a client and a server on loopback.
package proxy

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"sync"

	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

// TCP forwards connections, and can hold their bytes back without losing any.
type TCP struct {
	// URL is the target's URL with the proxy's address.
	URL string

	mu      sync.Mutex
	flowing chan struct{} // closed unless stalled
	only    string        // narrows the stall
}

// NewTCP forwards to the host and port of a URL until the test ends.
func NewTCP(t controlplane.T, target string) *TCP {
	t.Helper()
	return NewTCPAt(t, "127.0.0.1:0", target)
}

// NewTCPAt is NewTCP at a chosen address.
func NewTCPAt(t controlplane.T, address, target string) *TCP {
	t.Helper()
	u, err := url.Parse(target)
	if err != nil {
		t.Fatalf("proxy: %v", err)
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatalf("proxy: %v", err)
	}
	upstream := u.Host
	u.Host = l.Addr().String()
	p := &TCP{URL: u.String(), flowing: make(chan struct{})}
	close(p.flowing)

	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		_ = l.Close()
	})
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go p.forward(ctx, client, upstream)
		}
	}()
	return p
}

// Stall holds back all traffic, in both directions, until Resume.
func (p *TCP) Stall() { p.StallOnly("") }

// StallOnly is Stall for the connections whose client's first bytes held text.
func (p *TCP) StallOnly(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.only = text
	if !p.stalled() {
		p.flowing = make(chan struct{})
	}
}

// Resume delivers what was held back.
func (p *TCP) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled() {
		close(p.flowing)
	}
}

func (p *TCP) stalled() bool {
	select {
	case <-p.flowing:
		return false
	default:
		return true
	}
}

func (p *TCP) forward(ctx context.Context, client net.Conn, upstream string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var opening []byte
	go func() {
		defer cancel()
		p.copy(ctx, server, client, &opening, true)
	}()
	go func() {
		defer cancel()
		p.copy(ctx, client, server, &opening, false)
	}()
	<-ctx.Done()
}

func (p *TCP) copy(ctx context.Context, to, from net.Conn, opening *[]byte, fromClient bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		if fromClient && len(*opening) < 4<<10 {
			*opening = append(*opening, buf[:n]...)
		}
		flowing := p.flowing
		held := p.stalled() && bytes.Contains(*opening, []byte(p.only))
		p.mu.Unlock()
		if held {
			select {
			case <-flowing:
			case <-ctx.Done():
				return
			}
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
