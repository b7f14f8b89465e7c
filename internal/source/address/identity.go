package address

import (
	"path"
	"path/filepath"
	"strings"
)

// sshHosts are the public forges' second names for SSH, on whichever port.
var sshHosts = map[string]string{
	"ssh.github.com":       "github.com",
	"altssh.gitlab.com":    "gitlab.com",
	"altssh.bitbucket.org": "bitbucket.org",
	"ssh.dev.azure.com":    azure,
}

const azure = "dev.azure.com"

// caseless are the hosts known to ignore the case of a path.
var caseless = map[string]bool{"github.com": true, "gitlab.com": true, "bitbucket.org": true, azure: true}

// Repository names the repository at a: "host/path" for a server, with the port
// only if it is unusual, and "file:///path" for one on disk. These names are
// stored in clusters, so a change here makes existing bundles look foreign.
func (a Address) Repository() string {
	if !a.Networked() {
		return Directory(a.Path)
	}
	host := strings.TrimSuffix(a.Host, ".")
	if usual, ok := sshHosts[host]; ok {
		host = usual
	} else if !a.usualPort() || strings.Contains(host, ":") {
		host = strings.TrimSuffix(a.HostPort(), ":"+defaultPorts[a.Scheme])
	}
	name := path.Clean("/" + a.Path)
	if caseless[host] {
		name = strings.ToLower(name)
	}
	if host == azure {
		// Its two spellings are v3/ORG/PROJECT/REPO and ORG/PROJECT/_git/REPO.
		name = strings.Replace(name, "/_git/", "/", 1)
		if a.Scheme == SSH {
			name = strings.TrimPrefix(name, "/v3")
		}
	}
	return host + trimGit(name)
}

// Directory names the repository in dir, whichever links lead there.
func Directory(dir string) string {
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return "file://" + trimGit(path.Clean("/"+filepath.ToSlash(dir)))
}

func trimGit(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, "/.git"), ".git")
}
