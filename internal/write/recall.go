package write

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// recaller gives a folder the memos that the table has stored, and stores the folder's own.
type recaller struct {
	*lasting
	folder *folder
	prefix string
	slots  []recalled
	// eras and truncates spare each change a look-up.
	eras      map[string]uint64
	truncates map[cutoff]storedMemo
	// now, expression and its domain's horizon go into each memo that is stored.
	now, expression uint64
	horizons        map[*domain]uint64
	// replaced is the last update's old row that removed a key's row, and yields holds all those that still stand.
	replaced undo
	yields   map[*slot]uint64
}

type recalled struct {
	*slot
	key, source string
}

// undo is a slot as it was before the change with a number.
type undo struct {
	slot   *slot
	was    slot
	number uint64
}

// newRecaller returns nil if the job has nothing to do with stored orders.
func (f *folder) newRecaller(ctx context.Context) *recaller {
	t := f.job.table
	r := &recaller{folder: f, horizons: map[*domain]uint64{}}
	lasts := false
	for _, p := range f.job.parts {
		lasts = lasts || p.order.lasts()
		if p.horizon > 0 && p.horizon > r.horizons[p.order.domain] {
			r.horizons[p.order.domain] = p.horizon
		}
		if p.OrderBy != "" || p.OrderExpression != "" {
			// Offsets only sort out replays and shuffles. Old values of `order_by` can come at any time.
			t.orders.Strict.Store(true)
		}
		if r.expression == 0 && p.OrderBy != "" {
			r.expression = expressionID(p.OrderExpression)
		}
	}
	if lasts {
		t.ordered.Store(true)
	} else if stores := t.ordered.Load() || keyorder.InUse(f.view); !stores || !slices.ContainsFunc(f.items, item.empties) {
		return nil
	}
	r.now = uint64(time.Now().UnixMilli())
	r.eras, r.truncates, r.yields = map[string]uint64{}, map[cutoff]storedMemo{}, map[*slot]uint64{}
	r.lasting, r.prefix = t.beginLasting(ctx, f.job.queued), rowKeyPrefix(f.layout.KeyIDs())
	return r
}

func expressionID(expression string) uint64 {
	return uint64(crc32.ChecksumIEEE([]byte(expression))) + 1
}

func (r *recaller) sourceOf(it item) string { return r.folder.job.table.sourceOf(it.change().Shape) }

func (r *recaller) eraOf(source string) uint64 {
	era, ok := r.eras[source]
	if !ok {
		era = r.era(source)
		r.eras[source] = era
	}
	return era
}

func (r *recaller) decode(value string, d *domain) storedMemo {
	m, err := decodeMemo(value, d)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("read the order of the keys of %s: %w", r.folder.job.table.name, err)
	}
	return m
}

// binds reports whether a stored memo says anything about a change.
func (r *recaller) binds(m storedMemo, it item) bool {
	switch {
	case m.domain == nil:
		return false
	case m.domain.id != orderByID:
		// A record that is newer than a later offset is of a topic that has been made again, or of another cluster.
		return it.Written <= m.newest() || !it.order.before(m.order)
	case it.Origin != nil && m.yieldsTo == it.number()+1:
		return false
	}
	return m.era == r.eraOf(r.sourceOf(it))
}

// recall gives a slot its stored memo, at the first change to it whose order lasts.
func (r *recaller) recall(s *slot, it item) {
	key := r.prefix + string(s.key)
	s.recalled = true
	r.slots = append(r.slots, recalled{s, key, r.sourceOf(it)})
	m := r.decode(r.get(key), it.order.domain)
	if !r.binds(m, it) {
		return
	}
	s.memo = m.memo
	if !it.order.before(m.order) {
		return
	}
	if m.domain.id != orderByID {
		// A late change may fill the row in, and so have the memo stored again.
		r.horizons[m.domain] = max(r.horizons[m.domain], min(m.horizon, r.now))
		return
	}
	t := r.folder.job.table
	if _, inUse := t.sink.expressions.Load(m.expression); !inUse {
		r.folder.tainted = true
		r.folder.refuse(it, fmt.Errorf("its value of `order_by` is below the one stored for its key, but that came from another expression, "+
			"so the two may not compare: set order_by as it was, or run %s to start afresh", keyorder.Forget(t.name)))
	}
}

