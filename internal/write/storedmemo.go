package write

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// storedMemo is a memo as a table keeps it.
type storedMemo struct {
	memo
	// era and expression say when, and by which text of `order_by`, the order was given.
	era, expression uint64
	// yieldsTo, for the removal of an update's old row, is one more than the number of that update.
	yieldsTo uint64
	// horizon, for a Kafka offset, is the latest timestamp that its partition had shown, in milliseconds. reader is
	// the process that read the record, and readAt when.
	horizon, reader, readAt uint64
}

// newest returns the latest timestamp that a record can have which truly comes before the memo's. Producers' clocks
// differ, so one that is still in the reader's processors may be past the horizon.
func (m storedMemo) newest() uint64 {
	if m.reader == m.domain.reader {
		return max(m.horizon, m.readAt)
	}
	return m.horizon
}

var errDamagedMemo = errors.New("an entry is damaged")

// encode spells a memo in varints, with texts and lists after their lengths.
func (m storedMemo) encode() string {
	b := appendOrder(make([]byte, 0, 64), m.order)
	for _, n := range [...]uint64{m.era, m.expression, m.yieldsTo, m.horizon, m.reader, m.readAt} {
		b = binary.AppendUvarint(b, n)
	}
	b = appendColumns(b, m.older)
	for d := m.departure; d != nil; d = d.earlier {
		b = appendColumns(appendOrder(b, d.order), d.taken)
	}
	return string(b)
}

func appendOrder(b []byte, o order) []byte {
	if !o.lasts() {
		return append(b, 0)
	}
	b = binary.AppendUvarint(b, o.domain.id)
	b = binary.AppendUvarint(b, o.n)
	b = binary.AppendUvarint(b, o.minor)
	return append(binary.AppendUvarint(b, uint64(len(o.text))), o.text...)
}

func appendColumns(b []byte, columns map[int]order) []byte {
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
	domain *domain
	err    error
}

// decodeMemo returns the zero memo for "".
func decodeMemo(value string, d *domain) (m storedMemo, err error) {
	if value == "" {
		return m, nil
	}
	r := &memoReader{rest: value, domain: d}
	m.order = r.order()
	m.era, m.expression, m.yieldsTo = r.number(), r.number(), r.number()
	m.horizon, m.reader, m.readAt = r.number(), r.number(), r.number()
	m.older = r.columns()
	var last *departure
	for r.rest != "" {
		next := &departure{order: r.order(), taken: r.columns()}
		if last == nil {
			m.departure = next
		} else {
			last.earlier = next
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

func (r *memoReader) order() order {
	id := r.number()
	if id == 0 {
		return order{}
	}
	n, minor, length := r.number(), r.number(), r.length()
	text := r.rest[:length]
	r.rest = r.rest[length:]
	if id != r.domain.id {
		return order{}
	}
	return order{domain: r.domain, n: n, minor: minor, text: text}
}

func (r *memoReader) columns() map[int]order {
	n := r.length()
	if n == 0 {
		return nil
	}
	columns := make(map[int]order, n)
	for range n {
		id := int(r.number())
		columns[id] = r.order()
	}
	return columns
}
