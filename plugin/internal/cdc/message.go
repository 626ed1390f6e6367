package cdc

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// operations holds each operation's name ready boxed, which saves an allocation for each row.
var operations = func() (names [change.UpdateBefore + 1]any) {
	for op := range names {
		names[op] = change.Op(op).String() //nolint:gosec // The array has one element for each Op.
	}
	return names
}()

// messages makes a message of each run, or of each row. Only our own output is given their origins.
func messages(batch *feed.Batch, delivery *change.Delivery, f *feed.Feed) service.MessageBatch {
	pack, numbered, judged := f.Pack, f.Numbered(), f.JudgesDrops()
	var out service.MessageBatch
	for _, run := range batch.Runs {
		var database, table any = run.Shape.Table.Database, run.Shape.Table.Name
		add := func(body []byte, origin *change.Origin, ops []change.Op) {
			m := service.NewMessage(body)
			if numbered {
				m = shim.WithOrigin(m, origin)
			}
			m.MetaSetMut("database", database)
			m.MetaSetMut("table", table)
			if !slices.ContainsFunc(ops, func(op change.Op) bool { return op != ops[0] }) {
				m.MetaSetMut("operation", operations[ops[0]])
			}
			out = append(out, m)
		}
		if pack {
			origin := delivery.Place(run.Origin)
			body := run.Lines
			if run.Block != nil {
				body = run.Block
			}
			add(slices.Clip(body), &origin, run.Ops)
			continue
		}
		out = slices.Grow(out, len(run.Ops))
		origins := make([]change.Origin, len(run.Ops))
		one := run.Origin
		one.Count, one.Ops = 1, nil
		for i, row := range run.Rows() {
			if i > 0 && run.Paired() {
				// The output takes the two as it does the pieces that a processor makes of one message.
				add(row, &origins[0], run.Ops[i:i+1])
				continue
			}
			if judged && !run.Paired() {
				one.Row = row
			}
			origins[i] = delivery.Place(one)
			add(row, &origins[i], run.Ops[i:i+1])
			one.Seq++
		}
	}
	return out
}
