package olm

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/evenkeel-dev/evenkeel/internal/model/config"
)

func TestDetect(t *testing.T) {
	type files = map[string]string
	for name, test := range map[string]struct {
		files  files
		bundle bool
		err    string // of Render
	}{
		"registry+v1":              {files{"manifests/c.yaml": baseCSV, "manifests/m.yaml": configMap, "metadata/annotations.yaml": baseAnnotations, "tests/scorecard/config.yaml": "a: b"}, true, ""},
		"metadata of another name": {files{"manifests/c.yaml": baseCSV, "metadata/about.yaml": baseAnnotations}, true, ""},
		"metadata says nothing":    {files{"manifests/c.yaml": baseCSV, "manifests/a.yaml": configMap, "metadata/README.md": ""}, true, ""},
		"flat":                     {files{"c.yaml": baseCSV, "d.yaml": baseCRD, "README.md": "kind: words", "empty.yaml": "# kind: none"}, true, ""},
		"flat in one file":         {files{"all.yaml": baseCRD + "---" + baseCSV}, true, ""},
		"flat with a package file": {files{"c.yaml": baseCSV, "kiln.package.yaml": "packageName: kiln\nchannels: []"}, true, ""},
		"flat with metadata":       {files{"c.yaml": baseCSV, "m.yaml": configMap, "metadata/annotations.yaml": baseAnnotations}, true, ""},
		"flat with ignored files":  {files{"c.yaml": baseCSV, "a.yaml": configMap, ".evenkeelignore": "a.yaml"}, true, ""},
		"CSV among manifests":      {files{"c.yaml": baseCSV, "d.yaml": baseCRD, "m.yaml": configMap}, false, ""},
		"CSV in a manifest's file": {files{"all.yaml": baseCSV + "---\n" + configMap}, false, ""},
		"CSV above manifests":      {files{"c.yaml": baseCSV, "apps/m.yaml": configMap}, false, ""},
		"CSV in a kustomization":   {files{"c.yaml": baseCSV, "kustomization.yaml": "resources: [c.yaml]"}, false, ""},
		"two CSVs":                 {files{"a.yaml": baseCSV, "b.yaml": merged(baseCSV, "metadata: {name: other}")}, false, "b.yaml:1: a second ClusterServiceVersion, after that of a.yaml:2"},
		"CRDs that mention CSVs":   {files{"d.yaml": baseCRD + "# ClusterServiceVersion"}, false, "holds no ClusterServiceVersion"},
		"only the directory names": {files{"manifests/m.yaml": configMap, "metadata/m.yaml": configMap}, false, "holds no"},
		"another media type":       {files{"manifests/m.yaml": configMap, "metadata/a.yaml": "annotations: {operators.operatorframework.io.bundle.mediatype.v1: plain+v0}"}, false, `media type "plain+v0"`},
		// Read as plain files, these would prune the operator.
		"CSV deleted":     {files{"manifests/d.yaml": baseCRD, "metadata/a.yaml": baseAnnotations}, true, "manifests: holds no ClusterServiceVersion"},
		"metadata broken": {files{"manifests/c.yaml": baseCSV, "metadata/a.yaml": "a: ["}, true, "metadata/a.yaml:1"},
	} {
		t.Run(name, func(t *testing.T) {
			fsys := mapFS(test.files)
			if got := Detect(fsys, "."); got != test.bundle {
				t.Errorf("Detect = %v", got)
			}
			b, err := Render(fsys, ".", config.Bundle{})
			if test.err != "" {
				wantError(t, err, test.err)
			} else if err != nil {
				t.Fatal(err)
			} else {
				rendered{b, t}.get("home/Deployment/kiln")
			}
		})
	}
	if Detect(mapFS(files{"c.yaml": baseCSV}), "c.yaml") {
		t.Error("a single file is a bundle")
	}
}

type countingFS struct {
	fs.FS
	opened int
}

func (c *countingFS) Open(name string) (fs.File, error) {
	c.opened++
	return c.FS.Open(name)
}

func TestDetectReadsLittleOfAPlainTree(t *testing.T) {
	files := map[string]string{"z.yaml": baseCSV}
	for i := range 1000 {
		files[fmt.Sprintf("%d.yaml", i)] = configMap
		files[fmt.Sprintf("app%d/m.yaml", i%50)] = configMap
	}
	fsys := &countingFS{FS: mapFS(files)}
	if Detect(fsys, ".") || fsys.opened > 5 {
		t.Errorf("opened %d files and directories, or took the tree for a bundle", fsys.opened)
	}
}
