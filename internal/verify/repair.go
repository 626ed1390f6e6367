package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

var errBehind = errors.New("the pipeline has changes left to store: `status` shows why")

const unstorableLeftOut = "the rows that cannot be stored were left out, since they would park the table: " +
	"correct them in the source, or create the table anew with a column that holds them"

// settle decides a batch of keys. If repairs are asked for, it has the pipeline read those that differ afresh, and
// decides them again. Values never pass through this program, so a repair cannot overwrite a newer change.
func (c *comparison) settle(ctx context.Context, v *projection, keys []string) error {
	before := c.result
	inLake := newFinder(v)
	differing, storable, err := c.recheck(ctx, inLake, keys)
	if err != nil || len(storable) == 0 || !c.repairs() {
		return err
	}
	if err := c.repair(ctx, v, storable); err != nil {
		c.result.NotRepaired = err.Error()
		return nil
	}
	before.Busy = c.result.Busy
	c.result = before
	left, storableLeft, err := c.recheck(ctx, inLake, differing)
	c.result.Repaired += int64(len(differing) - len(left))
	switch {
	case len(storableLeft) > 0 && c.behind:
		c.result.NotRepaired = errBehind.Error()
	case len(storableLeft) > 0:
		c.result.NotRepaired = "these rows still differ after they were read afresh, as when a processor changes or drops them"
	}
	return err
}

// repairs reports whether repairs are asked for and none has failed.
func (c *comparison) repairs() bool { return c.Repair && c.result.NotRepaired == "" }

func (c *comparison) repair(ctx context.Context, v *projection, keys []string) error {
	const instead = ", so single rows cannot be replaced: `table reload` loads it again"
	switch {
	case c.behind:
		return errBehind
	case v.stored.Append:
		return errors.New("the table is an append table" + instead)
	case v.key == nil:
		return errors.New("the table's key is not among the compared columns" + instead)
	case len(c.Sources) > 1 && !config.HasName(v.stored.Key, v.stored.Convert.SourceColumn):
		// A source that lacks a key would delete the row of the source that has it.
		return errors.New("the table merges several sources and has no source_column, so a row's source is unknown: drop it to load it afresh")
	}
	bySource := v.bySource(c.Sources, keys)
	for _, s := range c.Sources {
		own := bySource[s.Shape]
		if len(own) == 0 {
			continue
		}
		names, usable := v.keyIn(s.Shape)
		if !usable {
			return errors.New("a column of the table's key has another name or type in the source" + instead)
		}
		spelled := make([][]byte, len(own))
		for i, key := range own {
			spelled[i] = project([]byte(key), names)
		}
		if err := s.Input.Reread(ctx, c.Name, s.Shape.Table, spelled); err != nil {
			return fmt.Errorf("the pipeline did not read %s afresh: %w", s.Shape.Table.Qualified(), err)
		}
	}
	if len(bySource[nil]) == len(keys) {
		return errors.New("the rows name a source that the pipeline does not read")
	}
	return nil
}

// bySource groups keys by the source that they name. Those that name none of the sources are under nil.
func (v *projection) bySource(sources []Source, keys []string) map[*change.Shape][]string {
	i := slices.IndexFunc(v.key, func(c int) bool { return v.isSourceColumn(v.columns[c]) })
	if i < 0 {
		return map[*change.Shape][]string{sources[0].Shape: keys}
	}
	column := v.columns[v.key[i]]
	shapes := map[string]*change.Shape{}
	for _, s := range sources {
		// The converter fills the column in, as it does for the output.
		converter := vector.NewConverter([]iceberg.NestedField{column}, v.stored.Convert)
		if _, err := converter.Append([]byte("{}"), s.Shape, vector.AbsentIsNull); err == nil {
			shapes[string(project(converter.Batch.AppendJSON(nil, 0), []string{column.Name}))] = s.Shape
		}
	}
	groups := map[*change.Shape][]string{}
	for _, key := range keys {
		shape := shapes[string(project([]byte(key), []string{column.Name}))]
		groups[shape] = append(groups[shape], key)
	}
	return groups
}

func (v *projection) isSourceColumn(field iceberg.NestedField) bool {
	return strings.EqualFold(field.Name, v.stored.Convert.SourceColumn)
}

// keyIn returns a source's names for the columns of the table's key, and whether it spells them all as the table does.
func (v *projection) keyIn(shape *change.Shape) (names []string, usable bool) {
	for _, c := range v.key {
		column := v.columns[c]
		if v.isSourceColumn(column) {
			continue
		}
		i := slices.IndexFunc(shape.Fields, func(field change.Field) bool { return v.spellsAlike(shape, field, column) })
		if i < 0 {
			return nil, false
		}
		names = append(names, shape.Fields[i].Name)
	}
	return names, len(names) > 0
}
