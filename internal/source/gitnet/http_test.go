package gitnet

import (
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/source/address"
)

func TestWhereCredentialsMayGo(t *testing.T) {
	for _, c := range []struct {
		home, to string
		sent     bool
	}{
		{"https://git.example/a", "https://GIT.example:443/b", true},
		{"http://git.example/a", "https://git.example/a", true},
		{"http://127.0.0.1:81/a", "http://127.0.0.1:81/a", true},
		{"http://[::1]:81/a", "http://[::1]:81/a", true},
		{"http://localhost/a", "http://localhost/a", true},
		{"http://git.example/a", "http://git.example/a", false},
		{"http://localhost.example/a", "http://localhost.example/a", false},
		{"https://git.example/a", "https://pages.git.example/a", false},
		{"https://git.example/a", "https://git.example:8443/a", false},
	} {
		home, _ := address.Parse(c.home)
		to, _ := address.Parse(c.to)
		if why := withhold(home, to); (why == "") != c.sent {
			t.Errorf("%s to %s: withheld for %q, want sent = %t", c.home, c.to, why, c.sent)
		}
	}
}
