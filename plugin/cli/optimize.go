package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/plugin/output"
)

func optimizeCommand() *ucli.Command {
	return command("optimize", "", "Compact a pipeline's tables, and remove old snapshots, orphan files and old rows", runOptimize,
		&ucli.StringSliceFlag{Name: "table", Usage: "optimize `NAMESPACE.TABLE` and not the pipeline's tables; may be repeated"},
		&ucli.BoolFlag{Name: "dry-run", Usage: "count what would be done, and change nothing"},
		&ucli.BoolFlag{Name: "full", Usage: "rewrite every file that has a deleted row, or that older engines cannot read"},
		&ucli.BoolFlag{Name: "watch", Usage: "go on until stopped, looking at the tables at every optimize.interval"},
	)
}

func (t icebergOutput) checkOptimization(ctx context.Context, report *check.Report) {
	const subject = "optimization"
	if !t.config.Optimize.Enabled {
		return
	}
	optimizer, err := optimize.New(t.config.Optimize, t.config.Catalog, slog.New(slog.DiscardHandler))
	if !report.Passed(subject, err) {
		return
	}
	if found, err := optimizer.Check(ctx); report.Passed(subject, err) {
		report.OK(subject, "%s", found)
	}
}

// optimization is one run of the optimize command.
type optimization struct {
	*call
	config    output.Config
	catalog   lake.Catalog
	optimizer *optimize.Optimizer
	log       *slog.Logger
}

func runOptimize(ctx context.Context, c *call) error {
	_, all, err := c.outputs()
	switch {
	case err != nil:
		return err
	case len(all) > 1:
		return fmt.Errorf("%s has several dlc_iceberg outputs, each with its own settings: choose one with --output", c.args[0])
	case c.flags.Bool("watch") && (c.flags.Bool("dry-run") || c.flags.Bool("full")):
		return errors.New("--watch goes with neither --dry-run nor --full")
	}
	o := &optimization{call: c, config: all[0].config, log: slog.New(slog.NewTextHandler(c.flags.App.ErrWriter, nil))}
	o.optimizer, err = optimize.New(o.config.Optimize.Unlimited(), o.config.Catalog, o.log)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return c.withCatalog(ctx, func(cat lake.Catalog) error {
		o.catalog = cat
		if c.flags.Bool("watch") {
			return o.watch(ctx)
		}
		return o.once(ctx)
	})
}

// eachTable visits the tables that were asked for, or those that the configuration names. If it leaves names to
// the rows, they are the tables that this program has written, in the namespaces that it may write to.
func (o *optimization) eachTable(ctx context.Context, visit func(*commit.View)) error {
	if asked := o.flags.StringSlice("table"); len(asked) > 0 {
		for _, name := range asked {
			view, err := findTable(ctx, o.catalog, name)
			if err != nil {
				return fmt.Errorf("--table %s: %w", name, err)
			}
			visit(view)
		}
		return nil
	}
	named, namespaces, err := o.config.Routes.Reach()
	if err != nil {
		return err
	}
	if l := o.config.Optimize.Lifecycle; len(namespaces) > 0 && l.Column != "" && l.Tables == nil {
		return errors.New("the configuration does not name its tables, so its lifecycle could remove the rows of another pipeline's: " +
			"set optimize.lifecycle.tables, or give --table")
	}
	if letters, used := o.config.DeadLetters(); used {
		named = append(named, letters)
	}
	names := slices.Clone(named)
	for _, namespace := range namespaces {
		listed, err := o.catalog.List(ctx, namespace)
		if err != nil {
			return err
		}
		names = append(names, listed...)
	}
	lake.SortNames(names)
	var errs []error
	for _, name := range slices.Compact(names) {
		view, err := commit.Load(ctx, o.catalog, name)
		switch wanted := slices.Contains(named, name); {
		case errors.Is(err, lake.ErrNoTable), fault.IsRefusal(err) && !wanted:
		case err != nil:
			errs = append(errs, err)
		case wanted || writtenByUs(view):
			visit(view)
		}
	}
	return errors.Join(errs...)
}

func writtenByUs(view *commit.View) bool {
	history, _ := view.Since(0)
	return slices.ContainsFunc(history, commit.Ours)
}

