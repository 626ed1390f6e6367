package hive

import (
	"cmp"
	"context"

	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// database returns nil for one that does not exist.
func (c *Client) database(ctx context.Context, name string) (*hms.Database, error) {
	var result hms.ThriftHiveMetastoreGetDatabaseResult
	err := c.call(ctx, "get_database", &hms.ThriftHiveMetastoreGetDatabaseArgs{Name: name}, &result)
	return result.Success, cmp.Or(err, failure(result.O2))
}

// Locate implements metastore.Client. The warehouse, if set, comes before the database's own location,
// which is often in a file system that only the metastore can reach.
func (c *Client) Locate(ctx context.Context, name lake.Name) (string, error) {
	dir := metastore.DatabaseDir(c.Warehouse, name.Namespace)
	if dir == "" {
		db, err := c.database(ctx, name.Namespace)
		if err != nil {
			return "", err
		}
		if db == nil || db.LocationUri == "" {
			return "", fault.Refuse("database %s has no location yet: set catalog.warehouse", name.Namespace)
		}
		dir = db.LocationUri
	}
	return lake.Join(dir, lake.DirName(name.Table)), nil
}

// Prepare implements metastore.Client.
func (c *Client) Prepare(ctx context.Context, name lake.Name, _ lake.Definition) error {
	if db, err := c.database(ctx, name.Namespace); db != nil || err != nil {
		return err
	}
	db := &hms.Database{Name: name.Namespace, LocationUri: metastore.DatabaseDir(c.Warehouse, name.Namespace), OwnerName: &c.user}
	var result hms.ThriftHiveMetastoreCreateDatabaseResult
	err := c.call(ctx, "create_database", &hms.ThriftHiveMetastoreCreateDatabaseArgs{Database: db}, &result)
	if result.O2 != nil {
		return invalid(result.O2)
	}
	return cmp.Or(err, failure(result.O3))
}

// Databases implements metastore.Client.
func (c *Client) Databases(ctx context.Context) ([]string, error) {
	var result hms.ThriftHiveMetastoreGetAllDatabasesResult
	err := c.call(ctx, "get_all_databases", &hms.ThriftHiveMetastoreGetAllDatabasesArgs{}, &result)
	return result.Success, cmp.Or(err, failure(result.O1))
}
