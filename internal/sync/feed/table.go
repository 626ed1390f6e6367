package feed

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

// numbering is one of a table's streams.
type numbering struct {
	table  *table
	stream *change.Stream
	// position is current, checkpointed is as of the last checkpoint, and saved as of the last durable one.
	position, checkpointed, saved position
	// dirty says that position has changed since the last checkpoint.
	dirty bool
	// sent is the number after the last that was put in a batch. A replay's changes below it are not sent again.
	sent uint64
	// watermark is the number below which every change has been acknowledged.
	watermark uint64
	// run is the stream's latest in the open batch.
	run *Run
}

// table is one source table: the state of its sync, and the numbering of its changes.
type table struct {
	name change.Table
	// state is the machine's, and shown the last that it had before the reader restarted.
	state, shown tablestate.State
	// shape and target are what the reader and the output last said of the table. They are valid once it is announced.
	shape  *change.Shape
	target Opened
	// trouble is set while the table needs a person.
	trouble *status.Trouble

	// The embedded numbering is the live stream.
	numbering
	// load is the stream of a load, attempt this run's part in that, and windows those that are open on the table.
	load    numbering
	attempt *attempt
	windows load.Windows
	// latest is the last attempt that was begun, whose rows may still be in flight.
	latest *attempt
	// nextSwap is when a swap that has failed so many times is tried again.
	nextSwap    time.Time
	failedSwaps int

	// reserved says that a goroutine other than the log's has the table or is about to, and paused that no row is taken.
	reserved, paused bool
	// runSize is a guess at the size of the table's next run.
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

// handle is the only way in which a table's state changes.
func (t *table) handle(event tablestate.Event) {
	t.state = tablestate.Next(t.state, event)
	if event != tablestate.Restarted {
		t.shown = t.state
	}
}

// mayHoldHistory reports whether a reload could remove rows that only the target has. Keeps alone does not tell, since
// the target may have been empty when it was opened.
func (t *table) mayHoldHistory() bool {
	return t.position.History && (t.target.Keeps || t.target.Append)
}

// hasLoad reports whether a load has begun, in any run, whose stream is not yet the live one.
func (t *table) hasLoad() bool { return t.load.position.Generation != "" }

// awaitsSwap reports whether a load into a replacement has ended.
func (t *table) awaitsSwap() bool { return t.hasLoad() && !t.load.position.Loading }

func (t *table) streams() [2]*numbering { return [...]*numbering{&t.numbering, &t.load} }

// tables numbers the changes of each table that the pipeline has ever read.
//
// Numbers count from zero within a generation. A replay of the log gives each change of the live stream the number that
// it had before, which is how the writer knows it for a replay. A load mixes its rows with logged changes in an order
// that no replay repeats. So it has a stream of its own, which starts a new generation at each attempt, and becomes the
// live one when the load is over.
type tables struct {
	*shared
	all map[change.Table]*table
	// dirty lists the streams that the next checkpoint must record.
	dirty []*numbering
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
		t = &table{name: name, state: tablestate.Unannounced, shown: tablestate.Unannounced}
		t.numbering = numbering{table: t, checkpointed: start, saved: start}
		t.load = numbering{table: t}
		ts.seek(&t.numbering, start)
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
			t.load.checkpointed, t.load.saved = saved.Loads[database][name], saved.Loads[database][name]
		}
	}
	ts.rewind()
}

// rewind returns every table to the last checkpoint, ahead of a run of the reader. Nothing is in flight.
func (ts *tables) rewind() {
	ts.dirty = ts.dirty[:0]
	for _, t := range ts.all {
		t.handle(tablestate.Restarted)
		t.endAttempt()
		t.target = Opened{}
		frozen := t.position.Frozen && t.position.Generation == t.checkpointed.Generation
		for _, n := range t.streams() {
			n.dirty = false
			ts.seek(n, n.checkpointed)
		}
		// A replay cannot thaw a table: its rows may have been removed.
		if frozen {
			ts.freeze(t)
		}
		if t.load.position.Loading {
			ts.renumber(t, t.load.position)
		}
		// A table that is no longer selected misses changes from now on, and needs a reload if it comes back.
		if !ts.Tables.Has(t.name) {
			ts.setTarget(t, tablestate.NoTarget)
		}
	}
}

