package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// The API server gives up on a write after 34 s, and on a read after 60 s. An answer
// that has not come soon after that never will.
const (
	writeDeadline = 40 * time.Second
	readDeadline  = 65 * time.Second
)

// unanswered is a net.Error, so it counts as Unreachable.
type unanswered time.Duration

func (u unanswered) Error() string { return fmt.Sprintf("no answer in %s", time.Duration(u)) }
func (unanswered) Timeout() bool   { return true }
func (unanswered) Temporary() bool { return true }

// deadlined bounds every request but a watch, which has a time of its own.
// http.Client's Timeout cannot make that exception.
type deadlined struct{ next http.RoundTripper }

func (d deadlined) RoundTrip(req *http.Request) (*http.Response, error) {
	limit := writeDeadline
	if req.Method == http.MethodGet {
		if req.URL.Query().Get("watch") == "true" {
			return d.next.RoundTrip(req)
		}
		limit = readDeadline
	}
	ctx, cancel := context.WithTimeout(req.Context(), limit)
	res, err := d.next.RoundTrip(req.WithContext(ctx))
	if err == nil {
		res.Body = cancelOnClose{res.Body, cancel}
		return res, nil
	}
	defer cancel()
	if ctx.Err() != nil && req.Context().Err() == nil {
		return nil, unanswered(limit)
	}
	return nil, err
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (d deadlined) WrappedRoundTripper() http.RoundTripper { return d.next }

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