// optimized is what became of one table.
type optimized struct {
	tableName
	Before  *optimize.Health `json:"before,omitempty"`
	After   *optimize.Health `json:"after,omitempty"`
	Work    optimize.Work    `json:"work"`
	Seconds float64          `json:"seconds,omitempty"`
	Error   string           `json:"error,omitempty"`
}

func (o *optimization) once(ctx context.Context) error {
	result := struct {
		DryRun bool        `json:"dry_run"`
		Tables []optimized `json:"tables"`
	}{DryRun: o.flags.Bool("dry-run"), Tables: []optimized{}}
	var errs []error
	err := o.eachTable(ctx, func(view *commit.View) {
		table := optimized{tableName: tableName(view.Name)}
		if err := o.optimize(ctx, view, &table); err != nil {
			table.Error = err.Error()
			errs = append(errs, fmt.Errorf("%s: %w", view.Name, err))
		}
		result.Tables = append(result.Tables, table)
		if !o.json {
			_ = o.print(nil, func(w io.Writer) { table.write(w, result.DryRun) })
		}
	})
	if err != nil && len(result.Tables) == 0 {
		return err
	}
	return errors.Join(err, errors.Join(errs...), o.print(result, func(w io.Writer) {
		if len(result.Tables) == 0 {
			fmt.Fprintln(w, "The pipeline has no tables yet.")
		}
	}))
}

func (o *optimization) optimize(ctx context.Context, view *commit.View, table *optimized) error {
	before, err := optimize.Examine(ctx, o.config.Optimize, view)
	if err != nil {
		return err
	}
	options := optimize.Options{Effort: optimize.Tidy, DryRun: o.flags.Bool("dry-run"), Progress: func(work optimize.Work) {
		fmt.Fprintf(o.flags.App.ErrWriter, "%s so far: %s\n", view.Name, work)
	}}
	if o.flags.Bool("full") {
		options.Effort = optimize.Full
	}
	committer, start := commit.NewCommitter(ctx, o.catalog, view), time.Now()
	table.Work, err = o.optimizer.Run(ctx, committer, options)
	committer.Wait()
	table.Before = &before
	table.Seconds = time.Since(start).Seconds()
	if options.DryRun {
		return err
	}
	after, failed := optimize.Examine(ctx, o.config.Optimize, committer.View())
	if failed == nil {
		table.After = &after
	}
	return errors.Join(err, failed)
}

func (t optimized) write(w io.Writer, dryRun bool) {
	if t.Before == nil {
		return
	}
	work := t.Work.String()
	switch {
	case t.Error != "" && t.Work == optimize.Work{}:
		work = "failed"
	case dryRun:
		work += " (dry run)"
	}
	fmt.Fprintf(w, "%s: %s\n", lake.Name(t.tableName), work)
	if t.After == nil {
		writeHealth(w, "  \tNow", *t.Before)
	} else {
		writeHealth(w, "  \tBefore\tAfter", *t.Before, *t.After)
	}
}

func (o *optimization) watch(ctx context.Context) error {
	committers := map[lake.Name]*commit.Committer{}
	life := context.WithoutCancel(ctx)
	defer func() {
		for _, committer := range committers {
			committer.Wait()
		}
	}()
	background := o.optimizer.Start(func(name lake.Name, work optimize.Work, err error) {
		table := optimized{tableName: tableName(name), Work: work}
		if err != nil {
			table.Error = err.Error()
		}
		switch {
		case o.json && (err != nil || work != optimize.Work{}):
			_ = json.NewEncoder(o.out).Encode(table)
		case work != optimize.Work{}:
			fmt.Fprintf(o.out, "%s %s: %s\n", time.Now().Format(time.RFC3339), name, work)
		}
	})
	defer background.Stop()
	for first := true; ; first = false {
		err := o.eachTable(ctx, func(view *commit.View) {
			committer, known := committers[view.Name]
			if !known {
				committer = commit.NewCommitter(life, o.catalog, view)
				committers[view.Name] = committer
			}
			if !known || committer.View().SnapshotID() != view.SnapshotID() {
				background.Notify(view.Name, committer)
			}
		})
		switch {
		case err == nil || ctx.Err() != nil:
		case first:
			return err
		default:
			o.log.Warn("Looking for tables failed: " + err.Error())
		}
		if fault.Sleep(ctx, o.config.Optimize.Interval) != nil {
			return nil
		}
	}
}
