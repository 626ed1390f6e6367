package vector

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A vector spends bytes on each null. Rows that each fill a few of thousands of fields would then take memory
// out of all proportion to their text. So once a converter has made more cells than it has read bytes, it makes
// its optional fields sparse: they store the values that rows have, and where those stand.
//
// A sparse vector can be read through Find, Run and AppendJSON, and be copied by AppendRange.

const (
	// initialCellBudget lets a batch start with a few rows that are mostly null.
	initialCellBudget = 8192
	// MaxRowNulls is the most fields that a row can leave null, counted in every element of its lists and maps.
	// A file spells out each, which takes time.
	MaxRowNulls = 1 << 26
)

var (
	errMostlyNull   = errors.New("the batch is mostly null")
	errTooManyNulls = fmt.Errorf("the objects in the row's lists leave more than %d fields null, the limit for a row; "+
		"if some names are data, make their object a MAP or STRING in `columns`", MaxRowNulls)
)

// Sparse reports whether the vector stores only some of its values.
func (v *Vector) Sparse() bool { return v.stored != nil }

// Stored returns the vector that holds the values, which is v unless that is sparse.
func (v *Vector) Stored() *Vector {
	if v.stored != nil {
		return v.stored
	}
	return v
}

// Find returns the index of value i in Stored, or -1 if the value is null.
func (v *Vector) Find(i int) int {
	if v.stored != nil {
		return v.search(i)
	}
	if v.nulls[i] {
		return -1
	}
	return i
}

func (v *Vector) search(i int) int {
	index, found := slices.BinarySearch(v.positions, int32(i))
	if !found || v.stored.nulls[index] {
		return -1
	}
	return index
}

// Run returns Find(start), and the length of the run that begins there and stops before end. In a run, either all
// values are null, or none is and they are adjacent in Stored.
func (v *Vector) Run(start, end int) (index, count int) {
	index, count = start, end-start
	if v.stored != nil {
		var found bool
		index, found = slices.BinarySearch(v.positions, int32(start))
		ahead := v.positions[index:]
		if !found && len(ahead) == 0 {
			return -1, count
		}
		if !found {
			return -1, min(count, int(ahead[0])-start)
		}
		count = min(count, len(ahead))
		// Positions only rise, so they have no gap if the last is where it would be then.
		for int(ahead[count-1]) != start+count-1 {
			count /= 2
		}
	}
	nulls := v.Stored().nulls[index : index+count]
	if other := slices.Index(nulls, !nulls[0]); other >= 0 {
		count = other
	}
	if nulls[0] {
		return -1, count
	}
	return index, count
}

func (v *Vector) appendSparseRange(from *Vector, start, end int) {
	for i := start; i < end; i++ {
		if index := from.Find(i); index < 0 {
			v.AppendNull()
		} else {
			v.AppendRange(from.stored, index, index+1)
		}
	}
}

func (v *Vector) cutSparse(n int) {
	kept := len(v.positions)
	for kept > 0 && int(v.positions[kept-1]) >= n {
		kept--
	}
	if kept < len(v.positions) {
		v.positions = v.positions[:kept]
		v.stored.Cut(kept)
	}
}

// makeSparse makes the fields within n sparse, but for those that are required or whose ids are given.
func (n *node) makeSparse(dense []int) {
	n.padded = nil
	for i, child := range n.children {
		needed := slices.ContainsFunc(dense, func(id int) bool { return id == child.Field.ID || child.Column(id) != nil })
		if n.Kind != Struct || child.Field.Required || needed {
			n.padded = append(n.padded, child)
		} else {
			child.sparse = &Vector{Field: child.Field, Kind: child.Kind, stored: child.Vector, positions: child.All()}
			n.Children[i] = child.sparse
		}
		child.makeSparse(dense)
	}
}

// has reports whether a field has been given its value for a row of its struct.
func (n *node) has(row int) bool {
	if n.sparse == nil {
		return n.Len() > row
	}
	positions := n.sparse.positions
	return len(positions) > 0 && int(positions[len(positions)-1]) == row
}

// countCells counts the cells of a row, or of an element of a list or map, before they are made.
func (c *Converter) countCells(n *node) error {
	c.cellBudget -= n.cells
	switch {
	case c.cellBudget >= 0 || !c.options.Sparse:
		return nil
	case c.isSparse:
		return errTooManyNulls
	}
	return errMostlyNull
}

func (c *Converter) makeSparse() {
	dense := slices.Concat(c.options.Key, c.options.Dense, slices.Collect(maps.Keys(c.options.Defaults)))
	if c.source != nil {
		dense = append(dense, c.source.Field.ID)
	}
	c.root.makeSparse(dense)
	c.isSparse = true
}
