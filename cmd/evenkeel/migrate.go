package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel-dev/evenkeel/internal/kube/cluster"
	"github.com/evenkeel-dev/evenkeel/internal/model/bundle"
	"github.com/evenkeel-dev/evenkeel/internal/model/config"
	"github.com/evenkeel-dev/evenkeel/internal/model/object"
	"github.com/evenkeel-dev/evenkeel/internal/model/problem"
	"github.com/evenkeel-dev/evenkeel/internal/tasks/migrate"
)

func (a *app) migrateCommand() *cobra.Command {
	var allowDataLoss []string
	var showBackup bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "migrate CRD",
		Short: "Migrate a live CRD's objects to its storage version now",
		Long: `Migrate the objects of a live CRD, with no bundle:

  1. check that no value would be lost
  2. rewrite every object at the storage version, and mend stale managedFields
  3. repeat until a pass changes nothing
  4. trim status.storedVersions

sync and run do this by themselves when a new CRD needs it.`,
		Example: `  evenkeel migrate widgets.example.com
  evenkeel migrate widgets.example.com --allow-data-loss=widgets.example.com:spec.colour
  evenkeel migrate widgets.example.com --show-backup > widgets.yaml`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := crdName(args[0])
			if err != nil {
				return usageError(cmd, err)
			}
			if timeout <= 0 {
				return usageError(cmd, errors.New("--timeout must be more than zero"))
			}
			allowed, err := config.AllowedLosses(name, allowDataLoss)
			if err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			if showBackup {
				return a.showBackup(ctx, c, name)
			}
			return a.migrate(ctx, c, migrate.Request{CRD: name, Allowed: allowed})
		},
	}
	cmd.Flags().StringSliceVar(&allowDataLoss, "allow-data-loss", nil, "`CRDs`, or CRD:FIELD, whose values the migration may drop, after a backup")
	cmd.Flags().BoolVar(&showBackup, "show-backup", false, "migrate nothing; print the objects that were saved before an allowed loss or a move")
	timeoutFlag(cmd, &timeout)
	a.outputFlag(cmd, "text", "json")
	return cmd
}

// crdName also takes a name behind its kind, as evenkeel and kubectl print it.
func crdName(arg string) (string, error) {
	name := arg
	if kind, rest, ok := strings.Cut(arg, "/"); ok {
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
		if slices.Contains([]string{"crd", "customresourcedefinition"}, strings.TrimSuffix(kind, "s")) {
			name = rest
		}
	}
	if !strings.Contains(name, ".") || strings.Contains(name, "/") {
		return "", fmt.Errorf("%q is not the name of a CRD, which is PLURAL.GROUP", arg)
	}
	return name, nil
}

func (a *app) migrate(ctx context.Context, c *cluster.Cluster, req migrate.Request) error {
	id := object.NewID(object.CRD, "", req.CRD)
	req.Progress = func(text string) { a.say(id.String() + " " + text) }
	out, err := migrate.Now(ctx, c, req)
	if problem.Waiting(err) {
		a.line(a.stderr, yellow, "waiting: ", id.String()+" "+err.Error())
		return exitPending
	}
	if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	for _, warning := range out.Warnings {
		a.warn(id.String() + " " + warning)
	}
	if a.output == "json" {
		return a.printJSON(struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			migrate.Outcome
		}{apiVersion, "Migration", out})
	}
	a.printf("%s: %s", id, out)
	return nil
}

func (a *app) showBackup(ctx context.Context, c *cluster.Cluster, name string) error {
	var objects []bundle.Object
	var last object.ID
	err := migrate.Backups(ctx, c, name, func(saved migrate.Saved) {
		if saved.Secret != last {
			last = saved.Secret
			a.say(fmt.Sprintf("saved at %s in %s", saved.Time.UTC().Format(time.RFC3339), last))
		}
		objects = append(objects, bundle.Object{Unstructured: saved.Object})
	})
	if len(objects) == 0 {
		if err != nil {
			return err
		}
		a.say(fmt.Sprintf("there is no backup of %s in the namespace %s", name, c.StateNamespace))
	}
	return errors.Join(a.printObjects(objects), err)
}
