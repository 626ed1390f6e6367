package feed

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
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
	old := func(op change.Op) row { return row{op, c.Before, c.Typed} }
	now := func(op change.Op) row { return row{op, c.Row, c.Typed} }
	switch {
	case rekeyed && !t.target.Append:
		b.addRows(t, c.Shape, old(change.Delete))
		b.addRows(t, c.Shape, now(change.Insert))
	case rekeyed && t.target.Audit:
		b.addRows(t, c.Shape, old(change.Delete), now(change.Insert))
	case c.Before != nil && t.target.OldRows:
		b.addRows(t, c.Shape, old(change.UpdateBefore), now(change.Update))
	default:
		b.addRows(t, c.Shape, now(c.Op))
	}
}

// row is one row of a run: a typed.Row, or else JSON.
type row struct {
	op    change.Op
	bytes []byte
	typed bool
}

// keepsTyped reports whether typed rows are sent as they are.
func (b *batcher) keepsTyped() bool { return b.Typed && b.Numbered() }

// addRows gives one row or a pair a number and, unless the output is known to have it, puts it in the open batch.
func (b *batcher) addRows(t *table, shape *change.Shape, rows ...row) {
	seq := b.tables.number(t)
	if seq < t.sent {
		// The reader has reconnected or restarted, and is reading again what the output already has.
		return
	}
	t.sent = seq + 1
	inBlock := rows[0].typed && b.keepsTyped()
	run := t.run
	cost := 0
	if len(rows) > 1 || !b.extends(run, shape, rows[0].op, seq) || inBlock != (run.Block != nil) {
		run = b.startRun(t, shape, seq)
		if room := make([]byte, 0, t.runSize); inBlock {
			run.Block = room
		} else {
			run.Lines = room
		}
		t.run, t.runSize = run, 0
	}
	if !b.Pack || run.Count == 0 {
		cost = messageCost * len(rows)
	}
	before := run.size()
	for _, r := range rows {
		b.appendRow(run, r)
	}
	run.Count++
	b.charge(cost + run.size() - before)
}

func (b *batcher) appendRow(run *Run, r row) {
	run.Ops = append(run.Ops, r.op)
	switch {
	case run.Block != nil:
		run.Block = typed.Block(run.Block).Append(r.bytes)
	case r.typed:
		run.Lines = append(run.table.printerOf(run.Shape).Append(run.Lines, r.bytes), '\n')
	default:
		start := len(run.Lines)
		run.Lines = append(run.Lines, r.bytes...)
		flatten(run.Lines[start:])
		run.Lines = append(run.Lines, '\n')
	}
}

// addBlock numbers so many typed rows, which have one operation. Where it can, it makes a run of the block itself.
func (b *batcher) addBlock(t *table, shape *change.Shape, op change.Op, block typed.Block, rows int) {
	if !b.keepsTyped() || t.position.Next < t.sent || rows == 0 {
		for r := range block.Rows() {
			b.addRows(t, shape, row{op, r, true})
		}
		return
	}
	run := b.startRun(t, shape, b.tables.number(t))
	run.Block, run.Count, run.Ops = block, uint64(rows), slices.Repeat([]change.Op{op}, rows) //nolint:gosec // A count is not negative.
	t.position.Next = run.Seq + run.Count
	t.sent, t.run = t.position.Next, nil
	b.charge(cap(block) + messageCost)
}

// startRun adds an empty run to the open batch.
func (b *batcher) startRun(t *table, shape *change.Shape, seq uint64) *Run {
	if b.open == nil {
		b.begin()
	}
	run := &Run{table: t, Origin: change.Origin{Shape: shape, Stream: t.stream, Seq: seq, Watermark: t.watermark}}
	b.open.Runs = append(b.open.Runs, run)
	t.inFlight++
	return run
}

// charge counts memory that the open batch has taken, and seals the batch if it is full.
func (b *batcher) charge(cost int) {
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
		// A table that filled a batch alone, row by row, is likely to fill the next.
		if len(b.open.Runs) == 1 && b.open.cost >= batchCost && t.run == run {
			t.runSize = min(run.size(), batchCost) * 33 / 32
		}
		t.run = nil
	}
	b.window.queue.Push(b.open)
	b.open = nil
}

// hurry sends the open batch, and has the output commit the tables' rows so far without waiting for more.
func (b *batcher) hurry(tables ...*table) {
	for _, t := range tables {
		t.stream.Await(t.sent)
	}
	b.seal()
}

// hurryAll is hurry for every table that has rows in flight.
func (b *batcher) hurryAll() {
	for _, batch := range b.window.batches {
		for _, run := range batch.Runs {
			b.hurry(run.table)
		}
	}
}

// drain waits until none of the tables' rows is in flight.
func (b *batcher) drain(ctx context.Context, tables ...*table) error {
	idle := func() bool { return !slices.ContainsFunc(tables, func(t *table) bool { return t.inFlight > 0 }) }
	if !idle() {
		b.hurry(tables...)
	}
	return b.await(ctx, idle)
}
