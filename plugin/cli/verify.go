package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"time"

	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/verify"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/cdc"
	"github.com/dlc-iceberg/dlc-connect/plugin/output"
)

// statusLagging is the exit status when lag may explain every difference.
const statusLagging = 2

func verifyCommand() *ucli.Command {
	return command("verify", "", "Compare the tables of a pipeline's databases with those in the lake", runVerify,
		&ucli.StringFlag{Name: "table", Usage: "compare only the tables whose name, in the lake or the source, `REGEXP` matches whole"},
		&ucli.StringSliceFlag{Name: "ignore", Usage: "leave `COLUMN` out"},
		&ucli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "how long the pipeline may take to catch up"},
		&ucli.IntFlag{Name: "examples", Value: 10, Usage: "name up to `N` differing keys of each table"},
		&ucli.BoolFlag{Name: "allow-history", Usage: "let an append table hold rows that the source no longer has"},
	)
}

func runVerify(ctx context.Context, c *call) error {
	inputs, config, err := c.mirrored()
	if err != nil {
		return err
	}
	var results []verify.Result
	err = c.withCatalog(ctx, func(cat lake.Catalog) error {
		sources, err := sourceTables(ctx, cat, inputs)
		if err != nil {
			return err
		}
		tables, err := verify.Plan(ctx, cat, config.TargetOf, sources)
		if err != nil {
			return err
		}
		tables, err = selectTables(tables, c.flags.String("table"))
		if err != nil {
			return err
		}
		results = verify.Run(ctx, tables, verify.Options{
			Wait: c.flags.Duration("wait"), Examples: c.flags.Int("examples"),
			Ignore: c.flags.StringSlice("ignore"), AllowHistory: c.flags.Bool("allow-history"),
		})
		return nil
	})
	if err != nil {
		return err
	}

	count := map[verify.Status]int{}
	for _, r := range results {
		count[r.Status]++
	}
	unequal := len(results) - count[verify.Equal]
	err = c.print(map[string]any{"ok": unequal == 0, "tables": results}, func(w io.Writer) { verify.Print(w, results) })
	switch {
	case err != nil || unequal == 0:
		return err
	case unequal == count[verify.Lagging]:
		return ucli.Exit(fmt.Sprintf("%d of %d tables are lagging", unequal, len(results)), statusLagging)
	}
	return fmt.Errorf("%d of %d tables are not equal", unequal, len(results))
}

// mirrored returns the one output that the command is about, and the database inputs that feed it.
func (c *call) mirrored() (inputs []*cdc.Configured, config output.Config, err error) {
	p, outputs, err := c.outputs()
	if err != nil {
		return nil, config, err
	}
	if len(outputs) > 1 {
		return nil, config, fmt.Errorf("%s has several dlc_iceberg outputs: give --output and the one of %v that mirrors the source", c.args[0], outputs)
	}
	inputs, err = cdc.InputsOf(p)
	if err != nil {
		return nil, config, err
	}
	inputs = slices.DeleteFunc(inputs, func(in *cdc.Configured) bool { return in.OutputLabel != "" && in.OutputLabel != outputs[0].Label })
	if len(inputs) == 0 {
		return nil, config, fmt.Errorf("%s has no database input that feeds %s, so there is no source to compare with", c.args[0], outputs[0])
	}
	return inputs, outputs[0].config, nil
}

func sourceTables(ctx context.Context, cat lake.Catalog, inputs []*cdc.Configured) (sources []verify.Source, err error) {
	for _, in := range inputs {
		input := &verify.Input{}
		if in.Cache == "" {
			if err := in.Locate(ctx, cat); err != nil {
				return nil, err
			}
			input.State = func(ctx context.Context) ([]byte, error) {
				saved, err := progress.InLake{Catalog: cat, Namespace: in.Namespace, Pipeline: in.Settings.Pipeline}.Read(ctx)
				if err != nil {
					return nil, err
				}
				return feed.ReaderState(saved)
			}
		}
		input.Scanner = in.Source
		shapes, err := in.Source.Tables(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the tables of %s: %w", in.Settings.Pipeline, err)
		}
		for _, shape := range shapes {
			sources = append(sources, verify.Source{Input: input, Shape: shape})
		}
	}
	return sources, nil
}

func selectTables(tables []verify.Table, pattern string) ([]verify.Table, error) {
	if len(tables) == 0 {
		return nil, errors.New("the pipeline syncs no table: `check` shows what its inputs select")
	}
	if pattern == "" {
		return tables, nil
	}
	re, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("--table: %w", err)
	}
	example := tables[0].Name
	tables = slices.DeleteFunc(tables, func(t verify.Table) bool {
		return !re.MatchString(t.Name) &&
			!slices.ContainsFunc(t.Sources, func(s verify.Source) bool { return re.MatchString(s.Shape.Table.Qualified()) })
	})
	if len(tables) == 0 {
		return nil, fmt.Errorf("--table %s matches no table: it must match a whole name, such as %s", pattern, example)
	}
	return tables, nil
}
