package write

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const (
	rewriteFileBytes     = 128 << 20
	rewriteRowGroupBytes = 32 << 20
)

// rewriter serves a schema change from the table's own files. It lasts for all the attempts at one commit, so that
// the rows are copied again only if they have changed.
type rewriter struct {
	table *table
	// paused says that the source's rows change only through one stream, which waits. A topic's other partitions do not.
	paused bool
	// files are the rows of from, as done asks for them under the schema columns.
	files   []iceberg.DataFile
	from    *commit.View
	done    *ddlplan.Rewrite
	columns []iceberg.NestedField
}

// add has a commit on base put rewritten rows in the place of the stored ones.
func (w *rewriter) add(ctx context.Context, base *commit.View, r *ddlplan.Rewrite, c *commit.Change) (err error) {
	columns := cmp.Or(c.Schema, base.Schema).Fields()
	// Format version 1 cannot delete one source's rows alone.
	onlyOwn := w.paused && w.table.settings.SourceColumn != "" && len(r.Casts) == 0 && base.Metadata.Version() > 1
	same := w.from != nil && reflect.DeepEqual(w.done, r) && reflect.DeepEqual(w.columns, columns) &&
		w.from.Metadata.TableUUID() == base.Metadata.TableUUID() && (onlyOwn || base.OnlyRewrittenSince(w.from.SnapshotID()))
	if !same {
		copier := &rowCopier{Rewrite: r, settings: w.table.settings, columns: columns, onlyOwn: onlyOwn}
		files, err := copier.run(ctx, base)
		if err != nil {
			return err
		}
		w.files, w.from, w.done, w.columns = files, base, r, columns
	}
	c.Add = append(c.Add, w.files...)
	if onlyOwn {
		return w.table.removeRows(ctx, base, []change.Table{r.Source}, c)
	}
	c.Remove, err = base.Files(ctx)
	return err
}

// rowCopier copies a table's live rows to new files, a batch at a time, and gives some columns new values on the way.
type rowCopier struct {
	*ddlplan.Rewrite
	settings *config.Settings
	columns  []iceberg.NestedField
	// onlyOwn leaves out the rows of other sources.
	onlyOwn bool
}

func (r *rowCopier) run(ctx context.Context, view *commit.View) (_ []iceberg.DataFile, err error) {
	files, err := view.Files(ctx)
	if err != nil {
		return nil, err
	}
	data, deleteFiles := scan.Sort(files)
	deleted, err := deletes.Load(ctx, view, deleteFiles, data)
	if err != nil {
		return nil, err
	}
	maker, err := datafile.NewMaker(view.Metadata, iceberg.EntryContentData, r.columns)
	if err != nil {
		return nil, err
	}
	maker.RowGroupBytes = min(maker.RowGroupBytes, rewriteRowGroupBytes)
	out := &datafile.RollingWriter{Maker: maker, Store: view.Store, Target: rewriteFileBytes}
	defer func() {
		out.Abort()
		for i := 0; err != nil && i < len(out.Files); i++ {
			_ = view.Store.Remove(ctx, out.Files[i].FilePath()) // Left behind, it is only an orphan.
		}
	}()
	stored := slices.Clone(r.columns)
	for i, f := range stored {
		if old, cast := r.Casts[f.ID]; cast {
			stored[i] = old
		}
	}
	slices.SortStableFunc(data, func(a, b *datafile.File) int { return cmp.Compare(a.Partition.Key, b.Partition.Key) })
	for _, f := range data {
		if f.Partition.Key != out.Partition.Key {
			if err := out.Close(ctx); err != nil {
				return nil, err
			}
		}
		out.Partition = f.Partition
		err := scan.File(ctx, view, f, deleted, stored, func(b scan.Batch) error {
			rows, err := r.convert(b.Rows)
			if err != nil {
				return fault.Refuse("table %s cannot follow a schema change of %s: %w: give the column a type that holds the value in `columns`, "+
					"and route the table to a new name", view.Name, r.Source.Qualified(), err)
			}
			return out.Write(ctx, rows)
		})
		if err != nil {
			return nil, err
		}
	}
	err = out.Close(ctx)
	return out.Files, err
}

// convert returns stored rows with their new values. Those go through JSON, so that they are converted as a source's are.
func (r *rowCopier) convert(rows datafile.Rows) (datafile.Rows, error) {
	stored := rows.Batch.Children
	own := func(int) bool { return true }
	if source, ok := schema.Find(iceberg.NewSchema(0, r.columns...), r.settings.SourceColumn); ok {
		names, name := rows.Batch.Column(source.ID), r.Source.String()
		own = func(row int) bool { return string(names.Bytes(row)) == name }
	}
	if r.onlyOwn {
		rows.Index = slices.DeleteFunc(rows.Index, func(row int32) bool { return !own(int(row)) })
	}
	if len(rows.Index) == 0 {
		return rows, nil
	}
	var changed []iceberg.NestedField
	var places []int
	var names [][]byte
	for i, f := range r.columns {
		if _, cast := r.Casts[f.ID]; cast || r.Fills[f.ID] != "" {
			f.Required = false
			changed, places = append(changed, f), append(places, i)
			names = append(names, append(jsonscan.Quote(nil, f.Name), ':'))
		}
	}
	converter := vector.NewConverter(changed, vector.Options{Zone: r.settings.Zone, Precisions: r.settings.Precisions()})
	shape := &change.Shape{}
	var text []byte
	for row := range rows.Batch.Len() {
		text = append(text[:0], '{')
		for n, f := range changed {
			text = append(text, names[n]...)
			if fill := r.Fills[f.ID]; fill != "" && own(row) {
				text = append(text, fill...)
			} else {
				text = stored[places[n]].AppendJSON(text, row)
			}
			text = append(text, ',')
		}
		text[len(text)-1] = '}'
		if _, err := converter.Append(text, shape, vector.AbsentIsNull); err != nil {
			return rows, err
		}
	}
	batch := vector.NewBatch(r.columns)
	copy(batch.Children, stored)
	for n, i := range places {
		batch.Children[i] = converter.Batch.Children[n]
		batch.Children[i].Field = r.columns[i]
	}
	for range rows.Batch.Len() {
		batch.Seal()
	}
	return datafile.Rows{Batch: batch, Index: rows.Index}, nil
}
