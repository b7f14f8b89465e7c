package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/address"
	"github.com/evenkeel-dev/evenkeel/internal/source/gitnet"
	"github.com/evenkeel-dev/evenkeel/internal/source/snapshot"
)

// Flux removes an artifact soon after replacing it, and rebuilds those that a
// restart lost, so a status can point to nothing for a moment.
var artifactPauses = []time.Duration{0, 250 * time.Millisecond, time.Second}

var errArtifactGone = errors.New("the server answered 404 Not Found")

// flux is the artifact of a Flux GitRepository.
type flux struct {
	object  *gitRepositoryReader
	options Options
	kept    kept
}

func (f *flux) base(context.Context, string) (*Tree, error) {
	return nil, problem.Hint(errors.New("only its current revision can be read"), "for --base, give the repository's git URL or a checkout")
}

func (f *flux) fetch(ctx context.Context) (*Tree, error) {
	repo, err := f.object.latest(ctx)
	for attempt := 0; err == nil; attempt++ {
		t, err := f.tree(ctx, repo)
		if stale := errors.Is(err, errArtifactGone) || errors.Is(err, snapshot.ErrDigest); !stale || attempt == len(artifactPauses) {
			return t, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(artifactPauses[attempt]):
		}
		if repo, err = f.object.get(ctx); err != nil {
			return nil, err
		}
	}
	return nil, err
}

func (f *flux) tree(ctx context.Context, repo *gitRepository) (*Tree, error) {
	artifact := repo.Status.Artifact
	if artifact == nil {
		return nil, problem.Hint(fmt.Errorf("the GitRepository has no artifact yet%s", repo.trouble()), "see `flux get sources git -A`")
	}
	upstream, err := address.Parse(repo.Spec.URL)
	if err != nil {
		return nil, fmt.Errorf("spec.url: %w", err)
	}
	digest, err := snapshot.ParseDigest(artifact.Digest)
	if err != nil {
		return nil, err
	}
	// Artifacts are cached apart from commits, which a git fetch builds on.
	f.kept.use(f.options, "flux "+upstream.Repository())
	files := f.kept.get(digest.ID())
	if files == nil {
		if files, err = f.download(ctx, artifact.URL, digest); err != nil {
			return nil, fmt.Errorf("artifact %s: %w", problem.Printable(Redact(artifact.URL)), err)
		}
	}
	// The revision is BRANCH@sha1:COMMIT, or BRANCH/COMMIT from an old Flux.
	commit := artifact.Revision[strings.LastIndexAny(artifact.Revision, ":/")+1:]
	t := f.kept.tree(files, f.options.Path, problem.Printable(commit)).named(upstream.Repository())
	t.Version += "/" + t.Repository
	t.home = address.Address{Scheme: upstream.Scheme, Host: upstream.Host, Port: upstream.Port}
	return t, nil
}

func (f *flux) download(ctx context.Context, location string, digest snapshot.Digest) (*snapshot.Snapshot, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, errors.New("not a valid URL")
	}
	if host := os.Getenv("SOURCE_CONTROLLER_LOCALHOST"); host != "" {
		req.URL.Host, req.Host = host, host
	}
	client := &http.Client{
		// The digest is of the compressed bytes, so they must arrive as they are.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: gitnet.Connect, DisableCompression: true, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	res, err := client.Do(req)
	if located, ok := errors.AsType[*url.Error](err); ok {
		err = located.Err
	}
	if err != nil {
		return nil, problem.Hint(err, "Flux's network policy admits only its own namespace to source-controller (port 9090); "+
			"from outside the cluster, forward that port and set SOURCE_CONTROLLER_LOCALHOST=localhost:PORT")
	}
	defer func() { _ = res.Body.Close() }()
	switch res.StatusCode {
	case http.StatusOK:
		return f.kept.cache.FromArchive(res.Body, digest)
	case http.StatusNotFound:
		return nil, problem.Hint(errArtifactGone, "source-controller rebuilds a lost artifact at its next pass; `flux reconcile source git` starts one")
	}
	return nil, fmt.Errorf("the server answered %d %s", res.StatusCode, http.StatusText(res.StatusCode))
}
