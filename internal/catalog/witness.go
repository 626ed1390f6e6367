package catalog

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Load implements lake.Catalog.
func (o *opened) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	return o.witness.Load(ctx, o.Catalog, name)
}

// Commit implements lake.Catalog.
func (o *opened) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	return o.witness.Commit(ctx, o.Catalog, base, reqs, updates)
}
