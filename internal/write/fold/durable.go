package fold

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// durableOrders connects a folder to the table's order.History. It loads a key's stored memo at the first change to that
// key, and at the end stores the memos of the keys that changed.
type durableOrders struct {
	*order.Txn
	folder *folder
	prefix string
	slots  []recalled
	// resetCounts and truncates spare each change a look-up.
	resetCounts map[string]uint64
	truncates   map[order.TruncateScope]order.StoredMemo
	// now, expression and its domain's horizon go into each memo that is stored.
	now, expression uint64
	horizons        map[*order.Domain]uint64
	// replaced is the last update's old row that removed a key's row, and yields holds all those that still stand.
	replaced undo
	yields   map[*Slot]uint64
}

type recalled struct {
	*Slot
	key, source string
}

// undo is a slot as it was before the change with a number.
type undo struct {
	slot   *Slot
	was    Slot
	number uint64
}

// newDurableOrders returns nil if the job has nothing to do with stored orders.
func newDurableOrders(ctx context.Context, f *folder) *durableOrders {
	r := &durableOrders{folder: f, horizons: map[*order.Domain]uint64{}}
	durable := false
	for _, p := range f.Parts {
		durable = durable || p.Order.Durable()
		if p.Horizon > 0 && p.Horizon > r.horizons[p.Order.Domain] {
			r.horizons[p.Order.Domain] = p.Horizon
		}
		if p.OrderBy != "" || p.OrderExpression != "" {
			// Offsets only sort out replays and shuffles. Old values of `order_by` can come at any time.
			f.Orders.Strict.Store(true)
		}
		if r.expression == 0 && p.OrderBy != "" {
			r.expression = order.ExpressionID(p.OrderExpression)
		}
	}
	if durable {
		f.Orders.Used.Store(true)
	} else if stores := f.Orders.Used.Load() || keyorder.InUse(f.View); !stores || !slices.ContainsFunc(f.Items, part.Item.EmptiesTable) {
		return nil
	}
	r.now = uint64(time.Now().UnixMilli())
	r.resetCounts, r.truncates, r.yields = map[string]uint64{}, map[order.TruncateScope]order.StoredMemo{}, map[*Slot]uint64{}
	r.Txn = f.Orders.Begin(ctx, f.Queued)
	r.prefix = order.RowKeyPrefix(f.Layout.KeyIDs())
	return r
}

func (r *durableOrders) sourceOf(it part.Item) string {
	return SourceOf(r.folder.Settings, it.Change().Shape)
}

func (r *durableOrders) resetsOf(source string) uint64 {
	resets, ok := r.resetCounts[source]
	if !ok {
		resets = r.Resets(source)
		r.resetCounts[source] = resets
	}
	return resets
}

func (r *durableOrders) decode(value string, d *order.Domain) order.StoredMemo {
	m, err := order.DecodeMemo(value, d)
	if err != nil && r.Err == nil {
		r.Err = fmt.Errorf("read the order of the keys of %s: %w", r.folder.View.Name, err)
	}
	return m
}

// binds reports whether a stored memo can be compared with a change. It cannot if it is of another domain, of a topic
// that has since been made again, or from before its source was reset.
func (r *durableOrders) binds(m order.StoredMemo, it part.Item) bool {
	switch {
	case m.Domain == nil:
		return false
	case m.Domain.ID != order.OrderByID:
		// A record that is newer than a later offset is of a topic that has been made again, or of another cluster.
		return it.Written <= m.Newest() || !it.Order.Before(m.Order)
	case it.Origin != nil && m.YieldsTo == it.Number()+1:
		return false
	}
	return m.Resets == r.resetsOf(r.sourceOf(it))
}

// recall gives a slot its stored memo, at the first change to it whose order is durable.
func (r *durableOrders) recall(s *Slot, it part.Item) {
	key := r.prefix + string(s.Key)
	s.recalled = true
	r.slots = append(r.slots, recalled{s, key, r.sourceOf(it)})
	m := r.decode(r.Get(key), it.Order.Domain)
	if !r.binds(m, it) {
		return
	}
	s.memo = m.Memo
	if !it.Order.Before(m.Order) {
		return
	}
	if m.Domain.ID != order.OrderByID {
		// A late change may fill the row in, and so have the memo stored again.
		r.horizons[m.Domain] = max(r.horizons[m.Domain], min(m.Horizon, r.now))
		return
	}
	if _, inUse := r.folder.Orders.Expressions.Load(m.Expression); !inUse {
		r.folder.Bad.Taint(it, fmt.Errorf("its value of `order_by` is below the one stored for its key, but that came from another expression, "+
			"so the two may not compare: set order_by as it was, or run %s to start afresh", keyorder.Forget(r.folder.View.Name)))
	}
}

