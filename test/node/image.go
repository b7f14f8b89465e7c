package node

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// WorkloadImage is on every node. It runs the command in test/node/workload.
const WorkloadImage = "example.test/workload:1"

// Image is one static program, laid out and run as the project's Dockerfile has it.
type Image struct {
	// Name has a tag other than latest, so that the kubelet does not try to pull it.
	Name string
	// Program is the path of the entry point on this machine.
	Program string
}

const imageConfig = `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
  "config": {"User": "65532:65532", "Env": ["PATH=/usr/local/bin", "HOME=/tmp"], "Entrypoint": [%q]}}`

func buildWorkload(ctx context.Context) (Image, error) {
	image := Image{Name: WorkloadImage, Program: dir + "/workload"}
	return image, run(ctx, "go", "build", "-o", image.Program, "github.com/evenkeel-dev/evenkeel/test/node/workload")
}

// load hands the image to containerd, in the format of docker save.
func (i Image) load(ctx context.Context) error {
	program, err := os.ReadFile(i.Program)
	if err != nil {
		return err
	}
	name := filepath.Base(i.Program)
	layer, err := archive(
		file{"usr/local/bin/" + name, 0o755, program},
		file{"etc/passwd", 0o644, []byte("evenkeel:x:65532:65532::/tmp:\n")},
		file{"tmp/", 0o1777, nil},
	)
	if err != nil {
		return err
	}
	saved, err := archive(
		file{"layer.tar", 0o644, layer},
		file{"config.json", 0o644, fmt.Appendf(nil, imageConfig, runtime.GOARCH, sha256.Sum256(layer), name)},
		file{"manifest.json", 0o644, fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, i.Name)},
	)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, name+".tar")
	if err := os.WriteFile(path, saved, 0o644); err != nil {
		return err
	}
	return errors.Join(ctr(ctx, "images", "import", path), os.Remove(path))
}

// file is a directory if its name ends in a slash.
type file struct {
	name    string
	mode    int64
	content []byte
}

func archive(files ...file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range files {
		if err := w.WriteHeader(&tar.Header{Name: f.name, Mode: f.mode, Size: int64(len(f.content))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
