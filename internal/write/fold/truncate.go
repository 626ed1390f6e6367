package fold

import (
	"maps"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Clearing removes the rows that a truncate or a reload outdates.
type Clearing struct {
	part.Item
	// Source is the value of the source column in the rows to remove, or "" for all rows.
	Source string
	// newer holds the keys whose rows stay, since they were written after the truncate but came before it.
	newer *keyindex.Map[struct{}]
	// only, if set, holds the keys whose rows may go. All others stay.
	only *keyindex.Map[struct{}]
}

// SourceOf returns the value of the source column in a shape's rows, or "" if the table has no such column.
func SourceOf(settings *config.Settings, shape *change.Shape) string {
	if settings.SourceColumn == "" {
		return ""
	}
	return shape.Table.String()
}

func clearingFor(settings *config.Settings, it part.Item, newer *keyindex.Map[struct{}]) Clearing {
	if newer != nil && newer.Len() == 0 {
		newer = nil
	}
	return Clearing{Item: it, Source: SourceOf(settings, it.Change().Shape), newer: newer}
}

func (c Clearing) takes(shape *change.Shape) bool {
	return c.Source == "" || c.Source == shape.Table.String()
}

// Spares reports whether the row with a key stays.
func (c Clearing) Spares(key []byte) bool {
	if c.only != nil {
		_, ok := c.only.Get(key)
		return !ok
	}
	if c.newer == nil {
		return false
	}
	_, ok := c.newer.Get(key)
	return ok
}

// Total reports whether every row of the table goes.
func (c Clearing) Total() bool { return c.Source == "" && c.newer == nil && c.only == nil }

// truncated returns the order of the last truncate in a change's domain.
func (f *folder) truncated(e *convert.Entry) order.Order {
	switch {
	case e.Order.Durable():
		return f.durable.truncated(e.Item)
	case len(f.truncates) == 0:
		return order.Order{}
	}
	return f.truncates[order.TruncateScope{Domain: e.Order.Domain, Source: SourceOf(f.Settings, e.Change().Shape)}]
}

func (f *folder) truncate(it part.Item, o order.Order) {
	clear := f.clearingAt(it, o)
	f.Clears = append(f.Clears, clear)
	for i := range f.slots {
		s := &f.slots[i]
		if clear.only != nil && s.memo.Domain != o.Domain {
			continue
		}
		if s.Live.Chunk != nil && clear.takes(s.shape) && !o.Before(s.memo.Order) {
			s.Live, s.memo.Older = version{}, nil
		}
	}
	if f.durable != nil {
		f.durable.truncate(it)
	}
	f.noteTruncate(it, o)
}

// clearingAt works out which of the stored rows a truncate removes.
func (f *folder) clearingAt(it part.Item, o order.Order) Clearing {
	var newer *keyindex.Map[struct{}]
	switch {
	case !o.Durable():
		newer = f.Window.NewerThan(o)
	case f.durable.repeats(it):
		// The rows of other partitions have come since it first ran. Its own message may have put rows back.
		clear := clearingFor(f.Settings, it, nil)
		clear.only = f.durable.keysWhere(it, func(m order.StoredMemo) bool { return m.Domain != nil && !o.Before(m.Order) })
		return clear
	default:
		newer = f.durable.keysWhere(it, func(m order.StoredMemo) bool { return f.durable.binds(m, it) && o.Before(m.Order) })
	}
	for i := range f.slots {
		if s := &f.slots[i]; s.replayed && o.Before(s.memo.Order) {
			newer.Set(s.Key, struct{}{})
		}
	}
	return clearingFor(f.Settings, it, newer)
}

// noteTruncate notes a stream's truncate, so that the changes before it that are still to come are passed over.
func (f *folder) noteTruncate(it part.Item, o order.Order) {
	if o.Domain == nil || o.Durable() {
		return
	}
	truncates := map[order.TruncateScope]order.Order{}
	maps.Copy(truncates, f.truncates)
	truncates[order.TruncateScope{Domain: o.Domain, Source: SourceOf(f.Settings, it.Change().Shape)}] = o
	f.truncates = truncates
}
