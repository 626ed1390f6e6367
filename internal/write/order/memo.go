package order

import (
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Memo is what is remembered of a key's last change.
type Memo struct {
	Order
	// Older holds, by field id, the order of the value in each column that the change left as it was.
	Older map[int]Order
	// Departure is the last time that a partial update took the key's row to another key.
	Departure *Departure
}

// Departure is a move away from a key.
type Departure struct {
	Order
	// Taken holds, by field id, the order of each value that the move took with it.
	Taken   map[int]Order
	Earlier *Departure
}

// After returns the memo of a later change, which leaves the columns in older as they were.
func (m Memo) After(o Order, older map[int]Order) Memo {
	return Memo{Order: o, Older: older, Departure: m.Departure}
}

// OlderAfter returns the orders of the values that a partial update keeps.
func (m Memo) OlderAfter(batch *vector.Vector, keep []int) map[int]Order {
	older := make(map[int]Order, len(keep))
	for _, i := range keep {
		id := batch.Children[i].Field.ID
		o, ok := m.Older[id]
		if !ok {
			o = m.Order
		}
		older[id] = o
	}
	return older
}

// FilledBy returns older as a late change leaves it, and the columns for which that change has nothing newer.
func (m Memo) FilledBy(batch *vector.Vector, unchanged []int, o Order) (older map[int]Order, keep []int) {
	older = maps.Clone(m.Older)
	for i, v := range batch.Children {
		since, open := older[v.Field.ID]
		if open && !o.Before(since) && !slices.Contains(unchanged, i) {
			older[v.Field.ID] = o
		} else {
			keep = append(keep, i)
		}
	}
	return older, keep
}
