package feed

import (
	"bytes"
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
//
// A batch is sealed between transactions, and Benthos does not split it, so a commit holds whole transactions. The
// exceptions are a transaction that takes half the window's budget, and one within which the reader waits for the output.
type batcher struct {
	*shared
	tables *tables
	window *window
	// open is nil until a row comes.
	open *Batch
	// inTransaction says that a change has come since the last checkpoint, and transaction counts the checkpoints.
	inTransaction bool
	transaction   uint64
	// pausing counts the goroutines that wait for the transaction to end. The next one waits for them.
	pausing int
	// aside says that the batcher makes one batch of any size, beside the one that the log fills.
	aside bool
}

// addChange adds a change as one row or two. How many numbers it takes depends only on the change and on whether
// the table is an append table, so a replay is numbered as before even if the processors have changed.
func (b *batcher) addChange(n *numbering, c change.Change) {
	t := n.table
	rekeyed := c.Before != nil && !c.KeyKept
	old := func(op change.Op) row { return row{op, c.Before, c.Typed, c.Position} }
	now := func(op change.Op) row { return row{op, c.Row, c.Typed, c.Position} }
	switch {
	case rekeyed && !t.target.Append:
		b.addRows(n, c.Shape, old(change.Delete))
		b.addRows(n, c.Shape, now(change.Insert))
	case rekeyed && t.target.Audit:
		b.addRows(n, c.Shape, old(change.Delete), now(change.Insert))
	case c.Before != nil && t.target.OldRows:
		b.addRows(n, c.Shape, old(change.UpdateBefore), now(change.Update))
	default:
		b.addRows(n, c.Shape, now(c.Op))
	}
}

// row is one row of a run: a typed.Row, or else JSON.
type row struct {
	op    change.Op
	bytes []byte
	typed bool
	// position is as change.Change.Position.
	position string
}

// keepsTyped reports whether typed rows are sent as they are.
func (b *batcher) keepsTyped() bool { return b.Typed && b.Numbered() }

// addRows gives one row or a pair a number and, unless the output is known to have it, puts it in the open batch.
func (b *batcher) addRows(n *numbering, shape *change.Shape, rows ...row) {
	seq := b.tables.number(n)
	// After a reconnection or a restart, the reader reads again what the output already has.
	if seq < n.sent || n.position.Frozen {
		return
	}
	n.sent = seq + 1
	inBlock := rows[0].typed && b.keepsTyped()
	t, run := n.table, n.run
	cost := 0
	if len(rows) > 1 || !b.extends(run, shape, rows[0].op, seq) || inBlock != (run.Block != nil) {
		run = b.startRun(n, shape, seq)
		if room := make([]byte, 0, t.runSize); inBlock {
			run.Block = room
		} else {
			run.Lines = room
		}
		n.run, t.runSize = run, 0
	}
	if run.transaction != b.transaction {
		run.transaction, run.before = b.transaction, run.extent()
	}
	if !b.Pack || run.Count == 0 {
		cost = messageCost * len(rows)
	}
	cost += run.mark(seq, rows[0].position)
	before := run.size()
	for _, r := range rows {
		b.appendRow(run, r)
	}
	run.Count++
	loaded := rows[0].op == change.Load
	if loaded {
		run.attempt = t.attempt
		run.loaded++
	}
	b.charge(cost+run.size()-before, loaded)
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

// addLoaded numbers so many typed rows of a table's load. Where it can, it makes a run of the block itself.
func (b *batcher) addLoaded(t *table, shape *change.Shape, block typed.Block, rows int) {
	n := &t.load
	if !b.keepsTyped() || rows == 0 {
		for r := range block.Rows() {
			b.addRows(n, shape, row{op: change.Load, bytes: r, typed: true})
		}
		return
	}
	run := b.startRun(n, shape, b.tables.number(n))
	run.Block, run.Count, run.Ops = block, uint64(rows), slices.Repeat([]change.Op{change.Load}, rows) //nolint:gosec // A count is not negative.
	run.attempt, run.loaded = t.attempt, rows
	n.position.Next = run.Seq + run.Count
	n.sent, n.run = n.position.Next, nil
	b.charge(cap(block)+messageCost, true)
}

// startRun adds an empty run to the open batch.
func (b *batcher) startRun(n *numbering, shape *change.Shape, seq uint64) *Run {
	if b.open == nil {
		b.begin()
	}
	run := &Run{table: n.table, transaction: b.transaction}
	run.Origin = change.Origin{Shape: shape, Stream: n.stream, Seq: seq, Watermark: n.watermark}
	b.open.Runs = append(b.open.Runs, run)
	n.table.inFlight++
	return run
}

// charge counts memory that the open batch has taken, and seals the batch if it is full.
func (b *batcher) charge(cost int, loaded bool) {
	b.window.charge(b.open, cost, loaded)
	tooLarge := b.open.cost-b.open.loadCost >= b.window.budget/2 && !b.aside
	if b.open.cost >= batchCost && !b.inTransaction || tooLarge {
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
	if b.aside {
		// The newest batch must stay the one that the log adds to.
		b.window.batches = slices.Insert(b.window.batches, 0, b.open)
		return
	}
	b.window.batches = append(b.window.batches, b.open)
	time.AfterFunc(linger, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sealIfDue()
	})
}

// sealIfDue seals the open batch if it has lingered. While others wait to be taken, that would only make it smaller.
func (b *batcher) sealIfDue() {
	if b.open == nil || time.Since(b.open.began) < linger {
		return
	}
	b.open.due = true
	if !b.window.queue.Ready() {
		b.sealIfWhole()
	}
}

// sealIfWhole seals the open batch unless that would split a transaction.
func (b *batcher) sealIfWhole() {
	if !b.inTransaction {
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
		if len(b.open.Runs) == 1 && b.open.cost >= batchCost && (t.run == run || t.load.run == run) {
			t.runSize = min(run.size(), batchCost) * 33 / 32
		}
		t.run, t.load.run = nil, nil
	}
	b.window.send(b.open)
	b.open = nil
}

// endTransaction is called at each checkpoint.
func (b *batcher) endTransaction() {
	b.inTransaction = false
	b.transaction++
	if b.open != nil && (b.open.cost >= batchCost || b.open.due && !b.window.queue.Ready()) {
		b.seal()
	}
	if b.pausing > 0 {
		b.mu.Broadcast()
	}
}

// dropTransaction takes the rows of a transaction that the reader will not finish out of the open batch, and seals it.
// Loaded rows that came meanwhile go too, since no checkpoint covers them.
func (b *batcher) dropTransaction() {
	if b.open != nil && b.inTransaction {
		b.open.Runs = slices.DeleteFunc(b.open.Runs, b.takeBack)
	}
	b.seal()
	b.endTransaction()
}

// takeBack removes the open transaction's rows from a run, and reports whether that leaves none.
func (b *batcher) takeBack(run *Run) (empty bool) {
	if run.transaction != b.transaction {
		return false
	}
	for _, n := range run.table.streams() {
		if n.stream == run.Stream {
			run.truncate(run.before)
			n.sent, n.run = min(n.sent, run.Seq+run.Count), nil
		}
	}
	if run.Count == 0 {
		run.table.inFlight--
	}
	return run.Count == 0
}
