package vector

import (
	"math/bits"
	"slices"
	"sync"
)

// A pool keeps released slices for the next batch. New memory would have to be zeroed, faulted in and collected.
// Slices are kept by capacity, in classes of 2ⁿ and 1.5 × 2ⁿ.
type pool[T any] [2 * bits.UintSize]sync.Pool

var (
	spareNulls   pool[bool]
	spareData    pool[byte]
	spareOffsets pool[int]
)

// Small slices are cheap to make, and huge ones are too rare to keep.
const minPooled, maxPooled = 1 << 10, 8 << 20

// classOf returns the smallest class whose slices hold n values, and their capacity.
func classOf(n int) (class, capacity int) {
	shift := bits.Len(uint(n-1)) - 2
	quarters := (n-1)>>shift + 1 // This is 3 or 4.
	return 2*shift + quarters - 3, quarters << shift
}

// grow is slices.Grow.
func (p *pool[T]) grow(s []T, more int) []T {
	n := len(s) + more
	if n <= cap(s) || n < minPooled || n > maxPooled {
		return slices.Grow(s, more)
	}
	class, capacity := classOf(n)
	if spare, ok := p[class].Get().(*[]T); ok {
		return append((*spare)[:0], s...)
	}
	return append(make([]T, 0, capacity), s...)
}

func (p *pool[T]) put(s []T) {
	if cap(s) < minPooled || cap(s) > maxPooled {
		return
	}
	if class, capacity := classOf(cap(s)); capacity == cap(s) {
		p[class].Put(&s)
	}
}

// Reserve makes room for factor times the present contents, so that the vector need not grow by copying.
func (v *Vector) Reserve(factor float64) {
	more := func(n int) int { return max(int(float64(n)*(factor-1)), 0) }
	v.nulls = spareNulls.grow(v.nulls, more(len(v.nulls)))
	v.data = spareData.grow(v.data, more(len(v.data)))
	v.offsets = spareOffsets.grow(v.offsets, more(len(v.offsets)))
	for _, child := range v.Children {
		child.Reserve(factor)
	}
}

// Release lets a later Reserve have the vector's memory. Neither the vector nor any bytes that it has returned may be
// used afterwards.
func (v *Vector) Release() {
	spareNulls.put(v.nulls)
	spareData.put(v.data)
	spareOffsets.put(v.offsets)
	v.nulls, v.data, v.offsets = nil, nil, nil
	for _, child := range v.Children {
		child.Release()
	}
}