// lastOf returns the stored order of a key, if that says anything about a change.
func (r *durableOrders) lastOf(key []byte, it part.Item) order.Order {
	if m := r.decode(r.Get(r.prefix+string(key)), it.Order.Domain); r.binds(m, it) {
		return m.Order
	}
	return order.Order{}
}

// truncated returns the order of the last truncate that a change could come before.
func (r *durableOrders) truncated(it part.Item) order.Order {
	if m := r.lastTruncate(it); r.binds(m, it) {
		return m.Order
	}
	return order.Order{}
}

func (r *durableOrders) lastTruncate(it part.Item) order.StoredMemo {
	c := order.TruncateScope{Domain: it.Order.Domain, Source: r.sourceOf(it)}
	m, ok := r.truncates[c]
	if !ok {
		m = r.decode(r.Get(order.TruncateKeyOf(c)), c.Domain)
		r.truncates[c] = m
	}
	return m
}

// truncate stores a truncate. One with no value of `order_by` resets its source, since the stored values cannot be compared with it.
func (r *durableOrders) truncate(it part.Item) {
	source := r.sourceOf(it)
	if it.Order.Durable() {
		c, m := order.TruncateScope{Domain: it.Order.Domain, Source: source}, r.stored(order.Memo{Order: it.Order}, source)
		r.truncates[c], r.Written[order.TruncateKeyOf(c)] = m, m.Encode()
	}
	if it.OrderBy != "" {
		return
	}
	r.Reset(source)
	delete(r.resetCounts, source)
	for _, s := range r.slots {
		if s.source == source && s.memo.Durable() && s.memo.Domain.ID == order.OrderByID {
			s.memo = order.Memo{}
		}
	}
}

// repeats reports whether a truncate is the very record that the table has stored as its last. Equal values of
// `order_by` do not show that.
func (r *durableOrders) repeats(it part.Item) bool {
	m := r.lastTruncate(it)
	return it.OrderBy == "" && m.Domain != nil && m.Compare(it.Order) == 0 && it.Written <= m.Horizon
}

// keysWhere returns the keys whose memos, as earlier jobs leave them and as a truncate reads them, pass a test.
func (r *durableOrders) keysWhere(it part.Item, test func(order.StoredMemo) bool) *keyindex.Map[struct{}] {
	keys := &keyindex.Map[struct{}]{}
	r.resetsOf(r.sourceOf(it)) // The store cannot be asked while it is being listed.
	r.Each(r.prefix, func(key, value string) {
		row := []byte(key[len(r.prefix):])
		if test(r.decode(value, it.Order.Domain)) {
			keys.Set(row, struct{}{})
		} else {
			keys.Delete(row)
		}
	})
	return keys
}

// pairUp is called before each change is applied to its slot. Some sources send an update as two changes with one number:
//
//  1. The old row, which is applied as a delete, with the old value of `order_by`.
//  2. The new row, whose value may be lower, and which would then lose to that delete.
//
// So the delete is undone when its new row follows, and is stored as yielding to it in case that comes in a later job.
func (r *durableOrders) pairUp(s *Slot, it part.Item) {
	if it.Origin == nil {
		return
	}
	if r.replaced.slot == s && r.replaced.number == it.Number() {
		*s = r.replaced.was
	}
	r.replaced.slot = nil
	if it.Order.Before(s.memo.Order) {
		return
	}
	delete(r.yields, s)
	if it.Change().Replaced {
		r.replaced = undo{s, *s, it.Number()}
		r.yields[s] = it.Number() + 1
	}
}

func (r *durableOrders) stored(m order.Memo, source string) order.StoredMemo {
	if m.Domain.ID == order.OrderByID {
		return order.StoredMemo{Memo: m, Resets: r.resetsOf(source), Expression: r.expression}
	}
	return order.StoredMemo{Memo: m, Horizon: r.horizons[m.Domain], Reader: m.Domain.Reader, ReadAt: r.now}
}

// finish stores the memos of the keys that the job changes, and returns the transaction.
func (r *durableOrders) finish() (*order.Txn, error) {
	for _, s := range r.slots {
		if s.Changed && s.memo.Durable() {
			m := r.stored(s.memo, s.source)
			if s.gone() {
				m.YieldsTo = r.yields[s.Slot]
			}
			r.Written[s.key] = m.Encode()
		}
	}
	r.Ahead = nil
	return r.Txn, r.Err
}
