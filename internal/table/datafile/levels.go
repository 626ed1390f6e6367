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
		if present, ok := l.addDefined(path, rows); ok {
			return present
		}
		l.present = l.present[:0]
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

// addDefined is add for nested rows that have no null along the path, and pass through at most one list or map. It
// goes a level at a time and not a value at a time. For any other rows it adds no levels and returns false.
func (l *levels) addDefined(path []*vector.Vector, rows []int32) (present []int32, ok bool) {
	var list *vector.Vector
	var definition, whenEmpty uint32
	present = rows
	for _, v := range path {
		repeats := v.Kind == vector.List || v.Kind == vector.Map
		if repeats && list != nil || v.AnyNull(present) {
			return nil, false
		}
		if !v.Field.Required {
			definition++
		}
		if repeats {
			list, whenEmpty = v, definition
			definition++
			l.present = appendElements(l.present, list, rows)
			present = l.present
		}
	}
	if list == nil {
		l.definitions = appendRepeated(l.definitions, definition, len(rows))
		return rows, true
	}
	// Every level starts as that of a later element. Then each row's first is corrected.
	at := len(l.definitions)
	most := len(present) + len(rows)
	definitions, repetitions := appendRepeated(l.definitions, definition, most), appendRepeated(l.repetitions, 1, most)
	for _, row := range rows {
		start, end := list.Span(int(row))
		repetitions[at] = 0
		if start == end {
			definitions[at] = whenEmpty
		}
		at += max(end-start, 1)
	}
	l.definitions, l.repetitions = definitions[:at], repetitions[:at]
	return present, true
}

// appendElements adds the indexes of the elements that the given values of a list or map have.
func appendElements(dst []int32, list *vector.Vector, rows []int32) []int32 {
	for _, row := range rows {
		start, end := list.Span(int(row))
		for i := start; i < end; i++ {
			dst = append(dst, int32(i))
		}
	}
	return dst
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
