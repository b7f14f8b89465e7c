package chart

import (
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/bundle"
)

func (r *renderer) recorded(context.Context) (state *bundle.ReleaseState, applied bool, err error) {
	return nil, false, nil
}
