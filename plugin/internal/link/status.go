package link

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
)

// Publish runs a board until ctx ends, and exports how the tables of an output stand as metrics.
func (in *Input) Publish(ctx context.Context, board status.Board, output *Output) {
	board.OnReport = newTableGauges(in.res.Metrics(), output).set
	board.Run(ctx)
}

// PartsOf returns what outputs have to add to a board.
func PartsOf(outputs ...*Output) (parts []status.Part) {
	for _, output := range outputs {
		if part, ok := output.Parking.(status.Part); ok {
			parts = append(parts, part)
		}
	}
	return parts
}

// Outputs waits until all of the pipeline's dlc_iceberg outputs have connected. There may be none.
func (in *Input) Outputs(ctx context.Context) ([]*Output, error) {
	if err := in.awaitOutputs(ctx, ""); err != nil {
		return nil, err
	}
	for {
		var outputs []*Output
		for _, o := range in.offers() {
			outputs = append(outputs, o.output)
		}
		if !slices.Contains(outputs, nil) {
			return outputs, nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// tableGauges exports reports. Only its board's goroutine uses it.
type tableGauges struct {
	state, rows, estimate, left *service.MetricGauge
	output                      *Output
	// targets remembers each source's target, or the zero name if it has none.
	targets map[change.Table]lake.Name
	shown   map[lake.Name]reading
}

// reading is what the gauges say of one table.
type reading struct {
	state status.State
	load  status.Load
}

func newTableGauges(metrics *service.Metrics, output *Output) *tableGauges {
	const table = "table"
	return &tableGauges{
		state:    metrics.NewGauge("dlc_table_state", table),
		rows:     metrics.NewGauge("dlc_load_rows", table),
		estimate: metrics.NewGauge("dlc_load_estimated_rows", table),
		left:     metrics.NewGauge("dlc_load_seconds_left", table),
		output:   output,
		targets:  map[change.Table]lake.Name{},
	}
}

func (g *tableGauges) targetOf(source change.Table) (lake.Name, bool) {
	name, known := g.targets[source]
	if !known {
		if target, err := g.output.Route(source); err == nil && target != nil {
			name = target.Name
		}
		g.targets[source] = name
	}
	return name, name != lake.Name{}
}

func (g *tableGauges) set(report status.Report) {
	now := map[lake.Name]reading{}
	for name := range g.shown {
		// A series cannot be removed, so that of a table which has gone is left at rest.
		now[name] = reading{state: status.Following}
	}
	for _, t := range report.Tables(g.targetOf) {
		r := reading{state: t.State}
		if t.Load != nil {
			r.load = *t.Load
		}
		now[t.Name] = r
	}
	for name, r := range now {
		if r != g.shown[name] {
			g.show(name.String(), r)
		}
	}
	g.shown = now
}

func (g *tableGauges) show(table string, r reading) {
	left, _ := r.load.Left()
	g.state.Set(int64(r.state.Rank()), table)
	g.rows.Set(r.load.Rows, table)
	g.estimate.Set(r.load.Estimate, table)
	g.left.Set(int64(left.Seconds()), table)
}
