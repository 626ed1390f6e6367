package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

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
