package write

import (
	"encoding/binary"
	"strings"
)

// outdatedOrders returns a test for the stored memos that a reload or a truncate has made void. It finds none in a
// table with a source column, since a memo does not name its source.
func (t *table) outdatedOrders() func(key, value string) bool {
	l := &lasting{store: &t.orders}
	era := l.era("")
	// truncates holds, by the id of its domain, the last truncate. One that cannot be read counts as none.
	type truncate struct {
		storedMemo
		in *domain
	}
	truncates := map[uint64]truncate{}
	return func(key, value string) bool {
		if t.settings.SourceColumn != "" || !strings.HasPrefix(key, rowKey) {
			return false
		}
		id, _ := binary.Uvarint([]byte(value[:min(len(value), binary.MaxVarintLen64)]))
		last, ok := truncates[id]
		if !ok {
			last.in = &domain{id: id}
			if m, err := decodeMemo(l.get(truncateKeyOf(cutoff{domain: last.in})), last.in); err == nil {
				last.storedMemo = m
			}
			truncates[id] = last
		}
		m, err := decodeMemo(value, last.in)
		if err != nil {
			return false
		}
		return id == orderByID && m.era < era || m.before(last.order) && m.era == last.era && m.horizon <= last.horizon
	}
}
