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

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/verify"
)

// statusLagging is the exit status when lag may explain every difference.
const statusLagging = 2

func verifyCommand() *ucli.Command {
	return command("verify", "", "Compare the tables of a pipeline's databases with those in the lake", runVerify,
		&ucli.BoolFlag{Name: "repair", Usage: "have the running pipeline read the rows that differ afresh, and compare them again"},
		&ucli.StringFlag{Name: "table", Usage: "compare only the tables whose name, in the lake or the source, `REGEXP` matches whole"},
		&ucli.StringSliceFlag{Name: "ignore", Usage: "leave `COLUMN` out"},
		&ucli.DurationFlag{Name: "wait", Value: time.Minute, Usage: "how long the pipeline may take to catch up"},
		&ucli.IntFlag{Name: "examples", Value: 10, Usage: "name up to `N` differing keys of each table"},
		&ucli.BoolFlag{Name: "allow-history", Usage: "let an append table hold rows that the source no longer has"},
	)
}

func runVerify(ctx context.Context, c *call) error {
	var results []verify.Result
	err := c.withSite(ctx, func(s *site) error {
		if len(s.outputs) > 1 {
			return fmt.Errorf("%s has several dlc_iceberg outputs: give --output and the one of %v that mirrors the source", c.args[0], s.outputs)
		}
		sources, err := c.sourceTables(ctx, s)
		if err != nil {
			return err
		}
		tables, err := verify.Plan(ctx, s.outputs[0].catalog, s.outputs[0].config.TargetOf, sources)
		if err != nil {
			return err
		}
		tables, err = selectTables(tables, c.flags.String("table"))
		if err != nil {
			return err
		}
		results = verify.Run(ctx, tables, verify.Options{
			Wait: c.flags.Duration("wait"), Examples: c.flags.Int("examples"), Repair: c.flags.Bool("repair"),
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

// sourceTables lists the tables of the database inputs that feed the output.
func (c *call) sourceTables(ctx context.Context, s *site) (sources []verify.Source, err error) {
	output := s.outputs[0]
	inputs := slices.DeleteFunc(slices.Clone(s.inputs), func(in tracked) bool {
		return in.database == nil || in.database.OutputLabel != "" && in.database.OutputLabel != output.Label
	})
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s has no database input that feeds %s, so there is no source to compare with", c.args[0], output)
	}
	for _, in := range inputs {
		input := &verify.Input{Scanner: in.database.Source, Standing: in.standingOf, Reread: in.rereader(c.flags.Duration("wait"))}
		if in.database.Cache == "" {
			input.State = in.readerState
		}
		own, err := input.Sources(ctx, in.database.Source)
		if err != nil {
			return nil, fmt.Errorf("list the tables of %s: %w", in.Pipeline, err)
		}
		sources = append(sources, own...)
	}
	return sources, nil
}

func (in tracked) readerState(ctx context.Context) ([]byte, error) {
	saved, err := progress.InLake(in.Place).Read(ctx)
	if err != nil {
		return nil, err
	}
	return feed.ReaderState(saved)
}

func (in tracked) standingOf(ctx context.Context, target lake.Name) (verify.Standing, error) {
	view, err := in.View(ctx)
	for _, t := range in.tables(view) {
		switch {
		case t.Name != target:
		case t.State == status.Parked:
			return verify.Held, nil
		case t.State != status.Following && view.Running > 0:
			return verify.Coming, nil
		}
	}
	return verify.Current, err
}

// rereader returns verify.Input's Reread.
func (in tracked) rereader(wait time.Duration) func(context.Context, lake.Name, change.Table, [][]byte) error {
	return func(ctx context.Context, target lake.Name, source change.Table, keys [][]byte) error {
		id, err := in.Ask(ctx, status.Request{Kind: status.Repair, Target: target, Sources: []change.Table{source}, Keys: keys})
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		err = in.Await(ctx, id)
		switch {
		case errors.Is(err, status.ErrNotRunning):
			return errors.New("it is not running, and takes the request when it starts")
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("it needs longer than --wait %s, and the request stands", wait)
		}
		return err
	}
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
		return !re.MatchString(t.Name.String()) &&
			!slices.ContainsFunc(t.Sources, func(s verify.Source) bool { return re.MatchString(s.Shape.Table.Qualified()) })
	})
	if len(tables) == 0 {
		return nil, fmt.Errorf("--table %s matches no table: it must match a whole name, such as %s", pattern, example)
	}
	return tables, nil
}
