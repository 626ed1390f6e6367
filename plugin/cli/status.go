package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	ucli "github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
)

const (
	// measuredAtOnce is how many tables are read from the catalog at a time.
	measuredAtOnce = 16
	// A table that has deletes is counted row by row only up to these sizes.
	countedRows, countedFiles = 2_000_000, 256
)

func statusCommand() *ucli.Command {
	return command("status", "", "Show the state, rows and lag of each of a pipeline's tables", runStatus,
		&ucli.BoolFlag{Name: "watch", Usage: "redraw until interrupted"})
}

// A standing is what `status` prints.
type standing struct {
	Pipelines []pipelineStatus `json:"pipelines"`
	Tables    []*tableStatus   `json:"tables"`
	// Consistent is for the newest point at which all tables stood at one transaction. No pipeline publishes one.
	Consistent *struct{} `json:"consistent"`
}

type pipelineStatus struct {
	ID       string     `json:"id"`
	Running  bool       `json:"running"`
	Reported *time.Time `json:"reported"`
	// Waiting lists the requests that it has yet to carry out.
	Waiting []waitingRequest `json:"waiting"`
}

type waitingRequest struct {
	Request status.Kind `json:"request"`
	tableName
}

type tableStatus struct {
	tableName
	Pipeline string       `json:"pipeline"`
	State    status.State `json:"state"`
	// Stale says that no process is running, so that the state is the last that one reported.
	Stale bool  `json:"stale"`
	Rows  int64 `json:"rows"`
	// RowsEstimated says that Rows comes from the table's totals, which cannot tell how many rows its deletes remove.
	RowsEstimated bool        `json:"rows_estimated"`
	LagSeconds    *float64    `json:"lag_seconds"`
	LastCommit    *time.Time  `json:"last_commit"`
	Load          *loadStatus `json:"load"`
	Reason        string      `json:"reason"`
	// Mend is the command that gets a parked table going, if one does.
	Mend string `json:"mend"`
	// Error says why the table could not be read.
	Error string `json:"error,omitempty"`

	catalog lake.Catalog
}

type loadStatus struct {
	Rows          int64    `json:"rows"`
	EstimatedRows int64    `json:"estimated_rows"`
	RowsPerSecond int64    `json:"rows_per_second"`
	SecondsLeft   *float64 `json:"seconds_left"`
}

func runStatus(ctx context.Context, c *call) error {
	return c.withSite(ctx, func(s *site) error {
		if len(s.inputs) == 0 {
			return errUntracked
		}
		if c.flags.Bool("watch") {
			return c.watch(ctx, s)
		}
		o, err := c.standing(ctx, s)
		if err != nil {
			return err
		}
		measure(ctx, o.Tables)
		return c.print(o, func(w io.Writer) { o.write(w, layout{now: time.Now()}) })
	})
}

// standing reads what the pipelines report. The tables that need attention come first.
func (c *call) standing(ctx context.Context, s *site) (*standing, error) {
	o := &standing{Tables: []*tableStatus{}}
	for _, in := range s.inputs {
		view, err := in.View(ctx)
		if err != nil {
			return nil, err
		}
		p := pipelineStatus{ID: in.Pipeline, Running: view.Running > 0, Waiting: []waitingRequest{}}
		if !view.Reported.IsZero() {
			p.Reported = new(view.Reported.UTC())
		}
		for _, r := range view.Waiting {
			p.Waiting = append(p.Waiting, waitingRequest{r.Kind, tableName(r.Target)})
		}
		o.Pipelines = append(o.Pipelines, p)
		for _, t := range in.tables(view) {
			o.Tables = append(o.Tables, c.describe(t, view))
		}
	}
	slices.SortStableFunc(o.Tables, func(a, b *tableStatus) int {
		return cmp.Or(b.State.Rank()-a.State.Rank(), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Table, b.Table))
	})
	return o, nil
}

func (c *call) describe(t placed, view status.View) *tableStatus {
	d := &tableStatus{tableName: tableName(t.Name), Pipeline: view.Pipeline, State: t.State, Stale: view.Running == 0, catalog: t.catalog}
	if view.Lag != nil && t.State != status.Loading {
		d.LagSeconds = seconds(*view.Lag)
	}
	if t.Load != nil {
		d.Load = &loadStatus{Rows: t.Load.Rows, EstimatedRows: t.Load.Estimate, RowsPerSecond: t.Load.Rate}
		if left, known := t.Load.Left(); known && !d.Stale {
			d.Load.SecondsLeft = seconds(left)
		}
	}
	if t.Trouble == nil {
		return d
	}
	d.Reason = t.Trouble.Reason
	if !t.Trouble.Since.IsZero() {
		d.LagSeconds = seconds(max(time.Since(t.Trouble.Since), 0))
	}
	if t.Trouble.Mend != "" {
		d.Mend = c.tableCommandLine(t.Trouble.Mend, t.Name)
	}
	return d
}

func seconds(d time.Duration) *float64 { return new(d.Round(time.Millisecond).Seconds()) }

// tableCommandLine spells a `table` command on this call's configuration, ready to be pasted into a shell.
func (c *call) tableCommandLine(kind status.Kind, name lake.Name) string {
	words := []string{"dlc-connect", "table", string(kind)}
	for _, flag := range []string{"env-file", "resources"} {
		for _, value := range c.flags.StringSlice(flag) {
			words = append(words, "--"+flag, value)
		}
	}
	if output := c.flags.String("output"); output != "" {
		words = append(words, "--output", output)
	}
	words = append(words, c.args[0], name.String())
	for i, word := range words {
		if !safeInShell.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var safeInShell = regexp.MustCompile(`^[\w./-]+$`)

// measure adds what the tables themselves say. One that cannot be read does not hide the others.
func measure(ctx context.Context, tables []*tableStatus) {
	var group errgroup.Group
	group.SetLimit(measuredAtOnce)
	for _, t := range tables {
		group.Go(func() error {
			if err := t.measure(ctx); err != nil && !errors.Is(err, lake.ErrNoTable) {
				t.Error = err.Error()
			}
			return nil
		})
	}
	_ = group.Wait() // Errors are in the tables.
}

func (t *tableStatus) measure(ctx context.Context) error {
	view, err := commit.Load(ctx, t.catalog, lake.Name(t.tableName))
	if err != nil || view.Snapshot == nil {
		return err
	}
	t.LastCommit = new(time.UnixMilli(view.Snapshot.TimestampMs).UTC())
	total := func(key string) int64 {
		n, _ := view.Total("total-" + key)
		return n
	}
	records, recorded := view.Total("total-records")
	deletes := total("position-deletes") + total("equality-deletes")
	t.Rows = max(records-deletes, 0)
	t.RowsEstimated = deletes > 0 || !recorded
	if !t.RowsEstimated || !recorded || records > countedRows || total("data-files")+total("delete-files") > countedFiles {
		return nil
	}
	var rows int64
	err = scan.Rows(ctx, view, view.Schema.Fields()[:1], func(b scan.Batch) error {
		rows += int64(len(b.Index))
		return nil
	})
	if err == nil {
		t.Rows, t.RowsEstimated = rows, false
	}
	return err
}
