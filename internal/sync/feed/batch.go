package feed

import (
	"bytes"
	"context"
	"iter"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

const (
	// batchCost closes a batch: about 1 MiB of packed rows, or some thousand single ones.
	batchCost = 1 << 20
	// linger is how long a batch waits to fill.
	linger = 20 * time.Millisecond
	// messageCost is about what Benthos holds in memory for a message, beside its body.
	messageCost = 600
)

// Batch is what one read of the input returns.
type Batch struct {
	Runs []*Run

	cost     int
	began    time.Time
	acked    bool
	failures int
	// mark is the last checkpoint made before the next batch began.
	mark *mark
	// delivery is the one that was acknowledged, if what became of its rows is to be judged.
	delivery *change.Delivery
	// misses are yet to be looked up.
	misses []miss
	// lingers says that the rows count as in flight until they are judged, so that their tables stay as they are.
	lingers bool
}

// Run is rows of one table that have consecutive numbers, or else an update's old row and new row, which share
// one. Its Origin describes it as one packed message.
type Run struct {
	change.Origin
	// Lines is the rows as JSON Lines.
	Lines []byte

	table *table
}

// Paired reports whether the run is an update's old row and new row.
func (r *Run) Paired() bool { return uint64(len(r.Ops)) > r.Count }

// Rows yields each row's index in the run and its JSON.
func (r *Run) Rows() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		i := 0
		for line := range bytes.Lines(r.Lines) {
			end := len(line) - 1
			if !yield(i, line[:end:end]) {
				return
			}
			i++
		}
	}
}

// Emit implements source.Feed.
func (f *Feed) Emit(ctx context.Context, c change.Change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cost >= f.budget || f.stopped != nil {
		f.seal()
		if err := f.await(ctx, func() bool { return f.cost < f.budget }); err != nil {
			return err
		}
	}
	t := f.tables[c.Shape.Table]
	if t == nil || !t.announced {
		return fault.Refuse("read a row of %s before its definition", c.Shape.Table.Qualified())
	}
	if t.target.Skip {
		return nil
	}
	if c.Op != change.Load {
		f.changes++
	} else if t.load != nil {
		t.load.rows++
		if t.load.Resume {
			// An earlier attempt may have stored the row, so it must not simply be appended.
			c.Op = change.Insert
		}
	}
	if t.target.TakesOnce() && (c.Op == change.Update || c.Op == change.Delete) {
		t.position.History = true
	}
	f.addChange(t, c)
	return nil
}

// addChange adds a change as one row or two. How many numbers it takes depends only on the change and on whether
// the table is an append table, so a replay is numbered as before even if the processors have changed.
func (f *Feed) addChange(t *table, c change.Change) {
	rekeyed := c.Before != nil && !c.KeyKept
	switch {
	case rekeyed && !t.target.Append:
		f.addRows(t, c.Shape, row{change.Delete, c.Before})
		f.addRows(t, c.Shape, row{change.Insert, c.Row})
	case rekeyed && t.target.Audit:
		f.addRows(t, c.Shape, row{change.Delete, c.Before}, row{change.Insert, c.Row})
	case c.Before != nil && t.target.OldRows:
		f.addRows(t, c.Shape, row{change.UpdateBefore, c.Before}, row{change.Update, c.Row})
	default:
		f.addRows(t, c.Shape, row{c.Op, c.Row})
	}
}

// row is one line of a run.
type row struct {
	op   change.Op
	json []byte
}

// addRows gives one row or a pair a number and, unless the output is known to have it, puts it in the open batch.
func (f *Feed) addRows(t *table, shape *change.Shape, rows ...row) {
	seq := f.number(t)
	if seq < t.sent {
		return
	}
	t.sent = seq + 1
	if f.open == nil {
		f.begin()
	}
	cost := 0
	for _, r := range rows {
		cost += len(r.json) + 1
	}
	run := t.run
	if len(rows) > 1 || !f.extends(run, shape, rows[0].op, seq) {
		run = &Run{table: t}
		run.Origin = change.Origin{Shape: shape, Stream: t.stream, Seq: seq, Watermark: t.floor}
		run.Lines = make([]byte, 0, max(cost, t.runSize))
		t.runSize = 0
		f.open.Runs = append(f.open.Runs, run)
		t.run = run
		t.inFlight++
	}
	if !f.Pack || run.Count == 0 {
		cost += messageCost * len(rows)
	}
	for _, r := range rows {
		start := len(run.Lines)
		run.Lines = append(append(run.Lines, r.json...), '\n')
		flatten(run.Lines[start : start+len(r.json)])
		run.Ops = append(run.Ops, r.op)
	}
	run.Count++
	f.open.cost += cost
	f.cost += cost
	if f.open.cost >= batchCost {
		f.seal()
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
func (f *Feed) extends(run *Run, shape *change.Shape, op change.Op, seq uint64) bool {
	switch {
	case run == nil || run.Shape != shape || run.Paired() || run.Seq+run.Count != seq:
		return false
	case !f.Pack:
		// Single rows keep the source's order across tables too.
		return run == f.open.Runs[len(f.open.Runs)-1]
	default:
		// Another output has only the `operation` metadata to go by.
		return f.Numbered() || run.Ops[0] == op
	}
}

func (f *Feed) begin() {
	batch := &Batch{began: time.Now()}
	f.open = batch
	f.unacked = append(f.unacked, batch)
	time.AfterFunc(linger, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		// While others wait to be taken, sealing this one would only make it smaller.
		if f.open == batch && f.due() < 0 {
			f.seal()
		}
	})
}

// seal makes the open batch available to Next.
func (f *Feed) seal() {
	if f.open == nil {
		return
	}
	for _, run := range f.open.Runs {
		t := run.table
		t.run = nil
		// A table that filled a batch alone is likely to fill the next.
		if len(f.open.Runs) == 1 && f.open.cost >= batchCost {
			t.runSize = min(len(run.Lines), batchCost) * 33 / 32
		}
	}
	f.sealed = append(f.sealed, f.open)
	f.open = nil
	f.changed.Broadcast()
}
