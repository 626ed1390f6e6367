package datafile

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// addSparse is add for a column that is mostly null. It goes by runs of rows, since a table can have thousands of such
// columns, and to look for each row in each would take minutes.
func (l *levels) addSparse(path []*vector.Vector, rows []int32) {
	for len(rows) > 0 {
		first, n := rows[0], 1
		for n < len(rows) && rows[n] == first+int32(n) {
			n++
		}
		l.addRun(path, int(first), int(first)+n, 0)
		rows = rows[n:]
	}
}

// addRun is descend for the values from start to end, which lie in no list or map.
func (l *levels) addRun(path []*vector.Vector, start, end int, definition uint32) {
	v := path[0]
	for start < end {
		index, count := v.Run(start, end)
		switch {
		case index < 0:
			l.definitions = appendRepeated(l.definitions, definition, count)
			l.repetitions = appendRepeated(l.repetitions, 0, count)
		case v.Kind == vector.Struct && v.Field.Required:
			l.addRun(path[1:], index, index+count, definition)
		case v.Kind == vector.Struct:
			l.addRun(path[1:], index, index+count, definition+1)
		default:
			stored := slices.Concat([]*vector.Vector{v.Stored()}, path[1:])
			for i := range count {
				l.descend(stored, index+i, definition, 0, 0)
			}
		}
		start += count
	}
}

// appendRepeated adds a level count times, which is at least once.
func appendRepeated(levels []uint32, level uint32, count int) []uint32 {
	start := len(levels)
	levels = slices.Grow(levels, count)[:start+count]
	added := levels[start:]
	added[0] = level
	for filled := 1; filled < count; filled *= 2 {
		copy(added[filled:], added[:filled])
	}
	return levels
}
