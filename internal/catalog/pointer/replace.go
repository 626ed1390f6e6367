package pointer

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Replace gives a table that has never held a row a new definition. It keeps the table's location and UUID,
// and has the errors of Commit.
func (c *Catalog) Replace(ctx context.Context, base *lake.Table, def lake.Definition) (*lake.Table, error) {
	old := base.Metadata
	meta, err := table.NewMetadataWithUUID(def.Schema, &def.Spec, table.UnsortedSortOrder, old.Location(), def.Properties, old.TableUUID())
	if err != nil {
		return nil, &fault.Refusal{Err: err}
	}
	next, err := write(ctx, base.Store, base.Name, meta, nextVersion(base.MetadataLocation))
	if err != nil {
		return nil, err
	}
	if err := c.Registry.Swap(ctx, base, next); err != nil {
		return nil, err
	}
	return next, nil
}
