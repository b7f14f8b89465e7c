package gitnet

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/source/address"
	"github.com/evenkeel-dev/evenkeel/internal/source/revision"
)

const (
	// idleTimeout is how long a server may send nothing. A busy one sends keep-alives.
	idleTimeout = time.Minute
	maxListing  = 128 << 20
)

// transport carries the two exchanges of git-upload-pack. go-git's transports
// are not used because they hide multi_ack, which Azure DevOps demands, behind a
// global, and because its SSH handshake can be neither cancelled nor timed out.
type transport interface {
	listing(ctx context.Context) (io.Reader, error)
	request(ctx context.Context, body []byte) (io.Reader, error)
	// explain adds what the transport knows to a failure.
	explain(err error) error
	close()
}

// Session is one listing of a server's refs, and then at most one download.
type Session struct {
	// Refs has annotated tags followed to their commits.
	Refs revision.Refs
	// Tips maps each listed commit and tag object to its commit and to what to ask for.
	Tips map[plumbing.Hash]Tip

	transport    transport
	capabilities *capability.List
	// secrets are the texts that scrub removes from errors.
	secrets []string
}

// Tip is the target of a listed ref. Want is the hash to ask for, which for an
// annotated tag is not that of Commit.
type Tip struct{ Commit, Want plumbing.Hash }

// Dial connects and lists the refs. No error of a session holds a credential.
func Dial(ctx context.Context, a address.Address, auth Auth) (*Session, error) {
	s := &Session{Refs: revision.Refs{}, Tips: map[plumbing.Hash]Tip{}, secrets: []string{a.Password}}
	var err error
	if a.Scheme == address.SSH {
		s.transport, err = dialSSH(ctx, a, auth)
	} else {
		s.transport, s.secrets, err = newHTTP(a, auth)
	}
	if err != nil {
		return nil, s.scrub(ctx, err)
	}
	if err := s.list(ctx); err != nil {
		defer s.Close()
		return nil, s.scrub(ctx, s.transport.explain(err))
	}
	return s, nil
}

// Close ends the session.
func (s *Session) Close() { s.transport.close() }

func (s *Session) list(ctx context.Context) error {
	r, err := s.transport.listing(ctx)
	if err != nil {
		return err
	}
	listed := packp.NewAdvRefs()
	err = listed.Decode(bufio.NewReader(io.LimitReader(r, maxListing)))
	if garbled, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok {
		// Its data is cut short, perhaps in the middle of a secret, so it is left out.
		return problem.Hint(fmt.Errorf("the list of refs cannot be read: %s", garbled.Msg), "only repositories that use SHA-1 are supported")
	}
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return fmt.Errorf("listing refs: %w", err)
	}
	s.capabilities = listed.Capabilities
	if listed.Head != nil {
		listed.References["HEAD"] = *listed.Head
	}
	for name, hash := range listed.References {
		tip := Tip{Commit: hash, Want: hash}
		if commit, ok := listed.Peeled[name]; ok {
			tip.Commit = commit
		}
		s.Refs[name] = tip.Commit
		s.Tips[hash] = tip
		s.Tips[tip.Commit] = tip
	}
	return nil
}

// Request says what to download.
type Request struct {
	Wants []plumbing.Hash
	// Depth is how many commits of each want's history; 0 is all.
	Depth int
	// Have, unless zero, is a commit whose files the server may leave out.
	Have plumbing.Hash
}

// Download passes the pack that answers req to read.
func (s *Session) Download(ctx context.Context, req Request, read func(io.Reader) error) error {
	pack, err := s.pack(ctx, req)
	if err == nil {
		err = read(pack)
	}
	if err != nil {
		return s.scrub(ctx, s.transport.explain(err))
	}
	return nil
}

func (s *Session) pack(ctx context.Context, req Request) (io.Reader, error) {
	ask := packp.NewUploadPackRequestFromCapabilities(s.capabilities)
	ask.Wants = req.Wants
	if s.capabilities.Supports(capability.NoProgress) {
		_ = ask.Capabilities.Set(capability.NoProgress)
	}
	if req.Depth > 0 && s.capabilities.Supports(capability.Shallow) {
		_ = ask.Capabilities.Set(capability.Shallow)
		ask.Depth = packp.DepthCommits(req.Depth)
		if !req.Have.IsZero() {
			ask.Shallows = []plumbing.Hash{req.Have}
			ask.Haves = []plumbing.Hash{req.Have}
		}
	}
	// Saying "done" at once leaves nothing to negotiate, under multi_ack or without.
	var body bytes.Buffer
	if err := errors.Join(ask.UploadRequest.Encode(&body), ask.UploadHaves.Encode(&body, false),
		pktline.NewEncoder(&body).EncodeString("done\n")); err != nil {
		return nil, err
	}
	r, err := s.transport.request(ctx, body.Bytes())
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(ask)
	if err := response.Decode(io.NopCloser(r)); err != nil {
		if refusal, ok := errors.AsType[*pktline.ErrorLine](err); ok {
			err = refusal
		}
		return nil, fmt.Errorf("downloading: %w", err)
	}
	switch {
	case ask.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response), nil
	case ask.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response), nil
	}
	return response, nil
}

// scrub makes err safe to print: servers echo credentials, and control the text.
func (s *Session) scrub(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("fetching: %w", context.Cause(ctx))
	}
	text := err.Error()
	for _, secret := range s.secrets {
		if secret != "" {
			text = strings.NewReplacer(secret, "***", url.QueryEscape(secret), "***").Replace(text)
		}
	}
	text = problem.Printable(text)
	if text == err.Error() {
		return err
	}
	return problem.Reword(err, text)
}

// Connect is a dialer whose connections fail when the server falls silent, so
// that a loop with no deadline of its own cannot hang on one.
func Connect(ctx context.Context, network, hostPort string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: idleTimeout / 2}).DialContext(ctx, network, hostPort)
	if err != nil {
		return nil, err
	}
	return idleTimeoutConn{conn}, nil
}

// idleTimeoutConn renews its deadline at each read.
type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(idleTimeout))
	return c.Conn.Read(p)
}
