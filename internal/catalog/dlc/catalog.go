package dlc

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// unfinished is the property of a table that a SQL task has made, and that has yet to get its real definition.
const (
	unfinished        = "dlc-connect.unfinished"
	unfinishedVersion = "v1"
)

// Catalog is a lake.Catalog that creates tables by SQL tasks, if its client has an engine.
//
// Spark's SQL cannot say all that a definition holds, such as its key or the types time and uuid. So:
//  1. the task makes an empty table that is marked as unfinished, and DLC registers it as its own;
//  2. an ordinary commit replaces that table's metadata with the definition, and so takes the mark away.
//
// Load's error for an unfinished table is a lake.ErrNoTable. If a writer dies between the steps, the next one's Create goes on.
type Catalog struct {
	*pointer.Catalog
	Client *Client
}

// isUnfinished is false for a table that somebody has written to, which must not be replaced.
func isUnfinished(t *lake.Table) bool {
	return t.Metadata.Properties()[unfinished] != "" && len(t.Metadata.Snapshots()) == 0
}

// Load implements lake.Catalog.
func (c *Catalog) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	t, err := c.Catalog.Load(ctx, name)
	if err == nil && isUnfinished(t) {
		return nil, &lake.UnfinishedError{Name: name}
	}
	return t, err
}

// Create implements lake.Catalog. Even without an engine it finishes a table that another writer left unfinished.
func (c *Catalog) Create(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	if c.Client.Engine == "" {
		t, err := c.Catalog.Create(ctx, name, def)
		if !errors.Is(err, lake.ErrExists) {
			return t, err
		}
	}
	t, err := c.createInSteps(ctx, name, def)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", name, err)
	}
	return t, nil
}

func (c *Catalog) createInSteps(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	def.Properties = merge(def.Properties) // A copy, since Prepare adds to them.
	// A definition that Iceberg refuses must leave no table behind.
	if _, err := table.NewMetadata(def.Schema, &def.Spec, table.UnsortedSortOrder, "", def.Properties); err != nil {
		return nil, &fault.Refusal{Err: err}
	}
	if err := c.Registry.Prepare(ctx, name, def); err != nil {
		return nil, err
	}
	base, err := c.Catalog.Load(ctx, name)
	if errors.Is(err, lake.ErrNoTable) && c.Client.Engine != "" {
		base, err = c.runCreate(ctx, name, def)
	}
	for err == nil && isUnfinished(base) {
		var finished *lake.Table
		finished, err = c.finish(ctx, base, def)
		if !errors.Is(err, fault.ErrConflict) {
			return finished, err
		}
		base, err = c.Catalog.Load(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return nil, lake.ErrExists
}

// runCreate returns the table that stands after the task, whoever has made it.
func (c *Catalog) runCreate(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	folded := metastore.Fold(name)
	statement, err := createTableSQL(c.Client.Catalog, folded, def, c.Unused(ctx, externalLocation(c.Client.Warehouse, folded)))
	if err != nil {
		return nil, err
	}
	taskErr := c.Client.runTask(ctx, "create the table "+folded.String(), folded.Namespace, statement)
	t, err := c.Catalog.Load(ctx, name)
	switch {
	case err == nil:
		return t, nil
	case taskErr != nil:
		return nil, taskErr
	case errors.Is(err, lake.ErrNoTable):
		return nil, errors.New("the task has succeeded, but DLC does not show the table yet")
	}
	return nil, err
}

// finish keeps the properties that the engine gave the table, where the definition sets none.
func (c *Catalog) finish(ctx context.Context, base *lake.Table, def lake.Definition) (*lake.Table, error) {
	def.Properties = merge(base.Metadata.Properties(), def.Properties)
	delete(def.Properties, unfinished)
	return c.Replace(ctx, base, def)
}

// merge returns a new map, in which later properties win.
func merge(all ...iceberg.Properties) iceberg.Properties {
	merged := iceberg.Properties{}
	for _, properties := range all {
		maps.Copy(merged, properties)
	}
	return merged
}
