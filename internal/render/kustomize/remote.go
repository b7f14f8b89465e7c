package kustomize

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source"
)

const maxRemotes = 100

// remote is one revision of another repository.
type remote struct{ url, ref string }

var (
	// remoteHost matches the start of each spelling of a repository that kustomize takes.
	remoteHost = regexp.MustCompile(`(?i)^(?:git::)?(file://|[a-z][a-z0-9+.-]*://[^/]*/?|[a-z][a-z0-9-]*@[^:/]+[:/]|github\.com[:/])`)
	commitID   = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

func looksRemote(ref string) bool { return remoteHost.MatchString(ref) }

// isDownload reports whether kustomize would fetch ref over HTTP.
func isDownload(ref string) bool {
	lower := strings.ToLower(ref)
	return strings.HasPrefix(lower, "http:") || strings.HasPrefix(lower, "https:")
}

func downloadRefusal(ref string) error {
	return problem.Hint(fmt.Errorf("%s is a remote file, which evenkeel does not download", redact(ref)), "commit a copy of the file")
}

// redact drops the query too, where signed links carry their token.
func redact(ref string) string {
	ref, _, _ = strings.Cut(strings.TrimPrefix(ref, "git::"), "?")
	return source.Redact(ref)
}

// parseRemote splits a remote base by kustomize's rules: the repository ends
// after _git/NAME, at //, after .git, or else after two segments.
func parseRemote(ref string) (r remote, dir string, ok bool) {
	ref, query, _ := strings.Cut(ref, "?")
	found := remoteHost.FindStringSubmatch(ref)
	if found == nil {
		return remote{}, "", false
	}
	host := found[1]
	rest := ref[len(found[0]):]
	if lower := strings.ToLower(host); strings.HasPrefix(lower, "github.com") {
		host = "https://github.com/"
	} else if !strings.Contains(host, "://") {
		host = host[:len(host)-1] + ":"
	}
	end := len(rest)
	segmentEnd := func(from int) int { return from + strings.IndexByte(rest[from:]+"/", '/') }
	if i := strings.Index(rest, "_git/"); i >= 0 {
		end = segmentEnd(i + len("_git/"))
	} else if i := strings.Index(rest, "//"); i >= 0 {
		end = i
	} else if i := strings.Index(rest+"/", ".git/"); i >= 0 {
		end = i + len(".git")
	} else if first := segmentEnd(0); !strings.EqualFold(host, "file://") && first < len(rest) {
		end = segmentEnd(first + 1)
	}
	values, _ := url.ParseQuery(query)
	r = remote{url: host + rest[:end], ref: cmp.Or(values.Get("ref"), values.Get("version"))}
	return r, path.Clean("./" + rest[end:]), end > 0
}

// fetch mounts the repository of a remote base, and returns the base.
func (s *snapshot) fetch(ctx context.Context, from *layer, ref string) (place, error) {
	r, dir, ok := parseRemote(ref)
	name, _, _ := strings.Cut(strings.ToLower(ref), "?")
	switch extension := path.Ext(name); {
	case !ok, extension == ".yaml", extension == ".yml", extension == ".json":
		return place{}, downloadRefusal(ref)
	case !s.opts.AllowRemote:
		return place{}, problem.Hint(fmt.Errorf("%s is a remote base", redact(ref)),
			"copy it into the repository, or pass --allow-remote-bases to fetch it")
	}
	if s.remotes[r] == nil {
		if len(s.remotes) == maxRemotes {
			return place{}, fmt.Errorf("more than %d remote repositories", maxRemotes)
		}
		src, err := from.tree.Remote(r.url, r.ref, "")
		if err != nil {
			return place{}, err
		}
		tree, err := src.Fetch(ctx)
		if err != nil {
			return place{}, err
		}
		s.remotes[r] = newMount(tree, fmt.Sprintf("/remote%d", len(s.remotes)), src.String()+"//")
		s.floating = s.floating || !commitID.MatchString(r.ref)
	}
	return place{s.remotes[r], "."}.join(dir)
}
