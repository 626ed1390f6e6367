package write

import (
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
)

// memo is what is remembered of a key's last change.
type memo struct {
	order
	// older holds, by field id, the order of the value in each column that the change left as it was.
	older map[int]order
	// departure is the last time that a partial update took the key's row to another key.
	departure *departure
}

// after returns the memo of a later change, which leaves the columns in older as they were.
func (m memo) after(o order, older map[int]order) memo {
	return memo{order: o, older: older, departure: m.departure}
}

// olderAfter returns the orders of the values that a partial update keeps.
func (m memo) olderAfter(c *chunk, keep []int) map[int]order {
	older := make(map[int]order, len(keep))
	for _, i := range keep {
		id := c.batch.Children[i].Field.ID
		o, ok := m.older[id]
		if !ok {
			o = m.order
		}
		older[id] = o
	}
	return older
}

// filledBy returns older as a late change leaves it, and the columns for which that change has nothing newer.
func (m memo) filledBy(c *chunk, e *entry, o order) (older map[int]order, keep []int) {
	older = maps.Clone(m.older)
	for i, v := range c.batch.Children {
		since, open := older[v.Field.ID]
		if open && !o.before(since) && !slices.Contains(c.unchanged[e.row], i) {
			older[v.Field.ID] = o
		} else {
			keep = append(keep, i)
		}
	}
	return older, keep
}

// packedMemo is a memo of a stream's change, in little enough space that a look-up reads one cache line.
type packedMemo struct {
	domain   *domain
	n, minor uint64
	// whole is set only where a partial update has left more than an order.
	whole *memo
}

func (m memo) pack() packedMemo {
	p := packedMemo{domain: m.domain, n: m.n, minor: m.minor}
	if m.older != nil || m.departure != nil {
		p.whole = new(m)
	}
	return p
}

func (p packedMemo) unpack() memo {
	if p.whole != nil {
		return *p.whole
	}
	return memo{order: order{domain: p.domain, n: p.n, minor: p.minor}}
}

// memory remembers a table's recent changes from our inputs' streams, for as long as older ones can still come.
type memory struct {
	keys keyindex.Map[packedMemo]
	// truncates holds the last truncate in each domain, by the source that it emptied or "".
	truncates map[cutoff]order
	sweepAt   int
}

type cutoff struct {
	domain *domain
	source string
}

// learn takes in a staged job.
func (m *memory) learn(st *staged) {
	var last *domain
	needed := false
	for i := range m.keys.Warmed(len(st.slots), func(i int) []byte { return st.slots[i].key }) {
		s := &st.slots[i]
		if s.memo.domain != last {
			last = s.memo.domain
			needed = last != nil && last.stream != nil && !last.onlyLoads()
		}
		if needed && (s.changed || s.replayed) && s.memo.n >= last.floor {
			m.keys.Set(s.key, s.memo.pack())
		}
	}
	m.truncates = st.truncates
	if m.keys.Len() >= m.sweepAt {
		m.sweep()
	}
}

func (m *memory) sweep() {
	const leastGrowth = 1024
	m.keys.DeleteFunc(func(p packedMemo) bool { return p.unpack().settled() })
	m.sweepAt = m.keys.Len() + max(m.keys.Len()/4, leastGrowth)
	// Queued jobs share the map.
	m.truncates = maps.Clone(m.truncates)
	maps.DeleteFunc(m.truncates, func(_ cutoff, o order) bool { return o.settled() })
}

// recollection is what a job has asked of its table's memory. Once the job is queued the memory moves on, so
// staging it again asks this instead.
type recollection struct {
	keys      keyindex.Map[packedMemo]
	truncates map[cutoff]order
	newer     map[order]*keyindex.Map[struct{}]
}

func (j *job) recall(key []byte) memo {
	if j.queued {
		m, _ := j.recalled.keys.Get(key)
		return m.unpack()
	}
	m, ok := j.table.memory.keys.Get(key)
	if ok {
		j.recalled.keys.Set(key, m)
	}
	return m.unpack()
}

// newerThan returns the keys that earlier jobs have changed later than o.
func (j *job) newerThan(o order) *keyindex.Map[struct{}] {
	if j.recalled.newer[o] == nil {
		keys := &keyindex.Map[struct{}]{}
		if !j.queued && o.domain != nil {
			for key, m := range j.table.memory.keys.All() {
				if o.before(m.unpack().order) {
					keys.Set(key, struct{}{})
				}
			}
		}
		if j.recalled.newer == nil {
			j.recalled.newer = map[order]*keyindex.Map[struct{}]{}
		}
		j.recalled.newer[o] = keys
	}
	return j.recalled.newer[o]
}
