package mirror

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// Review compares the changes that processors have made of a message with the row that its input read. It matters
// only where the log may hold less than whole rows.
func (m *Mirror) Review(origin *change.Origin, changes []change.Change) {
	if origin == nil || origin.Row == nil {
		return
	}
	table := origin.Shape.Table
	state := m.sources.of(table)
	for i := range changes {
		c := &changes[i]
		if len(state.key) == 0 || c.Err != nil || bytes.Equal(c.Row, origin.Row) {
			continue
		}
		if !state.rekeyed && !keepsKey(origin, c.Row, state.key) {
			m.sources.edit(table, func(state *sourceState) { state.rekeyed = true })
		}
		if bytes.Contains(origin.Row, []byte(change.Unchanged)) {
			c.Row = restoreMarkers(origin.Row, c.Row)
		}
	}
}

// keepsKey reports whether each value of a row's key is as it was read, in that column or in one of the source's key.
// Any other may have been made from columns that a delete lacks, or that an update has changed.
func keepsKey(origin *change.Origin, row []byte, key []string) bool {
	read := valuesOf(origin.Row, slices.Concat(key, origin.Shape.Key))
	for _, value := range valuesOf(row, key) {
		if !slices.ContainsFunc(read, func(before []byte) bool { return sameText(before, value) }) {
			return false
		}
	}
	return true
}

// valuesOf returns the values that a row has for some columns.
func valuesOf(row []byte, columns []string) (values [][]byte) {
	_ = jsonscan.Members(row, func(name, value []byte) error { // The sink refuses a row that is not well formed.
		if config.HasName(columns, string(name)) {
			values = append(values, value)
		}
		return nil
	})
	return values
}

// sameText reports whether two values differ at most in their quotes and escapes.
func sameText(a, b []byte) bool { return bytes.Equal(a, b) || textOf(a) == textOf(b) }

func textOf(value []byte) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// restoreMarkers has the stored value kept in each column whose value the processors were not shown. What they have
// put there was made from the marker.
func restoreMarkers(read, row []byte) []byte {
	marked := map[string]bool{}
	_ = jsonscan.Members(read, func(name, value []byte) error { // The row is our own, and so well formed.
		marked[string(name)] = string(value) == change.Unchanged
		return nil
	})
	restored := []byte{'{'}
	err := jsonscan.Members(row, func(name, value []byte) error {
		if marked[string(name)] {
			value = []byte(change.Unchanged)
		}
		if len(restored) > 1 {
			restored = append(restored, ',')
		}
		restored = append(append(jsonscan.Quote(restored, string(name)), ':'), value...)
		return nil
	})
	if err != nil {
		return row
	}
	return append(restored, '}')
}
