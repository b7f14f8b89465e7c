package cluster

import (
	"context"
	"net/http"
)

type fenceKey struct{}

// WithFence has every write made under the returned context ask allow first.
// Cancelling is not enough to stop the holder of a lost Lease: a process that
// was suspended sends its next request before any timer fires.
func WithFence(ctx context.Context, allow func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, allow)
}

type fenced struct{ next http.RoundTripper }

func (f fenced) RoundTrip(req *http.Request) (*http.Response, error) {
	if allow, ok := req.Context().Value(fenceKey{}).(func() error); ok && req.Method != http.MethodGet {
		if err := allow(); err != nil {
			if req.Body != nil {
				_ = req.Body.Close()
			}
			return nil, err
		}
	}
	return f.next.RoundTrip(req)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (f fenced) WrappedRoundTripper() http.RoundTripper { return f.next }
