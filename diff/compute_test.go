package diff

import (
	"errors"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/controlplane"
)

func TestCompute(t *testing.T) {
	cp := controlplane.NewWith(t, controlplane.Options{NoControllers: true})
	user := cp.Admin(t, "planner")
	app := bundleOf(t, "app", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}")
	broken := render.Bundle{Name: "broken", Err: errors.New("it does not render")}
	for _, tc := range []struct {
		bundles []render.Bundle
		opts    Options
		want    string
	}{
		{[]render.Bundle{app}, Options{}, "(server dry run)\n2 to create\n"},
		{[]render.Bundle{app}, Options{ReadOnly: true}, "(read-only"},
		{[]render.Bundle{app, broken}, Options{}, "refused: it does not render"},
		{[]render.Bundle{app, broken}, Options{Only: "app"}, "\n2 to create\n"},
		{[]render.Bundle{app}, Options{Only: "other"}, `no bundle named "other"`},
		{[]render.Bundle{{}}, Options{}, "needs a name"},
	} {
		var got string
		if p, err := Compute(t.Context(), user.Config, tc.bundles, tc.opts); err != nil {
			got = err.Error()
		} else {
			got, _, _ = views(t, p)
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("want %q in\n%s", tc.want, got)
		}
	}
	if writes := cp.Requests(t, 0, user.Name).Writes(); len(writes) > 0 {
		t.Errorf("planning wrote:%v", writes)
	}
}
