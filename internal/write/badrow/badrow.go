// Package badrow describes the changes that cannot be stored, and sorts them by their `on_bad_row` policy: block the
// pipeline, reject the message, or send the row to the dead-letter table (deadletter.go).
package badrow

import (
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Row is a change that cannot be stored.
type Row struct {
	part.Item
	Err error
}

// List collects the bad rows that staging finds.
type List struct {
	Rows []Row
	// Tainted says that a bad row has affected what was staged, so that the job must be staged again without it.
	Tainted bool
}

// Add notes a bad row that has been left out.
func (l *List) Add(it part.Item, err error) { l.Rows = append(l.Rows, Row{it, err}) }

// Taint notes a bad row that was found too late to be left out.
func (l *List) Taint(it part.Item, err error) {
	l.Tainted = true
	l.Add(it, err)
}

// Blocking returns the rows whose policy is block.
func Blocking(rows []Row) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return row.Target.Settings.OnBadRow != config.Block })
}

// Divert applies the other two policies. It returns why each message is rejected, by its index, and the rows for the
// dead-letter table, which it marks in their parts so that staging passes over them.
func Divert(rows []Row) (rejected map[int]error, letters []Row) {
	rejected = map[int]error{}
	for _, row := range rows {
		if row.Target.Settings.OnBadRow == config.Reject {
			if rejected[row.Message] == nil {
				rejected[row.Message] = Describe([]Row{row})
			}
			continue
		}
		if row.DeadLettered == nil {
			row.DeadLettered = map[int32]bool{}
		}
		row.DeadLettered[row.Index] = true
		letters = append(letters, row)
	}
	return rejected, letters
}

// Describe names the first bad row's table and fault, and counts the others.
func Describe(rows []Row) error {
	first, where, more := rows[0], "", ""
	if first.Target.Name != (lake.Name{}) {
		where = " for table " + first.Target.Name.String()
	}
	if position := first.Position(); position != "" {
		where += " at " + position
	}
	if len(rows) > 1 {
		more = fmt.Sprintf(" (the first of %d)", len(rows))
	}
	return fmt.Errorf("bad row%s%s: %w", where, more, first.Err)
}
