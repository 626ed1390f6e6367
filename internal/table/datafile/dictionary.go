package datafile

import (
	"bytes"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// The seeds are random, so that no input can be made to collide.
var seedLow, seedHigh = rand.Uint64(), rand.Uint64()

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	values *vector.Vector
	// fingerprints has one for each value.
	fingerprints []vector.Fingerprint
	// slots is a hash table with open addressing, at most a quarter full. Each holds a value's index plus one.
	slots []uint32
}

var spareDictionaries = sync.Pool{New: func() any { return new(dictionary) }}

func newDictionary(l *leaf) *dictionary {
	d := spareDictionaries.Get().(*dictionary)
	d.values, d.fingerprints = vector.NewVector(l.field), d.fingerprints[:0]
	d.clearSlots(1024)
	return d
}

// release ends the use of the dictionary.
func (d *dictionary) release() {
	d.values = nil
	if 4*cap(d.slots) <= maxSpareBytes {
		spareDictionaries.Put(d)
	}
}

// clearSlots makes the hash table empty, with n slots.
func (d *dictionary) clearSlots(n int) {
	d.slots = slices.Grow(d.slots[:0], n)[:n]
	clear(d.slots)
}

func hash(f vector.Fingerprint) uint64 {
	high, low := bits.Mul64(f.Low^seedLow, f.High^seedHigh)
	return (high ^ low) * 0x9e3779b97f4a7c15 >> 32
}

// add appends the index of each of the given values to dst.
func (d *dictionary) add(dst []uint32, from *vector.Vector, all []int32) []uint32 {
	// Position deletes give their one long path for every row.
	if len(all) > 1 && !slices.ContainsFunc(all, func(row int32) bool { return row != all[0] }) {
		dst = d.add(dst, from, all[:1])
		return appendRepeated(dst, dst[len(dst)-1], len(all)-1)
	}
	var fingerprints [64]vector.Fingerprint
	for len(all) > 0 {
		rows := all[:min(len(all), len(fingerprints))]
		all = all[len(rows):]
		exact := from.Fingerprints(fingerprints[:], rows)
		start := len(dst)
		dst = slices.Grow(dst, len(rows))[:start+len(rows)]
		for i := 0; i < len(rows); i++ {
			if exact {
				i += d.lookUp(dst[start+i:], fingerprints[i:len(rows)])
			}
			if i < len(rows) {
				dst[start+i] = d.indexOf(fingerprints[i], from, int(rows[i]))
			}
		}
	}
	return dst
}

// lookUp fills in the indexes of values with exact fingerprints, up to the first that is new, and returns their count.
// Most values pass only through this loop, which calls nothing.
func (d *dictionary) lookUp(indexes []uint32, wanted []vector.Fingerprint) int {
	slots, known := d.slots, d.fingerprints
	for i, f := range wanted {
		for at := hash(f); ; at++ {
			slot := slots[at&uint64(len(slots)-1)]
			if slot == 0 {
				return i
			}
			if known[slot-1] == f {
				indexes[i] = slot - 1
				break
			}
		}
	}
	return len(wanted)
}

// indexOf returns the index of any value, and adds the value if it is new.
func (d *dictionary) indexOf(f vector.Fingerprint, from *vector.Vector, row int) uint32 {
	for at := hash(f); ; at++ {
		slot := d.slots[at&uint64(len(d.slots)-1)]
		if slot == 0 {
			return d.insert(f, from, row)
		}
		if d.fingerprints[slot-1] == f && bytes.Equal(d.values.Bytes(int(slot-1)), from.Bytes(row)) {
			return slot - 1
		}
	}
}

// insert adds a value that the dictionary lacks, and returns its index.
func (d *dictionary) insert(f vector.Fingerprint, from *vector.Vector, row int) uint32 {
	index := len(d.fingerprints)
	d.values.AppendBytes(from.Bytes(row))
	d.fingerprints = append(d.fingerprints, f)
	unplaced := index
	if 4*len(d.fingerprints) > len(d.slots) {
		d.clearSlots(2 * len(d.slots))
		unplaced = 0
	}
	mask := uint64(len(d.slots) - 1)
	for i := unplaced; i <= index; i++ {
		at := hash(d.fingerprints[i])
		for d.slots[at&mask] != 0 {
			at++
		}
		d.slots[at&mask] = uint32(i + 1)
	}
	return uint32(index)
}

// wantsDictionary reports whether a sample of a column's values has enough repeats for a dictionary to save space.
func wantsDictionary(l *leaf, all []Rows) bool {
	const most, fewest = 512, 100
	total := (&Group{Rows: all}).Count()
	// Booleans have no dictionary in Parquet, and Spark's vectorized reader fails on one of uuids.
	if kind := vector.KindOf(l.field.Type); total < fewest || kind == vector.Bool || kind == vector.UUID {
		return false
	}
	seen, step := newDictionary(l), max(total/most+1, 8)
	defer seen.release()
	// Text is sampled in pairs, so that a sorted column shows its runs. Short runs of numbers are smaller with no dictionary.
	neighbours := 1
	if l.column.PhysicalType() == parquet.Types.ByteArray {
		neighbours = 2
	}
	var b levels
	var taken []uint32
	for _, rows := range all {
		path := l.vectors(rows.Batch)
		for i := 0; i < len(rows.Index); i += neighbours * step {
			present := b.add(path, rows.within(l, rows.Index[i:min(i+neighbours, len(rows.Index))]))
			taken = seen.add(taken, path[len(path)-1].Stored(), present[:min(len(present), 4)])
		}
	}
	// A sample of n from d equally likely values has about n²/2d repeats, and each value should come four times in all.
	n, repeated := len(taken), len(taken)-seen.values.Len()
	return 5*repeated > n || repeated >= 8 && 2*n*n < repeated*total
}
