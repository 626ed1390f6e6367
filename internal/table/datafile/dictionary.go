package datafile

import (
	"bytes"
	"hash/maphash"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

var seed = maphash.MakeSeed()

// dictionary numbers the distinct values of a column chunk.
type dictionary struct {
	values *vector.Vector
	// slots is a hash table with open addressing. Each holds a value's index plus one.
	slots []uint32
}

func newDictionary(l *leaf) *dictionary {
	return &dictionary{values: vector.NewVector(l.field), slots: make([]uint32, 64)}
}

// add appends the index of each of the given values to dst.
func (d *dictionary) add(dst []uint32, from *vector.Vector, rows []int32) []uint32 {
	for i, row := range rows {
		if i > 0 && row == rows[i-1] {
			dst = append(dst, dst[len(dst)-1])
			continue
		}
		slot := d.find(from.Bytes(int(row)))
		if *slot == 0 {
			d.values.AppendRange(from, int(row), int(row)+1)
			*slot = uint32(d.values.Len())
		}
		dst = append(dst, *slot-1)
		if 2*d.values.Len() > len(d.slots) {
			d.slots = make([]uint32, 4*len(d.slots))
			for i := range d.values.Len() {
				*d.find(d.values.Bytes(i)) = uint32(i + 1)
			}
		}
	}
	return dst
}

func (d *dictionary) find(value []byte) *uint32 {
	for at := maphash.Bytes(seed, value); ; at++ {
		slot := &d.slots[at&uint64(len(d.slots)-1)]
		if *slot == 0 || bytes.Equal(d.values.Bytes(int(*slot-1)), value) {
			return slot
		}
	}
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
	var b levels
	var taken []uint32
	for _, rows := range all {
		path := l.vectors(rows.Batch)
		// Pairs of neighbours, so that a sorted column shows its runs.
		for i := 0; i < len(rows.Index); i += 2 * step {
			present := b.add(path, rows.within(l, rows.Index[i:min(i+2, len(rows.Index))]))
			taken = seen.add(taken, path[len(path)-1].Stored(), present[:min(len(present), 4)])
		}
	}
	// A sample of n from d equally likely values has about n²/2d repeats, and each value should come four times in all.
	n, repeated := len(taken), len(taken)-seen.values.Len()
	return 5*repeated > n || repeated >= 8 && 2*n*n < repeated*total
}
