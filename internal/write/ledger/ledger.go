// Package ledger records, in a table's properties, which numbered changes the table has and which process may add more.
// That is what makes writes exactly-once.
//
// The code that skips a replay is Dedup, in replay.go: start there. ledger.go has the stored form, fences old
// processes and checks each commit. redo.go and unread.go deal with the two cases in which a number that the table
// has passed must be written all the same.
package ledger

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Ledger reads and updates the records of streams in one version of a table. It holds that:
//
//  1. A stream's record changes in the same commit as the rows that it lists.
//  2. A stream's epoch is a fencing token. Once a process has committed with one, no process with a lower epoch commits.
//  3. A job is committed only if what it took for new is still new. Admits checks that on every attempt.
type Ledger struct {
	view    *commit.View
	records map[string]*streamsRecord
	// Fenced says that a stream has a new owner or generation, which must be recorded even if no row changes.
	Fenced bool
}

// Open returns the ledger of a version of a table, which is nil if there is no table.
func Open(view *commit.View) *Ledger {
	return &Ledger{view: view, records: map[string]*streamsRecord{}}
}

// Superseded is the error for a stream that a newer process owns.
func Superseded(s *change.Stream) error { return fault.Superseded(s.Pipeline) }

// Of returns the table's state for a stream, and records this process as its owner. If a newer process has written, it
// marks the stream superseded and returns nil.
func (l *Ledger) Of(s *change.Stream) (*State, error) {
	record, err := l.record(s.Pipeline)
	if err != nil {
		return nil, err
	}
	st := record.Streams[s.Name]
	jumped := st != nil && st.Epoch < s.Jump.Epoch
	if jumped {
		if err := l.checkJump(st, s); err != nil {
			return nil, fault.OfPipeline(err)
		}
	}
	switch {
	case st != nil && st.Epoch > s.Epoch:
		s.Supersede()
		return nil, nil
	case st == nil || st.Generation != s.Generation:
		st = &State{Generation: s.Generation, Epoch: s.Epoch, Stored: st != nil && st.Stored}
		record.Streams[s.Name] = st
		l.Fenced = true
	case st.Epoch < s.Epoch:
		st.changeOwner(s.Epoch)
		l.Fenced = true
	}
	if st.above == nil {
		if err := l.complete(st, s); err != nil {
			return nil, err
		}
	}
	if jumped {
		st.jumpTo(s.Jump.To, l.upserts())
	}
	return st, nil
}

// Claim is Of for a commit that holds none of the stream's changes. One that is bound for a replacement leaves the
// table's own numbering as it is.
func (l *Ledger) Claim(s *change.Stream) (*State, error) {
	record, err := l.record(s.Pipeline)
	if err != nil {
		return nil, err
	}
	st := record.Streams[s.Name]
	if s.Replacement == "" || st == nil || st.Epoch > s.Epoch {
		return l.Of(s)
	}
	return l.Of(&change.Stream{Pipeline: s.Pipeline, Name: s.Name, Generation: st.Generation, Epoch: s.Epoch})
}

// Adopt takes over a replacement's state for a stream that has been claimed.
func (l *Ledger) Adopt(replacement *Ledger, s *change.Stream) error {
	st, err := replacement.Of(s)
	if st == nil {
		return cmp.Or(err, Superseded(s))
	}
	streams := l.records[s.Pipeline].Streams
	st.Stored = st.Stored || streams[s.Name].Stored
	streams[s.Name] = st
	return nil
}

// complete fills in a stream's record when it is first asked for.
func (l *Ledger) complete(st *State, s *change.Stream) error {
	st.above = roaring64.New()
	if err := unmarshalBitmap(st.above, st.Above); err != nil {
		return l.damaged(s.Pipeline, err)
	}
	if l.view == nil {
		return nil
	}
	settled, err := owners.Of(l.view.Properties).Watermark(s)
	st.Watermark = max(st.Watermark, settled)
	return err
}

func (l *Ledger) record(pipeline string) (*streamsRecord, error) {
	if r := l.records[pipeline]; r != nil {
		return r, nil
	}
	r := &streamsRecord{Version: streamsVersion, Streams: map[string]*State{}}
	if l.view != nil && l.view.Properties[streamsProperty+pipeline] != "" {
		if err := json.Unmarshal([]byte(l.view.Properties[streamsProperty+pipeline]), r); r.Version > streamsVersion {
			return nil, fault.Refuse("table %s: a newer dlc-connect has recorded its progress there, in format version %d: upgrade this one", l.view.Name, r.Version)
		} else if err != nil {
			return nil, l.damaged(pipeline, err)
		}
	}
	l.records[pipeline] = r
	return r, nil
}

func (l *Ledger) damaged(pipeline string, err error) error {
	return fault.Refuse("table %s: its property %q is damaged (%w): restore it, or unset it and accept that a replay may append rows twice",
		l.view.Name, streamsProperty+pipeline, err)
}

