package migrate

import (
	"context"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/parallel"
)

const (
	// maxTries is how often one request is sent.
	maxTries = 8
	// maxTryingTime leaves room for one more try after a request that got no answer.
	maxTryingTime = 75 * time.Second
)

var faultBackoff = wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}

// retryFaults sends a request again when it meets a fault, so it must be safe to
// repeat. A migration has too many requests to go back to its check for each that fails.
func retryFaults(ctx context.Context, request func() error) error {
	start := time.Now()
	delay := faultBackoff.DelayFunc()
	for tries := 1; ; tries++ {
		err := request()
		if !isFault(err) || tries == maxTries || time.Since(start) > maxTryingTime || parallel.Sleep(ctx, delay()) != nil {
			return err
		}
	}
}

// isFault reports whether err comes from the API server or the way to it. The
// server also answers 500 for a webhook that is down and for an object that it cannot decode.
func isFault(err error) bool {
	if err == nil || problem.Waiting(err) || conversionFailed(err) || byAdmission(err) || undecodable(err) {
		return false
	}
	return cluster.Transient(err) || errors.Is(err, errReconnected)
}
