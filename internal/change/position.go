package change

import "sort"

// Mark says where a stream's changes stand in their database's log, from the number Seq up to the next mark.
type Mark struct {
	Seq uint64
	// Position is as Change.Position.
	Position string
}

// PositionOf returns where the change with a number stands in its database's log, or "" if it is not from there.
func (o *Origin) PositionOf(seq uint64) string {
	after := sort.Search(len(o.Marks), func(i int) bool { return o.Marks[i].Seq > seq })
	if after == 0 {
		return ""
	}
	return o.Marks[after-1].Position
}
