package plan

import (
	"context"

	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/certs"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

func (p *pass) assistCertificates(ctx context.Context) error {
	return p.addCertificates(ctx, certs.Assist)
}

// observe makes steps for objects that another tool applies. Only CRDs are looked at.
func (p *pass) observe(ctx context.Context) error {
	err := p.prepareWith(ctx, func(ctx context.Context, o bundle.Object) *wanted {
		if o.ID().Is(object.CRD) {
			return p.want(ctx, o)
		}
		return p.identify(o)
	})
	for _, d := range p.steps {
		d.Action = Observe
		if d.ID.Is(object.CRD) && !d.Object.Encrypted {
			d.Live, d.Err = p.view.Metadata(ctx, d.ID)
		}
	}
	return err
}

// assistMigrations prepares each CRD for git's version, which the other tool will apply.
func (p *pass) assistMigrations(ctx context.Context) error {
	return p.addMigrations(ctx, func(ctx context.Context, d *draft, in migrate.Input) (migrate.Result, error) {
		in.Incoming = d.Object.Unstructured
		return migrate.Assist(ctx, in)
	})
}
