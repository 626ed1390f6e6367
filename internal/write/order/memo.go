package order

import (
	"encoding/binary"
	"errors"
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

// StoredMemo is a memo as a table keeps it.
type StoredMemo struct {
	Memo
	// Resets and expression say when, and by which text of `order_by`, the order was given.
	Resets, Expression uint64
	// YieldsTo, for the removal of an update's old row, is one more than the number of that update.
	YieldsTo uint64
	// Horizon, for a Kafka offset, is the latest timestamp that its partition had shown, in milliseconds. Reader is
	// the process that read the record, and ReadAt when.
	Horizon, Reader, ReadAt uint64
}

// Newest returns the latest timestamp that a record can have and still precede the memo's in the same topic. Producers'
// clocks differ, so a record that is still in this process may be stamped later than the horizon.
func (m StoredMemo) Newest() uint64 {
	if m.Reader == m.Domain.Reader {
		return max(m.Horizon, m.ReadAt)
	}
	return m.Horizon
}

var errDamagedMemo = errors.New("an entry is damaged")

// Encode returns the stored form: varints, with each text and list after its length.
func (m StoredMemo) Encode() string {
	b := appendOrder(make([]byte, 0, 64), m.Order)
	for _, n := range [...]uint64{m.Resets, m.Expression, m.YieldsTo, m.Horizon, m.Reader, m.ReadAt} {
		b = binary.AppendUvarint(b, n)
	}
	b = appendColumns(b, m.Older)
	for d := m.Departure; d != nil; d = d.Earlier {
		b = appendColumns(appendOrder(b, d.Order), d.Taken)
	}
	return string(b)
}

func appendOrder(b []byte, o Order) []byte {
	if !o.Durable() {
		return append(b, 0)
	}
	b = binary.AppendUvarint(b, o.Domain.ID)
	b = binary.AppendUvarint(b, o.Number)
	b = binary.AppendUvarint(b, o.Minor)
	return append(binary.AppendUvarint(b, uint64(len(o.Text))), o.Text...)
}

func appendColumns(b []byte, columns map[int]Order) []byte {
	b = binary.AppendUvarint(b, uint64(len(columns)))
	if len(columns) == 0 {
		return b
	}
	for _, id := range slices.Sorted(maps.Keys(columns)) {
		b = appendOrder(binary.AppendUvarint(b, uint64(id)), columns[id])
	}
	return b
}

// memoReader reads orders for comparing with those of one domain. Any other domain's is read as no order.
type memoReader struct {
	rest   string
	domain *Domain
	err    error
}

// DecodeMemo returns the zero memo for "".
func DecodeMemo(value string, d *Domain) (m StoredMemo, err error) {
	if value == "" {
		return m, nil
	}
	r := &memoReader{rest: value, domain: d}
	m.Order = r.order()
	m.Resets, m.Expression, m.YieldsTo = r.number(), r.number(), r.number()
	m.Horizon, m.Reader, m.ReadAt = r.number(), r.number(), r.number()
	m.Older = r.columns()
	var last *Departure
	for r.rest != "" {
		next := &Departure{Order: r.order(), Taken: r.columns()}
		if last == nil {
			m.Departure = next
		} else {
			last.Earlier = next
		}
		last = next
	}
	return m, r.err
}

func (r *memoReader) fail() { r.rest, r.err = "", errDamagedMemo }

func (r *memoReader) number() uint64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// length reads the length of something that takes at least that many bytes.
func (r *memoReader) length() int {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.fail()
		return 0
	}
	return int(n)
}

func (r *memoReader) order() Order {
	id := r.number()
	if id == 0 {
		return Order{}
	}
	n, minor, length := r.number(), r.number(), r.length()
	text := r.rest[:length]
	r.rest = r.rest[length:]
	if id != r.domain.ID {
		return Order{}
	}
	return Order{Domain: r.domain, Number: n, Minor: minor, Text: text}
}

func (r *memoReader) columns() map[int]Order {
	n := r.length()
	if n == 0 {
		return nil
	}
	columns := make(map[int]Order, n)
	for range n {
		id := int(r.number())
		columns[id] = r.order()
	}
	return columns
}
