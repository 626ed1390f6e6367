package keyindex

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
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

// shortBytes is the length of the longest key that a shard holds.
const shortBytes = 16

// shortKey is a key padded with zeros, whose second word is inverted. The zero value marks an empty entry. It would stand
// for eight zero bytes and eight of 0xff, which no list of columns encodes.
type shortKey struct{ high, low uint64 }

func pad(key []byte) shortKey {
	if len(key) < 8 {
		return shortKey{word(key), ^uint64(0)}
	}
	// The second word is read from the key's end, and shifted past the bytes that the first one has.
	return shortKey{binary.BigEndian.Uint64(key), ^(binary.BigEndian.Uint64(key[len(key)-8:]) << (8 * uint(shortBytes-len(key))))}
}

// word reads fewer than eight bytes, padded with zeros.
func word(b []byte) (w uint64) {
	for i, c := range b {
		w |= uint64(c) << (56 - 8*uint(i))
	}
	return w
}

func (k shortKey) compare(other shortKey) int {
	return cmp.Or(cmp.Compare(k.high, other.high), cmp.Compare(other.low, k.low))
}

func (k shortKey) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, k.high), ^k.low)
}

var seeds = [2]uint64{rand.Uint64(), rand.Uint64()}

func (k shortKey) hash() uint64 {
	hi, lo := bits.Mul64(k.high^seeds[0], k.low^seeds[1])
	hi, lo = bits.Mul64(hi^lo, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

type entry[V any] struct {
	key   shortKey
	value V
}

// shard is a hash table with linear probing. Unlike Go's map it keeps an entry in one cache line, whose address is known
// ahead of the look-up, so that the waits for many keys can overlap.
type shard[V any] struct {
	entries []entry[V]
	used    int
	// salt gives each shard an order of its own. Keys copied from one to another would otherwise crowd one end of it.
	salt uint64
}

func (t *shard[V]) home(hash uint64) int {
	at, _ := bits.Mul64(hash*t.salt, uint64(len(t.entries)))
	return int(at)
}

func (t *shard[V]) next(i int) int {
	if i+1 == len(t.entries) {
		return 0
	}
	return i + 1
}

// find returns where a key is, or would go. The shard must have entries.
func (t *shard[V]) find(key shortKey, hash uint64) int {
	i := t.home(hash)
	for t.entries[i].key != key && t.entries[i].key != (shortKey{}) {
		i = t.next(i)
	}
	return i
}

// insert returns where a key's value is, and adds the key if need be.
func (t *shard[V]) insert(key shortKey, hash uint64) (value *V, found bool) {
	if 5*(t.used+1) > 4*len(t.entries) {
		t.resize(t.used)
	}
	e := &t.entries[t.find(key, hash)]
	found = e.key == key
	if !found {
		e.key = key
		t.used++
	}
	return &e.value, found
}

// resize makes a shard that n keys half fill.
func (t *shard[V]) resize(n int) {
	old := t.entries
	t.entries = make([]entry[V], 2*n+4)
	if old == nil {
		t.salt = rand.Uint64() | 1
	}
	for i := range old {
		if key := old[i].key; key != (shortKey{}) {
			t.entries[t.find(key, key.hash())] = old[i]
		}
	}
}

// remove empties an entry, and moves up the ones that had to pass it.
func (t *shard[V]) remove(hole int) {
	for i := t.next(hole); t.entries[i].key != (shortKey{}); i = t.next(i) {
		home := t.home(t.entries[i].key.hash())
		// An entry stays if its home lies after the hole, going round the end of the table if need be.
		stays := hole < i && hole < home && home <= i || hole > i && (hole < home || home <= i)
		if !stays {
			t.entries[hole] = t.entries[i]
			hole = i
		}
	}
	t.entries[hole] = entry[V]{}
	t.used--
}

func (t *shard[V]) deleteFunc(unwanted func(V) bool) {
	for i := range t.entries {
		for t.entries[i].key != (shortKey{}) && unwanted(t.entries[i].value) {
			t.remove(i)
		}
	}
	if 16*t.used < len(t.entries) {
		t.resize(t.used)
	}
}
