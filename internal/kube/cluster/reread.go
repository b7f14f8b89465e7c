package cluster

import (
	"net/http"
	"time"
)

// rereading sends a read again when it fails at once with a 5xx or a lost
// response. Work of many requests, such as a migration, would otherwise start over
// for each one that fails. Writes are left to their callers, who must look first.
type rereading struct{ next http.RoundTripper }

func (r rereading) RoundTrip(req *http.Request) (*http.Response, error) {
	start := time.Now()
	for _, pause := range []time.Duration{10, 40, 150} {
		res, err := r.next.RoundTrip(req)
		failed := Unreachable(err) || err == nil && res.StatusCode >= http.StatusInternalServerError
		if !failed || req.Method != http.MethodGet || time.Since(start) > 2*time.Second {
			return res, err
		}
		select {
		case <-req.Context().Done():
			return res, err
		case <-time.After(pause * time.Millisecond):
		}
		if err == nil {
			_ = res.Body.Close()
		}
	}
	return r.next.RoundTrip(req)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (r rereading) WrappedRoundTripper() http.RoundTripper { return r.next }