// lastOf returns the stored order of a key, if that says anything about a change.
func (r *recaller) lastOf(key []byte, it item) order {
	if m := r.decode(r.get(r.prefix+string(key)), it.order.domain); r.binds(m, it) {
		return m.order
	}
	return order{}
}

func truncateKeyOf(c cutoff) string {
	return string(binary.AppendUvarint([]byte(truncateKey), c.domain.id)) + c.source
}

// truncated returns the order of the last truncate that a change could come before.
func (r *recaller) truncated(it item) order {
	if m := r.lastTruncate(it); r.binds(m, it) {
		return m.order
	}
	return order{}
}

func (r *recaller) lastTruncate(it item) storedMemo {
	c := cutoff{it.order.domain, r.sourceOf(it)}
	m, ok := r.truncates[c]
	if !ok {
		m = r.decode(r.get(truncateKeyOf(c)), c.domain)
		r.truncates[c] = m
	}
	return m
}

// truncate stores a truncate. One with no value of `order_by` ends the era of those that there were.
func (r *recaller) truncate(it item) {
	source := r.sourceOf(it)
	if it.order.lasts() {
		c, m := cutoff{it.order.domain, source}, r.stored(memo{order: it.order}, source)
		r.truncates[c], r.written[truncateKeyOf(c)] = m, m.encode()
	}
	if it.OrderBy != "" {
		return
	}
	r.newEra(source)
	delete(r.eras, source)
	for _, s := range r.slots {
		if s.source == source && s.memo.lasts() && s.memo.domain.id == orderByID {
			s.memo = memo{}
		}
	}
}

// repeats reports whether a truncate is the very record that the table has stored as its last. Equal values of
// `order_by` do not show that.
func (r *recaller) repeats(it item) bool {
	m := r.lastTruncate(it)
	return it.OrderBy == "" && m.domain != nil && m.compare(it.order) == 0 && it.Written <= m.horizon
}

// keysWhere returns the keys whose memos, as earlier jobs leave them and as a truncate reads them, pass a test.
func (r *recaller) keysWhere(it item, test func(storedMemo) bool) *keyindex.Map[struct{}] {
	keys := &keyindex.Map[struct{}]{}
	r.eraOf(r.sourceOf(it)) // The store cannot be asked while it is being listed.
	r.each(r.prefix, func(key, value string) {
		row := []byte(key[len(r.prefix):])
		if test(r.decode(value, it.order.domain)) {
			keys.Set(row, struct{}{})
		} else {
			keys.Delete(row)
		}
	})
	return keys
}

// pairUp keeps an update's old row from outranking its new row, whose value of `order_by` may be the lower. It is
// called before each change is applied to its slot.
func (r *recaller) pairUp(s *slot, it item) {
	if it.Origin == nil {
		return
	}
	if r.replaced.slot == s && r.replaced.number == it.number() {
		*s = r.replaced.was
	}
	r.replaced.slot = nil
	if it.order.before(s.memo.order) {
		return
	}
	delete(r.yields, s)
	if it.change().Replaced {
		r.replaced, r.yields[s] = undo{s, *s, it.number()}, it.number()+1
	}
}

func (r *recaller) stored(m memo, source string) storedMemo {
	if m.domain.id == orderByID {
		return storedMemo{memo: m, era: r.eraOf(source), expression: r.expression}
	}
	return storedMemo{memo: m, horizon: r.horizons[m.domain], reader: m.domain.reader, readAt: r.now}
}

// finish stores the memos of the keys that the job changes, and returns the transaction.
func (r *recaller) finish() (*lasting, error) {
	for _, s := range r.slots {
		if s.changed && s.memo.lasts() {
			m := r.stored(s.memo, s.source)
			if s.gone() {
				m.yieldsTo = r.yields[s.slot]
			}
			r.written[s.key] = m.encode()
		}
	}
	r.ahead = nil
	return r.lasting, r.err
}
