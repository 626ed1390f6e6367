package feed

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

// table is one source table: the state of its sync, and the numbering of its changes.
type table struct {
	name  change.Table
	state tablestate.State
	// target is what the output last said of the table. It is valid once the table is announced.
	target Opened
	// load is nil unless one is being read.
	load *load

	stream *change.Stream
	// position is current, checkpointed is as of the last checkpoint, and saved as of the last durable one.
	position, checkpointed, saved position
	// dirty says that position has changed since the last checkpoint.
	dirty bool
	// sent is the number after the last that was put in a batch. A replay's changes below it are not sent again.
	sent uint64
	// watermark is the number below which every change has been acknowledged.
	watermark uint64

	// run is the table's latest in the open batch, and runSize a guess at the size of its next.
	run     *Run
	runSize int
	// inFlight counts the runs that are not acknowledged.
	inFlight int
	// printer prints the typed rows of the shape that was last printed.
	printer typed.Printer
	printed *change.Shape
}

func (t *table) printerOf(shape *change.Shape) typed.Printer {
	if shape != t.printed {
		t.printer, t.printed = typed.NewPrinter(shape), shape
	}
	return t.printer
}

// countLoaded counts rows of a load, and returns the operation to send them with.
func (t *table) countLoaded(rows int) change.Op {
	if t.load == nil {
		return change.Load
	}
	t.load.rows += int64(rows)
	if t.load.Resume {
		// An earlier attempt may have stored the rows, so they must not simply be appended.
		return change.Insert
	}
	return change.Load
}

// handle is the only way in which a table's state changes.
func (t *table) handle(event tablestate.Event) { t.state = tablestate.Next(t.state, event) }

// tables numbers the changes of each table that the pipeline has ever read.
//
// Numbers count from zero within a generation. A replay of the log gives each change the number that it had before,
// which is how the writer knows it for a replay. A load cannot be replayed in the same order, so each attempt at one
// starts a new generation.
type tables struct {
	*shared
	all map[change.Table]*table
	// dirty lists the tables that the next checkpoint must record.
	dirty []*table
	// epoch is the fencing token of this process's claim.
	epoch uint64
	// root is the generation of a table that has never been loaded.
	root string
	// generations counts those that this process has started.
	generations int
}

// get returns a table, which it adds if it is new.
func (ts *tables) get(name change.Table) *table {
	t := ts.all[name]
	if t == nil {
		start := position{Generation: ts.root}
		t = &table{name: name, state: tablestate.Unannounced, checkpointed: start, saved: start}
		ts.seek(t, start)
		ts.all[name] = t
	}
	return t
}

// restore takes up the saved positions.
func (ts *tables) restore(saved state, epoch uint64) {
	ts.epoch = epoch
	ts.root = cmp.Or(saved.Root, fmt.Sprintf("%x", epoch))
	for database, positions := range saved.Tables {
		for name, at := range positions {
			t := ts.get(change.Table{Server: ts.Pipeline, Database: database, Name: name})
			t.checkpointed, t.saved = at, at
		}
	}
	ts.rewind()
}

// rewind returns every table to the last checkpoint, ahead of a run of the reader. Nothing is in flight.
func (ts *tables) rewind() {
	ts.dirty = ts.dirty[:0]
	for _, t := range ts.all {
		t.handle(tablestate.Restarted)
		t.dirty = false
		t.load = nil
		t.target = Opened{}
		ts.seek(t, t.checkpointed)
		if t.position.Loading {
			ts.renumber(t)
		}
		// A table that is no longer selected misses changes from now on, and needs a reload if it comes back.
		if !ts.Tables.Has(t.name) {
			ts.setTarget(t, tablestate.NoTarget)
		}
	}
}

// seek moves a table to a position, and to a new stream if that is of another generation.
func (ts *tables) seek(t *table, at position) {
	t.position = at
	if t.stream == nil || t.stream.Generation != at.Generation {
		t.stream = &change.Stream{Pipeline: ts.Pipeline, Name: t.name.Qualified(), Generation: at.Generation, Epoch: ts.epoch}
		t.sent, t.watermark = at.Next, at.Next
	}
}

// renumber starts a generation that no process has used.
func (ts *tables) renumber(t *table) {
	ts.generations++
	next := position{Generation: fmt.Sprintf("%x.%d", ts.epoch, ts.generations), Target: t.position.Target}
	// The load that follows empties a lone output's table. One among several may keep its history.
	if ts.copies(t) != nil {
		next.History, next.Synced, next.Copies = t.position.History, t.position.Synced, t.position.Copies
	}
	ts.seek(t, next)
	ts.touch(t)
}

// touch notes that the next checkpoint must record the table's position.
func (ts *tables) touch(t *table) {
	if !t.dirty {
		t.dirty = true
		ts.dirty = append(ts.dirty, t)
	}
}

// checkpoint adds to positions those that have changed since the last call.
func (ts *tables) checkpoint(positions map[*table]position) {
	for _, t := range ts.dirty {
		t.dirty = false
		t.checkpointed = t.position
		positions[t] = t.position
	}
	ts.dirty = ts.dirty[:0]
}

// number returns the number of the table's next change.
func (ts *tables) number(t *table) uint64 {
	ts.touch(t)
	t.position.Next++
	return t.position.Next - 1
}

// setTarget records the ID of the table that holds the changes so far.
func (ts *tables) setTarget(t *table, id string) {
	if t.position.Target != id {
		t.position.Target = id
		ts.touch(t)
	}
}

// findReplaced returns a table whose target has been dropped and made again since it was opened, or nil.
// It takes the lock.
func (ts *tables) findReplaced() *table {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for name, t := range ts.all {
		if !t.state.HasTarget() {
			continue
		}
		id := ts.output.ID(name)
		if id != "" && id != t.target.ID || t.state != tablestate.AwaitingReload && ts.lostCopy(t) {
			return t
		}
	}
	return nil
}

// copies is Group.Copies. It returns nil if the pipeline has one output.
func (ts *tables) copies(t *table) map[string]string {
	if group, ok := ts.output.(Group); ok {
		return group.Copies(t.name)
	}
	return nil
}

// lostCopy reports whether one of the other outputs no longer writes the table that it has stored changes in.
func (ts *tables) lostCopy(t *table) bool {
	if t.position.Copies == "" {
		return false
	}
	now := ts.copies(t)
	ids := slices.Collect(maps.Values(now))
	before, _ := url.ParseQuery(t.position.Copies) // recordCopies wrote it.
	for output := range before {
		if _, remains := now[output]; remains && !slices.Contains(ids, before.Get(output)) {
			return true
		}
	}
	return false
}

// recordCopies records which tables of the other outputs hold the changes so far. While a reload is awaited the old
// record stays, since it may be the reason for that.
func (ts *tables) recordCopies(t *table) {
	if !t.state.HasTarget() || t.state == tablestate.AwaitingReload {
		return
	}
	ids := url.Values{}
	for output, id := range ts.copies(t) {
		if id != "" {
			ids.Set(output, id)
		}
	}
	if text := ids.Encode(); text != t.position.Copies {
		t.position.Copies = text
		ts.touch(t)
	}
}
