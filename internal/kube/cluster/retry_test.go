package cluster

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetry(t *testing.T) {
	errRefused := errors.New("refused")
	for name, tc := range map[string]struct {
		// results are returned in turn, and the last one for good.
		results []error
		timeout time.Duration
		want    error
		// calls are in milliseconds from the start.
		calls []int64
	}{
		"success":                  {[]error{nil}, time.Minute, nil, []int64{0}},
		"a refusal":                {[]error{io.EOF, errRefused}, time.Minute, errRefused, []int64{0, 50}},
		"a server that comes back": {[]error{io.EOF, io.EOF, nil}, time.Minute, nil, []int64{0, 50, 150}},
		"a server that stays away": {[]error{io.EOF}, 8 * time.Second, io.EOF, []int64{0, 50, 150, 350, 750, 1550, 3150, 5150, 7150}},
		"a context that has ended": {[]error{io.EOF}, 0, io.EOF, []int64{0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), tc.timeout)
				defer cancel()
				start := time.Now()
				var calls []int64
				err := Retry(ctx, func() error {
					calls = append(calls, time.Since(start).Milliseconds())
					return tc.results[min(len(calls), len(tc.results))-1]
				})
				if !errors.Is(err, tc.want) || !slices.Equal(calls, tc.calls) {
					t.Errorf("got %v after calls at %v, want %v after %v", err, calls, tc.want, tc.calls)
				}
			})
		})
	}
}
