package keyindex

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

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
