package write

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// convertAndEvolve turns the items into chunks, and changes the table's columns until they fit or cannot.
func (st *staged) convertAndEvolve(ctx context.Context) error {
	t := st.table
	adding := t.settings.Changes.Of(config.AddColumn)
	ignore := adding == config.Ignore
	for {
		var err error
		st.Chunks, err = st.Convert(ctx, st.Items, ignore)
		if err != nil {
			return err
		}
		var bad []badrow.Row
		var novel []part.Item
		for _, c := range st.Chunks {
			bad = append(bad, c.Bad...)
			for i := 0; c.Unknown && i < len(c.Bad); i++ {
				novel = append(novel, c.Bad[i].Item)
			}
		}
		if len(bad) == 0 {
			return nil
		}
		if len(novel) > 0 && adding == config.Log && !ignore {
			ignore = true
			warnOfUnknown(t, bad)
			continue
		}
		draft := st.draftOf(novel)
		for _, c := range st.Chunks {
			draft.Widen(c.Wider)
		}
		view, err := t.evolve(ctx, st.View, draft)
		if err != nil {
			return err
		}
		if versionOf(view) == versionOf(st.View) {
			for _, row := range bad {
				st.Bad.Add(row.Item, withRemedy(t, row.Err, draft))
			}
			return nil
		}
		st.Layout, err = t.layout(view)
		if err != nil {
			return err
		}
		st.View = view
	}
}

// draftOf asks for the columns of some rows, and for all that the job's sources declare.
func (st *staged) draftOf(items []part.Item) *schema.Draft {
	draft := schema.NewDraft(st.Settings)
	if st.View != nil {
		draft.Extend(st.View.Schema)
	}
	for _, shape := range st.Shapes {
		draft.Declare(shape)
	}
	var hinted *Part
	for _, it := range items {
		draft.Observe(it.Change().Row, it.Change().Shape)
		if it.Hints != nil && it.Part != hinted {
			hinted = it.Part
			it.Hints(draft.Hint)
		}
	}
	return draft
}

func warnOfUnknown(t *table, bad []badrow.Row) {
	for _, row := range bad {
		if unknown := (*vector.UnknownColumnError)(nil); errors.As(row.Err, &unknown) {
			t.sink.warnings.warn(t.name, "add", "Table %s has no column %q, and schema_changes.add_column is log: its values are left out", t.name, unknown.Name)
			return
		}
	}
}

func withRemedy(t *table, err error, draft *schema.Draft) error {
	var null *vector.NullError
	var unknown *vector.UnknownColumnError
	switch adding := t.settings.Changes.Of(config.AddColumn); {
	case errors.As(err, &null):
		names := strings.Split(null.Column, ".")
		for i, name := range names {
			names[i] = schema.Quote(name)
		}
		return fmt.Errorf("%w: give it one, or run ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", err, schema.SQLName(t.name), strings.Join(names, "."))
	case !errors.As(err, &unknown):
	case adding == config.Fail:
		return config.Forbidden(config.AddColumn, fmt.Sprintf("the row has the new column %q", unknown.Name))
	case unknown.Name == "" || strings.HasSuffix(unknown.Name, "."):
		return errors.New("the row has a field with an empty name, which a column cannot have: rename or remove it in a processor")
	case adding == config.Apply:
		return fmt.Errorf("column %q cannot be added: %w", unknown.Name, draft.Obstacle())
	}
	return err
}

// refuseAll deals with rows from which no table can be made. A truncate has nothing to do then.
func (st *staged) refuseAll(err error) {
	syntax := vector.NewConverter(nil, vector.Options{IgnoreUnknown: true})
	for _, it := range st.Items {
		c := it.Change()
		if it.EmptiesTable() {
			continue
		}
		if _, own := syntax.Append(c.Row, c.Shape, vector.AbsentIsNull); own != nil {
			st.Bad.Add(it, own)
		} else {
			st.Bad.Add(it, errors.Unwrap(err))
		}
	}
	st.Items = nil
}
