package ledger

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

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
