package feed

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

// Batch is what one read of the input returns.
type Batch struct {
	Runs []*Run

	ack.Status
	// cost is the memory that the batch takes, and loadCost the part of that for loaded rows.
	cost, loadCost int
	began          time.Time
	// due says that the batch has lingered for long enough.
	due bool
	// checkpoint is the last that was made before the next batch began.
	checkpoint *checkpoint

	// delivery is the one that was acknowledged, if what became of its rows is to be judged.
	delivery *change.Delivery
	// misses are yet to be looked up.
	misses []miss
	// pinsTables says that the rows count as in flight until they are judged, so that their tables stay as they are.
	pinsTables bool
}

// submit marks the batch as one whose acknowledged delivery is to be judged.
func (b *Batch) submit(delivery *change.Delivery) {
	b.delivery = delivery
	b.pinsTables = slices.ContainsFunc(b.Runs, func(run *Run) bool { return slices.ContainsFunc(run.Ops, hasStoredRow) })
}

// releaseTables stops counting the batch's rows as in flight.
func (b *Batch) releaseTables() {
	for _, run := range b.Runs {
		run.table.inFlight--
		if run.attempt != nil {
			run.attempt.stored += int64(run.loaded)
		}
	}
}

// Run is rows of one table that have consecutive numbers, or else an update's old row and new row, which share
// one. Its Origin describes it as one packed message.
type Run struct {
	change.Origin
	// Lines is the rows as JSON Lines, unless they are typed and so in Block.
	Lines []byte

	table *table
	// loaded counts the rows that attempt has read.
	attempt *attempt
	loaded  int
	// transaction is the last that has added to the run, and before what the run held until then.
	transaction uint64
	before      extent
}

// markCost is about the memory of a change.Mark.
const markCost = 64

// mark records the position of the change with a number, unless it is that of the one before. It returns the cost.
func (r *Run) mark(seq uint64, position string) int {
	last := ""
	if len(r.Marks) > 0 {
		last = r.Marks[len(r.Marks)-1].Position
	}
	if position == last {
		return 0
	}
	r.Marks = append(r.Marks, change.Mark{Seq: seq, Position: position})
	return markCost
}

// extent is how much a run holds.
type extent struct {
	size, rows int
	count      uint64
}

func (r *Run) extent() extent { return extent{r.size(), len(r.Ops), r.Count} }

// truncate takes the run back to an earlier extent.
func (r *Run) truncate(to extent) {
	r.Lines, r.Block = r.Lines[:min(len(r.Lines), to.size)], r.Block[:min(len(r.Block), to.size)]
	r.Ops, r.Count = r.Ops[:to.rows], to.count
}

func (r *Run) size() int { return len(r.Lines) + len(r.Block) }

// Paired reports whether the run is an update's old row and new row.
func (r *Run) Paired() bool { return uint64(len(r.Ops)) > r.Count }

// Rows yields each row's index in the run and its JSON. It is not for typed rows, which only travel packed.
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
