package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/mcpd-go/mcpd/store"
)

func (a *app) prune() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete old traces, by age or down to a size",
		Long:  "Delete whole traces, those last active longest ago first, and shrink the file.",
		Example: `  mcpd prune --max-age 30d
  mcpd prune --max-size 2GB`,
	}
	var r store.Retention
	addRetention(cmd, &r)
	cmd.MarkFlagsOneRequired("max-age", "max-size")
	cmd.RunE = a.do(func(ctx context.Context, _ []string) error {
		return a.with(ctx, mode{write: true}, func(st store.Store) error {
			pruned, err := store.Prune(ctx, st, r)
			some := pruned != (store.Deleted{})
			if err != nil && !some {
				return err
			}
			if err == nil && some {
				err = compact(ctx, st)
			}
			return errors.Join(err, a.print(pruned, tally("Pruned", pruned)))
		})
	})
	return cmd
}
