package keyindex

import (
	"iter"
	"slices"
)

// shards keeps down what a large map copies at one time when it grows.
const shards = 16

// Map holds values by the keys that vector.Key encodes for one list of columns. Keys are kept whole, never
// as hashes. Short ones are padded with zeros, which is exact since no encoded key is the start of another,
// and spares the garbage collector a pointer for each. The zero value is an empty map.
//
// Long keys are left to Go's map. For two million short ones, BenchmarkMap shows a look-up in 75 ns of CPU time, an
// insertion in 170 ns, and 37 bytes a key. Go's map with the same padded keys takes 240 ns, 370 ns and 56 bytes.
type Map[V any] struct {
	short [shards]shard[V]
	// shortKeys counts the keys in short, and longBytes adds up the lengths of those in long.
	shortKeys, longBytes int
	long                 map[string]V
	// touched takes what Warmed reads, or the compiler would drop the reads.
	touched uint64
}

// NewMap returns a map with room for n keys like the sample.
func NewMap[V any](n int, sample []byte) *Map[V] {
	m := &Map[V]{}
	if len(sample) > shortBytes {
		m.long = make(map[string]V, n)
		return m
	}
	for i := range m.short {
		m.short[i].resize(n / shards)
	}
	return m
}

func (m *Map[V]) locate(key []byte) (*shard[V], shortKey, uint64) {
	k := pad(key)
	hash := k.hash()
	return &m.short[hash%shards], k, hash
}

// Len returns the number of keys.
func (m *Map[V]) Len() int { return m.shortKeys + len(m.long) }

// Get returns a key's value.
func (m *Map[V]) Get(key []byte) (v V, ok bool) {
	if len(key) > shortBytes {
		v, ok = m.long[string(key)]
	} else if m.shortKeys > 0 {
		if t, k, hash := m.locate(key); t.used > 0 {
			e := &t.entries[t.find(k, hash)]
			return e.value, e.key == k
		}
	}
	return v, ok
}

// Set gives a key a value.
func (m *Map[V]) Set(key []byte, v V) {
	if len(key) > shortBytes {
		if m.long == nil {
			m.long = map[string]V{}
		}
		before := len(m.long)
		m.long[string(key)] = v
		m.longBytes += (len(m.long) - before) * len(key)
		return
	}
	t, k, hash := m.locate(key)
	value, found := t.insert(k, hash)
	*value = v
	if !found {
		m.shortKeys++
	}
}

// Delete removes a key.
func (m *Map[V]) Delete(key []byte) {
	if len(key) > shortBytes {
		before := len(m.long)
		delete(m.long, string(key))
		m.longBytes -= (before - len(m.long)) * len(key)
	} else if _, ok := m.Get(key); ok {
		t, k, hash := m.locate(key)
		t.remove(t.find(k, hash))
		m.shortKeys--
	}
}

// Warmed yields 0 to n-1, each once the memory for its key has been fetched.
// Fetching for many keys at a time is several times quicker than waiting for each.
func (m *Map[V]) Warmed(n int, key func(i int) []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		const ahead = 64
		for start := 0; start < n; start += ahead {
			var wanted [ahead]*entry[V]
			end := min(start+ahead, n)
			for i := start; i < end && m.shortKeys > 0; i++ {
				if k := key(i); len(k) <= shortBytes {
					if t, _, hash := m.locate(k); t.used > 0 {
						wanted[i-start] = &t.entries[t.home(hash)]
					}
				}
			}
			for _, e := range &wanted {
				if e != nil {
					m.touched += e.key.high
				}
			}
			for i := start; i < end; i++ {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// Warm fetches the memory for n keys, which must be few enough to stay in the processor's cache.
func (m *Map[V]) Warm(n int, key func(i int) []byte) {
	m.Warmed(n, key)(func(int) bool { return m.shortKeys > 0 })
}

// DeleteFunc removes the keys whose values unwanted reports. It may ask twice about a value that stays.
func (m *Map[V]) DeleteFunc(unwanted func(V) bool) {
	m.shortKeys = 0
	for i := range m.short {
		m.short[i].deleteFunc(unwanted)
		m.shortKeys += m.short[i].used
	}
	for k, v := range m.long {
		if unwanted(v) {
			delete(m.long, k)
			m.longBytes -= len(k)
		}
	}
}

// All yields each key, perhaps padded, and its value.
func (m *Map[V]) All() iter.Seq2[[]byte, V] {
	return func(yield func([]byte, V) bool) {
		for _, t := range &m.short {
			for _, e := range t.entries {
				if e.key != (shortKey{}) && !yield(e.key.append(nil), e.value) {
					return
				}
			}
		}
		for k, v := range m.long {
			if !yield([]byte(k), v) {
				return
			}
		}
	}
}

// takeShort removes the short keys, and returns them in the order of their bytes.
func (m *Map[V]) takeShort() []entry[V] {
	all := make([]entry[V], 0, m.shortKeys)
	for i := range m.short {
		all = append(all, slices.DeleteFunc(m.short[i].entries, func(e entry[V]) bool { return e.key == shortKey{} })...)
		m.short[i] = shard[V]{}
	}
	m.shortKeys = 0
	sortEntries(all, 0)
	return all
}

// sortEntries sorts keys that agree in the bytes before the given one. It is a radix sort, in place.
// For two million keys, BenchmarkSort shows 47 ns of CPU time for each integer key and 160 ns for each string, where
// slices.SortFunc takes 218 ns and 244 ns.
func sortEntries[V any](all []entry[V], at uint) {
	const few = 48
	digit := func(e *entry[V]) byte {
		if at < 8 {
			return byte(e.key.high >> (56 - 8*at))
		}
		return byte(^e.key.low >> (120 - 8*at))
	}
	if len(all) <= few {
		slices.SortFunc(all, func(a, b entry[V]) int { return a.key.compare(b.key) })
		return
	}
	var next, end [256]int
	for i := range all {
		end[digit(&all[i])]++
	}
	for d := 1; d < 256; d++ {
		next[d], end[d] = end[d-1], end[d-1]+end[d]
	}
	start := 0
	for d := range next {
		for next[d] < end[d] {
			home := digit(&all[next[d]])
			all[next[d]], all[next[home]] = all[next[home]], all[next[d]]
			next[home]++
		}
		if end[d]-start > 1 {
			sortEntries(all[start:end[d]], at+1)
		}
		start = end[d]
	}
}
