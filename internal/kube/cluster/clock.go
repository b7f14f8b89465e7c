package cluster

import (
	"net/http"
	"sync/atomic"
	"time"
)

// clockTolerance is the least difference between two clocks that a Date header,
// which is rounded down to a second and then sent, can show.
const clockTolerance = 2 * time.Second

// Now returns the time by the API server's clock, as of its last response. Measure
// the age of a timestamp from the cluster against this.
func (c *Cluster) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// clockReader stores in skew how far the server's clock is ahead of ours.
type clockReader struct {
	next http.RoundTripper
	skew *atomic.Int64
}

func (r clockReader) RoundTrip(req *http.Request) (*http.Response, error) {
	res, err := r.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(res.Header.Get("Date")); err == nil {
		skew := time.Until(date)
		if skew.Abs() < clockTolerance {
			skew = 0
		}
		r.skew.Store(int64(skew))
	}
	return res, nil
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (r clockReader) WrappedRoundTripper() http.RoundTripper { return r.next }
