package commit

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// keptSchemas is how many of the newest schemas always stay. The highest id must, or it would be given out again.
const keptSchemas = 10

// schemasByID returns the table's schemas, oldest first.
func (v *View) schemasByID() []*iceberg.Schema {
	return slices.SortedFunc(slices.Values(v.Metadata.Schemas()), func(a, b *iceberg.Schema) int { return a.ID - b.ID })
}

// lastWith returns the newest of the schemas that has a field, or nil.
func lastWith(schemas []*iceberg.Schema, id int) *iceberg.Schema {
	for _, schema := range slices.Backward(schemas) {
		if _, ok := schema.FindTypeByID(id); ok {
			return schema
		}
	}
	return nil
}

// ColumnsWith returns the top-level columns that are, or contain, the given fields. One that has been dropped is
// taken from an earlier schema, since equality deletes on it still apply.
func (v *View) ColumnsWith(ids []int) ([]iceberg.NestedField, error) {
	var columns []iceberg.NestedField
	holds := func(id int) func(iceberg.NestedField) bool {
		return func(c iceberg.NestedField) bool { return c.ID == id || vector.NewVector(c).Column(id) != nil }
	}
	all := v.Schema.Fields()
	for _, id := range ids {
		if !slices.ContainsFunc(all, holds(id)) {
			for _, schema := range slices.Backward(v.Metadata.Schemas()) {
				all = append(all, schema.Fields()...)
			}
		}
		found := slices.IndexFunc(all, holds(id))
		if found < 0 {
			return nil, fault.Refuse("%s has an equality delete on field %d, which none of its schemas has", v.Name, id)
		}
		if !slices.ContainsFunc(columns, holds(id)) {
			columns = append(columns, all[found])
		}
	}
	return columns, nil
}

// idleSchemas returns the ids of the schemas that are neither current, nor among the newest, nor any snapshot's.
func (v *View) idleSchemas() (ids []int) {
	schemas, used := v.schemasByID(), map[int]bool{v.Schema.ID: true}
	for _, s := range v.Metadata.Snapshots() {
		if s.SchemaID != nil {
			used[*s.SchemaID] = true
		}
	}
	for _, schema := range schemas[:max(len(schemas)-keptSchemas, 0)] {
		if !used[schema.ID] {
			ids = append(ids, schema.ID)
		}
	}
	return ids
}

// schemaRemoval returns the update, if any, that removes the idle schemas which no field needs for its type.
// After an error there is none, since the schemas can wait.
func schemaRemoval(ctx context.Context, v *View) []table.Update {
	ids := v.idleSchemas()
	if len(ids) == 0 {
		return nil
	}
	fields, err := namedFields(ctx, v)
	if err != nil {
		return nil
	}
	schemas := v.schemasByID()
	for field := range fields {
		if schema := lastWith(schemas, field); schema != nil {
			ids = slices.DeleteFunc(ids, func(id int) bool { return id == schema.ID })
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []table.Update{table.NewRemoveSchemasUpdate(ids)}
}

// withSchemaRemoval adds to updates that expire snapshots the removal of the schemas that they leave unused.
func withSchemaRemoval(ctx context.Context, base *View, updates []table.Update) []table.Update {
	if base.ServerWritten || len(base.Metadata.Schemas()) <= keptSchemas {
		return updates
	}
	meta, err := table.UpdateTableMetadata(base.Metadata, updates, base.MetadataLocation)
	if err != nil {
		return updates
	}
	return append(updates, schemaRemoval(ctx, base.next(&lake.Table{Name: base.Name, Metadata: meta, Store: base.Store}))...)
}

// askForSchemaRemoval is for catalogs whose server applies the updates. An older one refuses any request that removes
// schemas, so this has a request to itself, and is made once for each few idle schemas, whatever the answer.
// It is awaited as long as any commit, so that the next one does not overlap it on the server.
func (c *Committer) askForSchemaRemoval(ctx context.Context) {
	const atOnce = 5
	if !c.View().ServerWritten {
		return
	}
	idle := len(c.View().idleSchemas())
	c.schemasLeft = min(c.schemasLeft, idle)
	if idle < c.schemasLeft+atOnce {
		return
	}
	if updates := schemaRemoval(ctx, c.View()); updates != nil {
		change := &Change{Updates: updates, requires: otherBranchesUnmoved(c.View())}
		plan := func(context.Context, *View) (*Change, error) { return change, nil }
		if won, err := c.try(ctx, plan, new([]*attempt), false); err == nil {
			c.finish(won)
		}
	}
	c.schemasLeft = len(c.View().idleSchemas())
}

// otherBranchesUnmoved guards a removal against a new snapshot, on a branch other than main, that uses one of its schemas.
func otherBranchesUnmoved(v *View) (requires []table.Requirement) {
	for name, ref := range v.Metadata.Refs() {
		if ref.SnapshotRefType == table.BranchRef && name != table.MainBranch {
			requires = append(requires, table.AssertRefSnapshotID(name, &ref.SnapshotID))
		}
	}
	return requires
}

// namedFields returns the fields that partition specs and equality deletes name, whose types must stay on record
// after they are dropped. A delete file that an expired snapshot added is among those of its oldest kept descendant.
func namedFields(ctx context.Context, v *View) (map[int]bool, error) {
	fields := map[int]bool{}
	for _, spec := range v.Metadata.PartitionSpecs() {
		for _, f := range spec.Fields() {
			fields[f.SourceID()] = true
		}
	}
	for _, s := range v.Metadata.Snapshots() {
		if v.Metadata.SnapshotByID(orZero(s.ParentSnapshotID)) != nil && s.SnapshotID != v.SnapshotID() {
			continue
		}
		at := v.At(&s)
		if n, known := at.Total("total-equality-deletes"); known && n == 0 {
			continue
		}
		manifests, err := at.list(ctx)
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			if m.ManifestContent() == iceberg.ManifestContentData {
				continue
			}
			files, err := m.live(ctx, v.Table)
			if err != nil {
				return nil, err
			}
			for _, f := range files {
				for _, id := range f.EqualityIDs {
					fields[id] = true
				}
			}
		}
	}
	return fields, nil
}
