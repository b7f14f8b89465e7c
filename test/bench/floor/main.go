// Command floor does the least that any tool could do with the benchmark's
// workload: it reads no state, compares nothing and records nothing.
//
//	floor apply FILE...   apply each file's objects blindly: the first file's, then the rest, 16 at once
//	floor list            list the metadata of each kind once
//	floor rewrite GROUP VERSION RESOURCE   send each object an empty patch, 16 at once
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

const workers = 16

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	cfg, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	cfg.QPS = -1
	switch {
	case len(args) == 1 && args[0] == "list":
		return list(cfg)
	case len(args) > 1 && args[0] == "apply":
		client := dynamic.NewForConfigOrDie(cfg)
		return errors.Join(apply(client, args[1:2]), apply(client, args[2:]))
	case len(args) == 4 && args[0] == "rewrite":
		return rewrite(metadata.NewForConfigOrDie(cfg).Resource(schema.GroupVersionResource{Group: args[1], Version: args[2], Resource: args[3]}))
	}
	return errors.New("usage: floor apply FILE... | floor list | floor rewrite GROUP VERSION RESOURCE")
}

func rewrite(client metadata.Getter) error {
	list, err := client.List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, o := range list.Items {
		group.Go(func() error {
			_, err := client.Namespace(o.Namespace).Patch(context.Background(), o.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
			return err
		})
	}
	return group.Wait()
}

func resource(kind string) schema.GroupVersionResource {
	r := schema.GroupVersionResource{Version: "v1", Resource: strings.ToLower(kind) + "s"}
	if kind == "Deployment" {
		r.Group = "apps"
	}
	return r
}

func list(cfg *rest.Config) error {
	client := metadata.NewForConfigOrDie(cfg)
	var group errgroup.Group
	for _, kind := range []string{"Namespace", "ServiceAccount", "ConfigMap", "Secret", "Service", "Deployment"} {
		group.Go(func() error {
			_, err := client.Resource(resource(kind)).List(context.Background(), metav1.ListOptions{})
			return err
		})
	}
	return group.Wait()
}

func apply(client dynamic.Interface, files []string) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for document := range bytes.SplitSeq(bytes.TrimPrefix(data, []byte("---\n")), []byte("---\n")) {
			group.Go(func() error { return applyDocument(client, document) })
		}
	}
	return group.Wait()
}

func applyDocument(client dynamic.Interface, document []byte) error {
	body, err := yaml.YAMLToJSON(document)
	if err != nil {
		return err
	}
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(body, &head); err != nil {
		return err
	}
	_, err = client.Resource(resource(head.Kind)).Namespace(head.Namespace).
		Patch(context.Background(), head.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "floor", Force: new(true)})
	return err
}