// Admits reports whether the table can take a job's deltas. The watermark is checked again here, because an older
// process writes on until a newer one's first commit:
//
//  1. The newer process stages the changes 100 to 199, with the watermark at 100.
//  2. The older one commits up to 299, and raises the watermark to 300.
//  3. The newer one commits its job, which puts old values back, and then skips the changes that would mend them.
func (l *Ledger) Admits(deltas Deltas) (bool, error) {
	for stream, added := range deltas {
		// An earlier job may have been dropped as superseded, and this one would overtake it.
		if stream.Superseded() {
			return false, nil
		}
		st, err := l.Of(stream)
		if st == nil || added.writesBelow(st.Watermark) || !added.replay.stands(st) {
			return false, err
		}
		if added.fresh.touches(st.above) || st.rowsOf(added.branch).intersects(&added.fresh) {
			return false, nil
		}
	}
	return true, nil
}

// Add records the deltas of a job that Admits has passed.
func (l *Ledger) Add(deltas Deltas) {
	for stream, added := range deltas {
		st, _ := l.Of(stream)
		if st == nil || added.numbers.IsEmpty() {
			continue
		}
		st.offered(stream, added)
		st.Watermark = max(st.Watermark, added.watermark)
		st.End = max(st.End, added.numbers.Maximum()+1)
		st.Stored = true
		st.rowsOf(added.branch).addAll(&added.fresh)
		added.replay.record(st)
		st.above.RemoveRange(0, st.Watermark)
		for _, rows := range st.Rows {
			rows.dropBelow(st.Watermark)
		}
	}
}

// Write puts the records that have been read into a commit's properties.
func (l *Ledger) Write(properties iceberg.Properties) error {
	for pipeline, r := range l.records {
		for _, st := range r.Streams {
			if st.above == nil {
				continue
			}
			maps.DeleteFunc(st.Rows, func(_ string, rows *rowSet) bool { return rows.isEmpty() })
			var err error
			st.Above, err = marshalBitmap(st.above)
			if err != nil {
				return err
			}
		}
		r.Version = streamsVersion
		text, err := json.Marshal(r)
		if err != nil {
			return err
		}
		properties[streamsProperty+pipeline] = string(text)
	}
	return nil
}

// LastEpoch returns the epoch of the newest process that has committed to a table for a source, or 0 if none is
// on record. Epochs follow the clock, so those of different pipelines can be compared.
func LastEpoch(t *lake.Table, source change.Table) uint64 {
	book := Open(&commit.View{Table: t, Properties: t.Metadata.Properties()})
	record, err := book.record(source.Server)
	if err != nil || record.Streams[source.Qualified()] == nil {
		return 0
	}
	return record.Streams[source.Qualified()].Epoch
}

// A table has one such property for each pipeline that writes numbered changes to it. It is set in the commit
// that stores them, and being a property it outlives the snapshot.
const (
	streamsProperty = owners.StreamsPrefix
	streamsVersion  = 2
)

type streamsRecord struct {
	Version int               `json:"version"`
	Streams map[string]*State `json:"streams"`
}

// State is what a table has of one stream. A new generation of the stream starts a new State.
type State struct {
	Generation string `json:"generation,omitempty"`
	Epoch      uint64 `json:"epoch"`
	// Every number below Watermark is dealt with, and none from End on is stored.
	Watermark uint64 `json:"floor,omitempty"`
	End       uint64 `json:"end,omitempty"`
	// Rows holds the stored rows from Watermark on, by the branch of the output that wrote them.
	Rows map[string]*rowSet `json:"rows,omitempty"`
	// Above holds numbers from Watermark on whose rows are all stored, as a portable 64-bit Roaring bitmap. Only version 1
	// added to it, so it empties as the watermark rises.
	Above []byte `json:"above,omitempty"`
	// Inherited is End as the owner found it. An upsert table writes again the rows that it holds from RedoFrom up
	// to there, and Rows lacks those below Unlisted, which version 1 wrote. See redo.go.
	Inherited uint64  `json:"inherited,omitempty"`
	RedoFrom  *uint64 `json:"redo_from,omitempty"`
	Unlisted  uint64  `json:"unlisted,omitempty"`
	// Unread lists, in order, the numbers that the table has passed and was never offered. See unread.go.
	Unread []unread `json:"unread,omitempty"`
	// Stored says that some generation has stored a change.
	Stored bool `json:"stored,omitempty"`

	above *roaring64.Bitmap
}

// rowsOf returns the rows that one output has stored.
func (st *State) rowsOf(branch string) *rowSet {
	if st.Rows == nil {
		st.Rows = map[string]*rowSet{}
	}
	if st.Rows[branch] == nil {
		st.Rows[branch] = &rowSet{}
	}
	return st.Rows[branch]
}

// Contains reports whether the output on a branch is known to have dealt with a row.
func (st *State) Contains(branch string, id part.RowID) bool {
	return id.Number < st.Watermark || st.above.Contains(id.Number) || st.rowsOf(branch).has(id)
}

// AdvanceTo records that every row of the stream up to and including one is dealt with. Later rows of the same
// message share its number, so the watermark stops at that number.
func (st *State) AdvanceTo(branch string, id part.RowID) {
	st.Watermark = max(st.Watermark, id.Number)
	st.End = max(st.End, id.Number+1)
	st.rowsOf(branch).add(id.Number, span{0, id.Piece + 1})
}
