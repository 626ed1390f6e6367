package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func tableCommand() *ucli.Command {
	const operand = "NAMESPACE.TABLE"
	return &ucli.Command{
		Name:            "table",
		Usage:           "List, describe, read, mend or drop the tables in a pipeline's catalog",
		HideHelpCommand: true,
		Subcommands: []*ucli.Command{
			command("list", "", "List the tables", listTables,
				&ucli.StringFlag{Name: "namespace", Usage: "list only the tables in `NAMESPACE`"}),
			command("show", operand, "Show a table's version, properties, schema, key, partitions, files and snapshots", onTable(showTable)),
			command("scan", operand, "Print a table's rows, with deletes applied", onTable(scanTable),
				&ucli.Uint64Flag{Name: "limit", Usage: "stop after `N` rows", DefaultText: "all"}),
			command("upgrade", operand, "Make a table a format V2 upsert table", onTable(upgradeTable)),
			command("reload", operand, "Have the pipeline load a table again from its database", onSynced(reloadTable), waitFlag()),
			command("skip", operand, "Have the pipeline send the rows that block a parked table to the dead letters", onSynced(skipRows), waitFlag()),
			command("drop", operand, "Drop a table from the catalog, and leave its files", dropTable, waitFlag()),
		},
	}
}

// tableName is how every command's JSON names a table.
type tableName struct {
	Namespace string `json:"namespace"`
	Table     string `json:"table"`
}

func listTables(ctx context.Context, c *call) error {
	return c.withCatalog(ctx, func(cat lake.Catalog) error {
		names, err := cat.List(ctx, c.flags.String("namespace"))
		if err != nil {
			return err
		}
		list := make([]tableName, len(names))
		for i, name := range names {
			list[i] = tableName(name)
		}
		return c.print(list, func(w io.Writer) {
			for _, name := range names {
				fmt.Fprintln(w, plain(name.String()))
			}
		})
	})
}

// onTable loads the table that a command's operand names.
func onTable(run func(context.Context, *call, lake.Catalog, *commit.View) error) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		return c.withCatalog(ctx, func(cat lake.Catalog) error {
			view, err := c.operand(ctx, cat)
			if err != nil {
				return err
			}
			return run(ctx, c, cat, view)
		})
	}
}

func (c *call) operand(ctx context.Context, cat lake.Catalog) (*commit.View, error) {
	view, err := findTable(ctx, cat, c.args[1])
	if isAbsent(err) {
		return nil, fmt.Errorf("there is no table %s: give NAMESPACE.TABLE as `table list %s` prints it", c.args[1], c.args[0])
	}
	return view, err
}

// isAbsent reports whether a load found nothing at all under a name.
func isAbsent(err error) bool { return errors.Is(err, lake.ErrNoTable) && !lake.IsUnfinished(err) }

// findTable tries each dot, last first, as the one between namespace and table: either may hold dots of its own.
func findTable(ctx context.Context, cat lake.Catalog, text string) (*commit.View, error) {
	for dot := strings.LastIndexByte(text, '.'); dot > 0; dot = strings.LastIndexByte(text[:dot], '.') {
		view, err := commit.Load(ctx, cat, lake.Name{Namespace: text[:dot], Table: text[dot+1:]})
		if !isAbsent(err) {
			return view, err
		}
	}
	return nil, lake.ErrNoTable
}

func upgradeTable(ctx context.Context, c *call, cat lake.Catalog, view *commit.View) error {
	if version := view.Metadata.Version(); version > 2 {
		return fmt.Errorf("%s is in format version %d, and only versions 1 and 2, which DLC reads, can be written", view.Name, version)
	}
	changed, committer := schema.NeedsUpgrade(view.Table), commit.NewCommitter(ctx, cat, view)
	defer committer.Wait()
	_, err := committer.Commit(ctx, fault.Policy{}, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		return schema.Upgrade(base.Table), nil
	})
	if err != nil {
		return fmt.Errorf("upgrade %s: %w", view.Name, err)
	}
	result := struct {
		tableName
		Changed bool `json:"changed"`
	}{tableName(view.Name), changed}
	return c.print(result, func(w io.Writer) {
		when := "already"
		if changed {
			when = "now"
		}
		fmt.Fprintf(w, "%s is %s a format V2 table with write.upsert.enabled=true\n", view.Name, when)
	})
}
