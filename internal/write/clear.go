package write

import (
	"context"
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
)

// checkClear refuses to empty a table for one source if it holds another's rows and cannot tell them apart.
// The rows of the pending shapes are about to be stored.
func checkClear(view *commit.View, s *config.Settings, source change.Table, pending []*change.Shape) error {
	registry := owners.Of(view.Properties)
	registry.AddWriters(pending)
	other := registry.OtherWriter(source)
	if other == "" || s.SourceColumn != "" {
		return nil
	}
	return fmt.Errorf("the rows of %s are to be removed, but %s also holds rows of %s and cannot tell them apart: set source_column on a new table, "+
		"or schema_changes.truncate_table: ignore; if the two are one source, run ALTER TABLE %s UNSET TBLPROPERTIES ('%s')",
		source, view.Name, other, schema.SQLName(view.Name), owners.WritersProperty)
}

// clear adds to a commit the removal of the rows that the clearings take: whole files where it can, and else positions.
func (d *deleteWriter) clear(ctx context.Context, base *commit.View, layout schema.Layout, clears []fold.Clearing, c *commit.Change, positions datafile.Positions) (err error) {
	if slices.ContainsFunc(clears, fold.Clearing.Total) {
		c.Remove, err = base.Files(ctx)
		return err
	}
	columns, at := slices.Clone(layout.Key), -1
	if source, ok := schema.Find(base.Schema, d.table.settings.SourceColumn); ok {
		at = slices.Index(layout.KeyIDs(), source.ID)
		if at < 0 {
			at = len(columns)
			columns = append(columns, source)
		}
	}
	taken, kept := datafile.Positions{}, map[*datafile.File]bool{}
	err = scan.Rows(ctx, base, columns, func(b scan.Batch) error {
		var key []byte
		for _, row := range b.Index {
			key = vector.Key(b.Batch.Children[:len(layout.Key)]).Append(key[:0], int(row))
			if slices.ContainsFunc(clears, func(c fold.Clearing) bool {
				return (c.Source == "" || at >= 0 && string(b.Batch.Children[at].Bytes(int(row))) == c.Source) && !c.Spares(key)
			}) {
				taken.Add(b.File, uint32(b.First)+uint32(row))
			} else {
				kept[b.File] = true
			}
		}
		return nil
	})
	known := map[string]*datafile.File{}
	for f := range positions {
		known[f.Path] = f
	}
	for f, rows := range taken {
		if same := known[f.Path]; same != nil {
			rows.Or(positions[same])
			delete(positions, same)
		}
		switch {
		case !kept[f]:
			c.Remove = append(c.Remove, f)
		case base.Metadata.Version() == 1:
			return fault.Refuse("table %s is in format version 1, which cannot delete one source's rows from a file: run ALTER TABLE %s SET TBLPROPERTIES ('format-version'='2')",
				base.Name, schema.SQLName(base.Name))
		default:
			positions[f] = rows
		}
	}
	return err
}
