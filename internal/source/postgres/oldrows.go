package postgres

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// This file deals with the old rows that the log lacks unless a table has REPLICA IDENTITY FULL.

var _ source.DropJudge = (*Source)(nil)

// Dropped implements source.DropJudge. A filter on a column outside the key cannot judge a delete that holds only
// the key, and it drops an update that takes a row out of its range. Either way the stored row would stay.
func (s *Source) Dropped(shape *change.Shape, op change.Op, row []byte) error {
	columns := 0
	_ = jsonscan.Members(row, func(_, _ []byte) error { // The row is our own, and so well formed.
		columns++
		return nil
	})
	partial := op == change.Delete && columns < len(shape.Fields) || op == change.Update && len(shape.Key) < len(shape.Fields)
	if !partial || s.options.IgnoreDrops {
		return nil
	}
	remedy := "run ALTER TABLE " + quoteTable(shape.Table) +
		" REPLICA IDENTITY FULL, on any partitions too"
	if !s.settings.Snapshot {
		remedy += ", and set snapshot: true"
	}
	return fault.Refuse("table %s: a row's %s, which came without the old row, was dropped or given another key by a "+
		"processor, or led past a table by a `switch`, so the lake may keep a row that should go; %s, and the table is loaded again. "+
		"If such rows are meant to stay, or a new key is made from the old one alone, set on_dropped_change: ignore", shape.Table.Qualified(), op, remedy)
}

// requireOldRows refuses a table whose old rows an audit table is to keep, unless the log holds them.
func requireOldRows(handling source.Handling, def *definition) error {
	if !handling.KeepsOldRows || def.logsOldRows() {
		return nil
	}
	return fault.Refuse("table %s: audit_old_rows needs the old row of each update, which the log lacks; %s, or turn that off",
		def.table("").Qualified(), fullIdentity(def))
}
