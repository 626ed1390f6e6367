package feed

import (
	"context"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// table is the numbering of one source table's changes.
type table struct {
	name   change.Table
	stream *change.Stream
	// position is current, marked is as of the last checkpoint, and saved as of the last durable one.
	position      position
	marked, saved position
	moved         bool
	// Rows numbered below sent are not sent again, and those below floor have been acknowledged.
	sent, floor uint64

	announced bool
	target    Opened
	load      *load

	// run is the table's latest in the open batch, and runSize a guess at the size of its next.
	run     *Run
	runSize int
	// inFlight counts the runs that are not acknowledged.
	inFlight int
}

// noTarget is the Target of a table whose changes have been passed over.
const noTarget = "none"

func (f *Feed) table(name change.Table) *table {
	t := f.tables[name]
	if t == nil {
		t = &table{name: name, marked: position{Generation: f.root}}
		t.saved = t.marked
		f.place(t, t.marked)
		f.tables[name] = t
	}
	return t
}

// place moves a table to a position, and to a new stream if that is of another generation.
func (f *Feed) place(t *table, at position) {
	t.position = at
	if t.stream == nil || t.stream.Generation != at.Generation {
		t.stream = &change.Stream{Pipeline: f.Pipeline, Name: t.name.Qualified(), Generation: at.Generation, Epoch: f.epoch}
		t.sent, t.floor = at.Next, at.Next
	}
}

// renumber starts a generation that no process has used.
func (f *Feed) renumber(t *table) {
	f.generations++
	next := position{Generation: fmt.Sprintf("%x.%d", f.epoch, f.generations), Target: t.position.Target}
	// The load that follows empties a lone output's table. One among several may keep its history.
	if f.copies(t) != nil {
		next.History, next.Synced, next.Copies = t.position.History, t.position.Synced, t.position.Copies
	}
	f.place(t, next)
	f.move(t)
}

// move notes that the next checkpoint must record the table's position.
func (f *Feed) move(t *table) {
	if !t.moved {
		t.moved = true
		f.moved = append(f.moved, t)
	}
}

func (f *Feed) number(t *table) uint64 {
	f.move(t)
	t.position.Next++
	return t.position.Next - 1
}

// unlocked calls the output, which may be slow, while other tables' rows flow on.
func (f *Feed) unlocked(call func()) {
	f.mu.Unlock()
	defer f.mu.Lock()
	call()
}

// Announce implements source.Feed.
func (f *Feed) Announce(ctx context.Context, shape *change.Shape) (source.Handling, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.table(shape.Table)
	err := f.drain(ctx, t)
	if err != nil {
		return source.Handling{}, err
	}
	var opened Opened
	stream, seq := t.stream, t.position.Next
	f.unlocked(func() {
		if opened, err = f.output.Open(ctx, stream, seq, shape); err == nil {
			err = f.Identity.refuseTwins(ctx, shape.Table, opened.Namesakes)
		}
	})
	if err != nil {
		return source.Handling{}, err
	}
	opened.Reload = f.missed(t, &opened)
	return f.adopt(t, opened), nil
}

// missed reports whether the target lacks changes that have been read. The old target stays in the position
// until the load begins, so that a crash cannot lose the reload.
func (f *Feed) missed(t *table, opened *Opened) bool {
	if !f.Snapshot || opened.Skip || t.position.Target == "" || t.position.Target == opened.ID && !f.lostCopy(t) {
		return false
	}
	// What one output keeps is no reason to leave another without its rows.
	opened.Keeps = opened.Keeps && (f.copies(t) == nil || opened.Append && t.position.Target == noTarget)
	f.Log.Info("The target is new or has missed changes", "table", t.name.Qualified())
	return true
}

func (f *Feed) adopt(t *table, opened Opened) source.Handling {
	switch {
	case opened.Reload && opened.Keeps && t.position.History:
		opened.Reload = false
		f.Log.Warn("The table is not loaded again, since its target holds rows that the source has lost. "+
			"To load it afresh, drop the target or route the table to a new name", "table", t.name.Qualified())
	case opened.Reload:
		f.Log.Info("The table will be loaded again", "table", t.name.Qualified())
	}
	if opened.Skip {
		opened.ID = noTarget
	}
	opened.Handling = f.withOldRows(opened.Handling)
	t.announced, t.target = true, opened
	t.sent = max(t.sent, opened.Settled)
	t.floor = max(t.floor, opened.Settled)
	if !opened.Reload && t.position.Target != opened.ID {
		t.position.Target = opened.ID
		f.move(t)
	}
	if !opened.Reload && !opened.Skip {
		f.noteCopies(t)
	}
	return opened.Handling
}

// Drain implements source.Feed.
func (f *Feed) Drain(ctx context.Context, name change.Table) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.drain(ctx, f.table(name))
}

// BeginLoad implements source.Feed. Rows come in a different order each time, so a load has its own generation.
func (f *Feed) BeginLoad(ctx context.Context, l source.Load) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.table(l.Shape.Table)
	if t.target.Skip {
		return nil
	}
	if l.Resume && t.target.TakesOnce() {
		return fault.Refuse("resume the load of %s: it would double rows of an append table", t.name.Qualified())
	}
	err := f.drain(ctx, t)
	if err != nil {
		return err
	}
	used := t.position.Generation != f.root || t.position.Next > 0
	t.position.Synced = t.position.Synced || t.position.Next > 0 && !t.position.Loading
	f.renumber(t)
	switch {
	case l.Resume:
	case f.Numbered():
		err = f.clear(ctx, t, l.Shape)
	case used:
		err = f.sendTruncate(ctx, t, l.Shape)
	}
	if err != nil {
		return err
	}
	t.position.Loading, t.position.Target, t.target.Reload = true, t.target.ID, false
	t.position.History = false
	f.noteCopies(t)
	f.move(t)
	t.load = &load{Load: l, began: time.Now()}
	if !f.lost.IsZero() {
		f.lost, f.tailing = time.Time{}, true
	}
	f.Log.Debug("Loading a table", "table", t.name.Qualified(), "resumed", l.Resume)
	return nil
}

// EndLoad implements source.Feed.
func (f *Feed) EndLoad(name change.Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.table(name); t.load != nil {
		f.Log.Info("Read all the rows of a table", "table", name.Qualified(), "rows", t.load.rows, "rows_per_second", t.load.rate())
		t.load, t.position.Loading = nil, false
		f.move(t)
	}
}
