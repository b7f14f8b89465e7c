package render_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/render"
	"github.com/evenkeel-dev/evenkeel/test/gitrepo"
)

func TestExamples(t *testing.T) {
	for _, c := range []struct {
		dir  string
		opts render.Options
		want string
	}{
		{"plain", render.Options{Namespace: "shop"}, "shop/ConfigMap/settings shop/Deployment/web shop/Service/web"},
		{"kustomize", render.Options{Path: "production"}, `store/ConfigMap/settings-\w{10} store/Deployment/web`},
		{"bundles", render.Options{}, "Namespace/market PriorityClass/market-critical market/Deployment/web market/ResourceQuota/pods"},
	} {
		c.opts.CacheDir = t.TempDir()
		bundles, err := render.Load(t.Context(), "../examples/"+c.dir, c.opts)
		var ids []string
		for _, b := range bundles {
			for _, o := range b.Objects {
				ids = append(ids, object.IDOf(o.Unstructured).String())
			}
		}
		if got := strings.Join(ids, " "); !regexp.MustCompile("^" + c.want + "$").MatchString(got) {
			t.Errorf("%s: got %s from %+v (%v), want %s", c.dir, got, bundles, err, c.want)
		}
	}
}

func TestLoadARevision(t *testing.T) {
	repo := gitrepo.New(t)
	good := repo.CommitDir("../examples/plain", "app")
	repo.Commit(gitrepo.Files{"app/broken.yaml": "\nkind: Service\n"})
	opts := render.Options{Ref: good, Path: "app", Name: "shop", CacheDir: t.TempDir()}
	bundles, err := render.Load(t.Context(), repo.URL, opts)
	if err != nil {
		t.Fatal(err)
	}
	if b := bundles[0]; b.Name != "shop" || b.Revision != good || len(b.Objects) != 3 || b.Objects[2].File != "app/web.yaml" || b.Objects[2].Line != 20 {
		t.Errorf("got %+v", b)
	}
	opts.Ref = ""
	if bundles, err = render.Load(t.Context(), repo.URL, opts); err != nil {
		t.Fatal(err)
	}
	if b := bundles[0]; len(b.Objects) != 0 || b.Err == nil || !strings.HasPrefix(b.Err.Error(), "app/broken.yaml:2: ") {
		t.Errorf("the broken revision gives %+v", b)
	}
}
