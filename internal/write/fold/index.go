package fold

import (
	"hash/maphash"
	"math/bits"
)

// slotIndex finds a job's slots by their keys. It holds no key itself, so it takes keys of any length without copying
// them, and is small enough to stay in the processor's cache.
type slotIndex []indexEntry

type indexEntry struct {
	// hash is part of the key's, which spares most comparisons.
	hash uint32
	// slot counts from 1. It is 0 in an empty entry.
	slot int32
}

var seed = maphash.MakeSeed()

// newSlotIndex returns an index for at most so many keys.
func newSlotIndex(keys int) slotIndex { return make(slotIndex, 2*keys+1) }

// find returns the entry of a key. If that is empty, the caller may give it the key's slot.
func (x slotIndex) find(slots []Slot, key []byte) *indexEntry {
	hash := maphash.Bytes(seed, key)
	at, _ := bits.Mul64(hash, uint64(len(x)))
	for {
		e := &x[at]
		if e.slot == 0 {
			e.hash = uint32(hash)
			return e
		}
		if e.hash == uint32(hash) && string(slots[e.slot-1].Key) == string(key) {
			return e
		}
		at++
		if at == uint64(len(x)) {
			at = 0
		}
	}
}
