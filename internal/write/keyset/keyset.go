// Package keyset tells cheaply that the keys of a load are all different.
package keyset

import (
	"hash/maphash"
	"iter"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Set holds encoded keys. It may take two keys for one, and never one for two. The zero value is empty.
//
// Keys of small integers take about a bit each if they are dense. Any other is held as a 64-bit hash.
type Set struct {
	integers map[family]*roaring.Bitmap
	// hashes is a table with linear probing, in which zero marks an empty place. A hash's place follows from its
	// leading bits, so adding one table to another goes through both in order.
	hashes []uint64
	hashed int
}

// family is what keys that differ in only one integer have in common. It is zero for keys that have no more.
type family uint16

var seed = maphash.MakeSeed()

// Of returns the set of n keys, and whether they are known to be distinct.
func Of(n int, keys iter.Seq[[]byte]) (s *Set, distinct bool) {
	s = &Set{integers: map[family]*roaring.Bitmap{}}
	var numbers [families][]uint32
	for key := range keys {
		if f, number, ok := split(key); ok {
			numbers[f] = append(numbers[f], number)
			continue
		}
		if s.hashes == nil {
			s.reserve(n)
		}
		s.addHash(maphash.Bytes(seed, key) | 1)
	}
	found := uint64(s.hashed)
	for f, all := range &numbers {
		if all != nil {
			bitmap := roaring.BitmapOf(all...)
			s.integers[family(f)] = bitmap
			found += bitmap.GetCardinality()
		}
	}
	return s, found == uint64(n)
}

// A pair's smaller integer is below tiny, and is its first or its second.
const (
	tiny     = 256
	families = 1 + 2*tiny
)

// split reads a key that is one small integer, or two of which one is tiny, as are a line's number within its order
// and a tenant's id.
func split(key []byte) (f family, number uint32, ok bool) {
	// An integer's first byte says how many more it has.
	end := int(key[0]&0x7f) + 1
	if end >= len(key) {
		number, ok = vector.SmallKey(key)
		return 0, number, ok
	}
	first, firstOK := vector.SmallKey(key[:end])
	second, secondOK := vector.SmallKey(key[end:])
	switch {
	case !firstOK || !secondOK || min(first, second) >= tiny:
		return 0, 0, false
	case second < tiny:
		return 1 + family(second), first, true
	}
	return 1 + tiny + family(first), second, true
}

// Add adds another set's keys, and reports whether they are all known to be new.
func (s *Set) Add(other *Set) (allNew bool) {
	if s.integers == nil {
		s.integers = map[family]*roaring.Bitmap{}
	}
	allNew = true
	for f, added := range other.integers {
		if s.integers[f] == nil {
			s.integers[f] = roaring.New()
		}
		allNew = allNew && !s.integers[f].Intersects(added)
		s.integers[f].Or(added)
	}
	wanted := s.hashed + other.hashed
	s.reserve(wanted)
	s.addHashes(other.hashes)
	return allNew && s.hashed == wanted
}

// Size estimates the bytes that the set takes, apart from keys of one integer, of which there can only be so many.
func (s *Set) Size() uint64 {
	const containerCost = 64
	size := 8 * uint64(len(s.hashes))
	for f, bitmap := range s.integers {
		if f != 0 {
			size += bitmap.GetSizeInBytes() + containerCost*bitmap.Stats().Containers
		}
	}
	return size
}

// reserve sees to it that n hashes fill at most three quarters of the table.
func (s *Set) reserve(n int) {
	if 4*n <= 3*len(s.hashes) {
		return
	}
	old := s.hashes
	s.hashes, s.hashed = make([]uint64, 2*n), 0
	s.addHashes(old)
}

func (s *Set) addHashes(table []uint64) {
	for _, hash := range table {
		if hash != 0 {
			s.addHash(hash)
		}
	}
}

func (s *Set) addHash(hash uint64) {
	at, _ := bits.Mul64(hash, uint64(len(s.hashes)))
	for s.hashes[at] != 0 {
		if s.hashes[at] == hash {
			return
		}
		at++
		if at == uint64(len(s.hashes)) {
			at = 0
		}
	}
	s.hashes[at] = hash
	s.hashed++
}
