package fold

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

// Slot is what a job does to one key.
type Slot struct {
	Key []byte
	// Chunk and keyRow locate the key's values.
	Chunk  *convert.Chunk
	KeyRow int32
	// Changed says that the stored row, if there is one, goes. It is false if every change came too late.
	Changed bool
	// Loaded says that every change was a row of an initial load.
	Loaded bool
	// replayed says that the memo has taken in a change that the table holds, and recalled that it is the stored one.
	replayed, recalled bool
	// Live is the row that takes its place.
	Live  version
	shape *change.Shape
	memo  order.Memo
	// Group and position say where the row is written.
	Group    int32
	Position uint32
}

// version is a row of a chunk. The zero value stands for no row.
type version struct {
	Chunk *convert.Chunk
	row   int32
	// patch is set if some columns come from an earlier version.
	patch *patch
}

// gone reports whether the job has removed the key's row.
func (s *Slot) gone() bool { return s.Changed && s.Live.Chunk == nil }

func (s *Slot) put(v version, ch *change.Change, o order.Order, older map[int]order.Order) {
	s.Live, s.shape = v, ch.Shape
	s.memo.Order, s.memo.Older = o, older
	s.Changed = true
	s.Loaded = s.Loaded && ch.Op == change.Load
}

func (s *Slot) remove(o order.Order) {
	if !o.Before(s.memo.Order) {
		s.Live = version{}
		s.memo = s.memo.After(o, nil)
		s.Changed = true
		s.Loaded = false
	}
}
