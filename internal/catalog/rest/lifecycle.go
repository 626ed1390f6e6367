package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// warehouseLocation is the catalog property that says where tables go if the server does not choose.
const warehouseLocation = "warehouse-location"

// Create implements lake.Catalog.
func (c *Catalog) Create(ctx context.Context, name lake.Name, def lake.Definition) (*lake.Table, error) {
	if err := c.create(ctx, name, def); err != nil {
		return nil, fmt.Errorf("create %s: %w", name, err)
	}
	return c.Load(ctx, name)
}

func (c *Catalog) create(ctx context.Context, name lake.Name, def lake.Definition) error {
	if c.isUnity() && def.Properties.GetBool("write.upsert.enabled", false) {
		return errUnityUpserts
	}
	// SeaweedFS answers a second create as if it had made a table, and keeps the first: look before and after.
	if c.client.get(ctx, c.tableURL(name), nil) == nil {
		return lake.ErrExists
	}
	if err := c.ensureNamespace(ctx, name.Namespace); err != nil {
		return fmt.Errorf("create namespace %s: %w", name.Namespace, err)
	}
	request := map[string]any{"name": name.Table, "schema": def.Schema, "partition-spec": &def.Spec, "stage-create": false}
	if len(def.Properties) > 0 {
		request["properties"] = def.Properties
	}
	tables := c.namespaceURL(name.Namespace, "tables")
	err := c.client.post(ctx, tables, request, nil)
	// Glue needs a location. Other servers choose a better one than we could, or refuse to be given any.
	if rejectedFor(err, "location") {
		request["location"], err = c.locate(ctx, name, err)
		if err == nil {
			err = c.client.post(ctx, tables, request, nil)
		}
	}
	if statusOf(err) == http.StatusConflict {
		return lake.ErrExists
	}
	return err
}

// locate places a table below its namespace's location, or else in the warehouse. demand is the server's request for that.
func (c *Catalog) locate(ctx context.Context, name lake.Name, demand error) (string, error) {
	var namespace struct{ Properties map[string]string }
	if err := c.client.get(ctx, c.namespaceURL(name.Namespace), &namespace); err != nil && statusOf(err) != http.StatusForbidden {
		return "", err
	}
	dir := cmp.Or(namespace.Properties["location"], metastore.DatabaseDir(c.properties[warehouseLocation], name.Namespace))
	if dir == "" {
		return "", fault.Refuse("%w: give the namespace %s a location, or set %s in catalog.properties to a URL such as s3://bucket/warehouse",
			demand, name.Namespace, warehouseLocation)
	}
	return lake.Join(dir, lake.DirName(name.Table)), nil
}

// Drop implements lake.Catalog.
func (c *Catalog) Drop(ctx context.Context, name lake.Name) error {
	err := c.drop(ctx, name)
	if err != nil && !errors.Is(err, lake.ErrNoTable) && statusOf(err) != http.StatusNotFound {
		return fmt.Errorf("drop %s: %w", name, err)
	}
	return nil
}

func (c *Catalog) drop(ctx context.Context, name lake.Name) error {
	t, err := c.load(ctx, name)
	if err != nil {
		return err
	}
	// Databricks deletes the files of a dropped table some days later.
	alwaysPurges := t.ServerCleans || isDirectoryTable(t) || c.isUnity()
	if alwaysPurges && !t.Metadata.Properties().GetBool(lake.AllowPurge, false) {
		return fault.Refuse("this catalog deletes the files of a table that is dropped: to keep them, set schema_changes.drop_table to log; "+
			"to let them go, drop the table yourself or give it the property %s=true", lake.AllowPurge)
	}
	// Always say which: Lakekeeper purges unless it is told not to.
	return c.client.change(ctx, http.MethodDelete, fmt.Sprintf("%s?purgeRequested=%t", c.tableURL(name), alwaysPurges), nil, nil)
}
