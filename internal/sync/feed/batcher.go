package feed

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

const (
	// batchCost closes a batch: about 1 MiB of packed rows, or some thousand single ones.
	batchCost = 1 << 20
	// linger is how long a batch waits to fill.
	linger = 20 * time.Millisecond
	// messageCost is about what Benthos holds in memory for a message, beside its body.
	messageCost = 600
)

// batcher numbers changes, and gathers them in the open batch until that is sealed and queued for Next.
type batcher struct {
	*shared
	tables *tables
	window *window
	// open is nil until a row comes.
	open *Batch
}

// addChange adds a change as one row or two. How many numbers it takes depends only on the change and on whether
// the table is an append table, so a replay is numbered as before even if the processors have changed.
func (b *batcher) addChange(t *table, c change.Change) {
	rekeyed := c.Before != nil && !c.KeyKept
	switch {
	case rekeyed && !t.target.Append:
		b.addRows(t, c.Shape, row{change.Delete, c.Before})
		b.addRows(t, c.Shape, row{change.Insert, c.Row})
	case rekeyed && t.target.Audit:
		b.addRows(t, c.Shape, row{change.Delete, c.Before}, row{change.Insert, c.Row})
	case c.Before != nil && t.target.OldRows:
		b.addRows(t, c.Shape, row{change.UpdateBefore, c.Before}, row{change.Update, c.Row})
	default:
		b.addRows(t, c.Shape, row{c.Op, c.Row})
	}
}

// row is one line of a run.
type row struct {
	op   change.Op
	json []byte
}

// addRows gives one row or a pair a number and, unless the output is known to have it, puts it in the open batch.
func (b *batcher) addRows(t *table, shape *change.Shape, rows ...row) {
	seq := b.tables.number(t)
	if seq < t.sent {
		// The reader has reconnected or restarted, and is reading again what the output already has.
		return
	}
	t.sent = seq + 1
	if b.open == nil {
		b.begin()
	}
	cost := 0
	for _, r := range rows {
		cost += len(r.json) + 1
	}
	run := t.run
	if len(rows) > 1 || !b.extends(run, shape, rows[0].op, seq) {
		run = &Run{table: t}
		run.Origin = change.Origin{Shape: shape, Stream: t.stream, Seq: seq, Watermark: t.watermark}
		run.Lines = make([]byte, 0, max(cost, t.runSize))
		t.runSize = 0
		b.open.Runs = append(b.open.Runs, run)
		t.run = run
		t.inFlight++
	}
	if !b.Pack || run.Count == 0 {
		cost += messageCost * len(rows)
	}
	for _, r := range rows {
		start := len(run.Lines)
		run.Lines = append(append(run.Lines, r.json...), '\n')
		flatten(run.Lines[start : start+len(r.json)])
		run.Ops = append(run.Ops, r.op)
	}
	run.Count++
	b.open.cost += cost
	b.window.cost += cost
	if b.open.cost >= batchCost {
		b.seal()
	}
}

// flatten puts JSON on one line. A line end in it can only be white space.
func flatten(row []byte) {
	for i := bytes.IndexByte(row, '\n'); i >= 0; i = bytes.IndexByte(row, '\n') {
		row[i] = ' '
		row = row[i:]
	}
}

// extends reports whether a row can join its table's latest run.
func (b *batcher) extends(run *Run, shape *change.Shape, op change.Op, seq uint64) bool {
	switch {
	case run == nil || run.Shape != shape || run.Paired() || run.Seq+run.Count != seq:
		return false
	case !b.Pack:
		// Single rows keep the source's order across tables too.
		return run == b.open.Runs[len(b.open.Runs)-1]
	default:
		// Another output has only the `operation` metadata to go by.
		return b.Numbered() || run.Ops[0] == op
	}
}

// begin opens a batch. It joins the window at once, so that no checkpoint can pass its rows.
func (b *batcher) begin() {
	b.open = &Batch{began: time.Now()}
	b.window.batches = append(b.window.batches, b.open)
	time.AfterFunc(linger, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sealIfDue()
	})
}

// sealIfDue seals the open batch if it has lingered. While others wait to be taken, that would only make it smaller.
func (b *batcher) sealIfDue() {
	if b.open != nil && time.Since(b.open.began) >= linger && !b.window.queue.Ready() {
		b.seal()
	}
}

// seal makes the open batch available to Next.
func (b *batcher) seal() {
	if b.open == nil {
		return
	}
	for _, run := range b.open.Runs {
		t := run.table
		t.run = nil
		// A table that filled a batch alone is likely to fill the next.
		if len(b.open.Runs) == 1 && b.open.cost >= batchCost {
			t.runSize = min(len(run.Lines), batchCost) * 33 / 32
		}
	}
	b.window.queue.Push(b.open)
	b.open = nil
}

// drain waits until none of the tables' rows is in flight.
func (b *batcher) drain(ctx context.Context, tables ...*table) error {
	idle := func() bool { return !slices.ContainsFunc(tables, func(t *table) bool { return t.inFlight > 0 }) }
	if !idle() {
		b.seal()
	}
	return b.await(ctx, idle)
}