// seek moves a numbering to a position, and to a new stream if that is of another generation.
func (ts *tables) seek(n *numbering, at position) {
	n.position = at
	if n.stream == nil || n.stream.Generation != at.Generation || n.stream.Replacement != at.Replacement {
		n.stream = &change.Stream{
			Pipeline: ts.Pipeline, Name: n.table.name.Qualified(), Generation: at.Generation, Epoch: ts.epoch, Replacement: at.Replacement,
		}
		n.sent, n.watermark, n.run = at.Next, at.Next, nil
	}
}

// newGeneration returns one that no process has used.
func (ts *tables) newGeneration() string {
	ts.generations++
	return fmt.Sprintf("%x.%d", ts.epoch, ts.generations)
}

// renumber gives a table's load a new generation, in which it goes on from an earlier one.
func (ts *tables) renumber(t *table, from position) {
	from.Generation, from.Next, from.Loading = ts.newGeneration(), 0, true
	ts.seek(&t.load, from)
	ts.touch(&t.load)
}

// promote makes the stream of a load the live one.
func (ts *tables) promote(t *table) {
	at := t.position
	at.Generation, at.Next, at.Rekeyed = t.load.position.Generation, t.load.position.Next, t.load.position.Rekeyed
	at.Frozen, at.Unnumbered = false, false
	if t.load.position.Replacement == "" {
		// Its rows may still be in flight.
		t.position, t.stream, t.sent, t.watermark, t.run = at, t.load.stream, t.load.sent, t.load.watermark, nil
	} else {
		ts.seek(&t.numbering, at)
	}
	t.target.Settled = 0
	ts.dropLoad(t)
	t.handle(tablestate.LoadEnded)
}

// dropLoad forgets a table's load.
func (ts *tables) dropLoad(t *table) {
	t.endAttempt()
	if t.hasLoad() {
		ts.seek(&t.load, position{})
		ts.touch(&t.load)
		ts.touch(&t.numbering)
	}
}

// freeze stops sending a table's live stream.
func (ts *tables) freeze(t *table) {
	t.position.Frozen = true
	ts.touch(&t.numbering)
}

// owe gives up any load of a table, and records that another is needed.
func (ts *tables) owe(t *table, reason tablestate.Reason) {
	ts.dropLoad(t)
	t.position.Owed = reason
	ts.touch(&t.numbering)
}

// touch notes that the next checkpoint must record a stream's position.
func (ts *tables) touch(n *numbering) {
	if !n.dirty {
		n.dirty = true
		ts.dirty = append(ts.dirty, n)
	}
}

// checkpoint adds to positions those that have changed since the last call.
func (ts *tables) checkpoint(positions map[*numbering]position) {
	for _, n := range ts.dirty {
		n.dirty = false
		n.checkpointed = n.position
		positions[n] = n.position
	}
	ts.dirty = ts.dirty[:0]
}

// number returns the number of a stream's next change.
func (ts *tables) number(n *numbering) uint64 {
	ts.touch(n)
	n.position.Next++
	return n.position.Next - 1
}

// setTarget records the ID of the table that holds the changes so far.
func (ts *tables) setTarget(t *table, id string) {
	if t.position.Target != id {
		t.position.Target = id
		ts.touch(&t.numbering)
	}
}

// unloaded reports whether a table is new to the pipeline. The reader loads it unasked, when its turn comes.
func (ts *tables) unloaded(t *table) bool {
	return ts.Snapshot && t.position.Generation == ts.root && t.position.Next == 0
}

// anyAwaitsLoad reports whether a load may be waiting for a checkpoint to become durable.
func (ts *tables) anyAwaitsLoad() bool {
	for _, t := range ts.all {
		if t.state == tablestate.AwaitingReload || t.state.HasTarget() && (ts.unloaded(t) || t.hasLoad() && t.attempt == nil) {
			return true
		}
	}
	return false
}

// replaced reports whether one of a table's targets has been dropped and made again since it was opened.
func (ts *tables) replaced(t *table) bool {
	id := ts.output.ID(t.name)
	return id != "" && id != t.target.ID || t.state != tablestate.AwaitingReload && ts.lostCopy(t)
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
		ts.touch(&t.numbering)
	}
}
