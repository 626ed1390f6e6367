package datafile

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// blockRows is how many rows of a column are encoded at a time: few enough to stay in cache.
const blockRows = 2048

// levels gathers Parquet's definition and repetition levels of one column.
type levels struct {
	definitions, repetitions []uint32
	present                  []int32
}

var allDefined = slices.Repeat([]uint32{1}, blockRows)

// add takes in up to blockRows rows, and returns the indexes in the last vector of path of their values that are not null.
func (l *levels) add(path []*vector.Vector, rows []int32) []int32 {
	l.present = l.present[:0]
	switch {
	case slices.ContainsFunc(path, (*vector.Vector).Sparse):
		l.addSparse(path, rows)
	case len(path) > 1:
		for _, row := range rows {
			l.descend(path, int(row), 0, 0, 0)
		}
	case !path[0].AnyNull(rows):
		l.definitions = append(l.definitions, allDefined[:len(rows)]...)
		return rows
	default:
		for _, row := range rows {
			if path[0].IsNull(int(row)) {
				l.definitions = append(l.definitions, 0)
			} else {
				l.definitions = append(l.definitions, 1)
				l.present = append(l.present, row)
			}
		}
	}
	return l.present
}

// descend adds the levels of value i of path[0], following Dremel's record shredding. The arguments are the levels so far,
// and depth counts the lists and maps that have been entered.
func (l *levels) descend(path []*vector.Vector, i int, definition, repetition, depth uint32) {
	i = path[0].Find(i)
	if i >= 0 {
		v := path[0].Stored()
		if !v.Field.Required {
			definition++
		}
		switch v.Kind {
		case vector.Struct:
			l.descend(path[1:], i, definition, repetition, depth)
			return
		case vector.List, vector.Map:
			start, end := v.Span(i)
			for j := start; j < end; j++ {
				l.descend(path[1:], j, definition+1, repetition, depth+1)
				repetition = depth + 1
			}
			if start < end {
				return
			}
		default:
			l.present = append(l.present, int32(i))
		}
	}
	l.definitions = append(l.definitions, definition)
	l.repetitions = append(l.repetitions, repetition)
}

func (l *levels) reset() { l.definitions, l.repetitions = l.definitions[:0], l.repetitions[:0] }
