package fold

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyset"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Input is one job's converted changes, and what folding may ask of their table.
type Input struct {
	convert.Table
	// Parts are all of the job's, Items the changes among them that are to be written, and Shapes the shapes of those.
	Parts  []*part.Part
	Items  []part.Item
	Shapes []*change.Shape
	Chunks []*convert.Chunk
	// SourceKey is the key that the source names, if it does.
	SourceKey []string
	// Queued says that the job heads its table's queue and is being staged again.
	Queued bool
	// Returns says that a failed message is sent again by its input.
	Returns bool

	Dedup  *ledger.Dedup
	Window *order.WindowReader
	Orders *order.History
	// Drained waits for the table's earlier jobs, and returns the table as they leave it. Only after that may Index be used.
	Drained func(context.Context) (*commit.View, error)
	Index   *keyindex.Index
}

// Result is what a job does to its table.
type Result struct {
	// Groups holds the rows of each data file.
	Groups []*datafile.Group
	// slots has an entry for each key, unless the job is a load whose rows are in unfolded.
	slots    []Slot
	unfolded []unfolded
	loadKeys *keyset.Set
	Clears   []Clearing
	// truncates holds the last truncate of each stream, this job's included.
	truncates map[order.TruncateScope]order.Order
	// Txn is nil if the job has nothing to do with durable orders.
	Txn *order.Txn
	// Patched says that some values were read from the table's snapshot, which must then still be current at the commit.
	Patched bool

	// Counts is the changes by operation, and Skipped the replays, which are not among them.
	Counts  [change.Clear + 1]int
	Skipped int
	Bad     badrow.List
	// Deferred says that a part came too early and was failed, so that the job must be staged again without it.
	Deferred bool
}

// Remember tells the table's window of a job that is being queued.
func (r *Result) Remember(window *order.Window) {
	window.Record(r.truncates, len(r.slots), func(i int) []byte { return r.slots[i].Key }, func(i int) *order.Memo {
		if s := &r.slots[i]; s.Changed || s.replayed {
			return &s.memo
		}
		return nil
	})
}

// place sorts the surviving rows into partitions, and notes where each will be.
func (r *Result) place(in *Input) {
	owners := make(map[*vector.Vector][]*Slot, len(in.Chunks))
	for _, c := range in.Chunks {
		owners[c.Batch] = make([]*Slot, c.Batch.Len())
	}
	var last *convert.Chunk
	var byRow []*Slot
	for i := range r.slots {
		if s := &r.slots[i]; s.Live.Chunk != nil {
			if s.Live.Chunk != last {
				last, byRow = s.Live.Chunk, owners[s.Live.Chunk.Batch]
			}
			byRow[s.Live.row] = s
		}
	}
	rows := make([]datafile.Rows, len(in.Chunks))
	for i, c := range in.Chunks {
		byRow := owners[c.Batch]
		rows[i] = datafile.Rows{Batch: c.Batch, Index: slices.DeleteFunc(c.Batch.All(), func(row int32) bool { return byRow[row] == nil })}
	}
	r.Groups = datafile.Split(in.View.Spec, rows)
	for g, group := range r.Groups {
		var position uint32
		for _, rows := range group.Rows {
			byRow := owners[rows.Batch]
			for _, row := range rows.Index {
				byRow[row].Group, byRow[row].Position = int32(g), position
				position++
			}
		}
	}
}

// Append lists the rows of an append table: all of them, but for those that a later Clear in the same job removes.
func (r *Result) Append(in *Input) {
	rows := make([]datafile.Rows, len(in.Chunks))
	for i, c := range in.Chunks {
		rows[i] = datafile.Rows{Batch: c.Batch, Index: c.Batch.All()}
	}
	for i, c := range in.Chunks {
		for _, e := range c.Entries {
			r.Counts[e.Change().Op]++
			if e.Row >= 0 {
				continue
			}
			clear := clearingFor(in.Settings, e.Item, nil)
			r.Clears = append(r.Clears, clear)
			for k, earlier := range in.Chunks[:i+1] {
				gone := make([]bool, earlier.Batch.Len())
				for _, other := range earlier.Entries {
					if other.Item == e.Item {
						break
					}
					if other.Row >= 0 {
						gone[other.Row] = clear.takes(other.Change().Shape)
					}
				}
				rows[k].Index = slices.DeleteFunc(rows[k].Index, func(row int32) bool { return gone[row] })
			}
		}
	}
	r.Groups = datafile.Split(in.View.Spec, rows)
}
