// Package hive is a client of the Hive metastore's Thrift service. Package metastore commits through it.
//
// A Thrift result holds the exceptions that a call declares in the fields O1, O2 and so on, in their declared order.
package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	hms "github.com/beltran/gohive/hive_metastore"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// Options say how to reach a metastore.
type Options struct {
	URL, Warehouse string
	Timeout        time.Duration
	Timing         metastore.Timing
}

// Client is a metastore.Client. It connects when it is first used, and again after a failure.
type Client struct {
	*pool
	Options
}

// capabilities lets a client describe Hive 3's insert-only tables. Without it, one of them fails its database's listing.
var capabilities = &hms.ClientCapabilities{Values: []hms.ClientCapability{hms.ClientCapability_INSERT_ONLY_TABLES}}

// New checks the URL and makes no request.
func New(o Options) (*Client, error) {
	p, err := newPool(o.URL, cmp.Or(os.Getenv("HADOOP_USER_NAME"), os.Getenv("USER"), "dlc-connect"), o.Timeout)
	if err != nil {
		return nil, err
	}
	return &Client{pool: p, Options: o}, nil
}

// failure turns a MetaException, which the metastore uses for nearly anything, into an error or nil.
func failure(e *hms.MetaException) error {
	switch {
	case e == nil:
		return nil
	case strings.Contains(e.Message, "AccessControlException"), strings.Contains(e.Message, "Permission denied"):
		return fault.Refuse("metastore: %s: grant the right there, or set HADOOP_USER_NAME to a user who has it", e.Message)
	}
	return fmt.Errorf("metastore: %s", e.Message)
}

// unsettled marks the transport error of a write.
func (c *Client) unsettled(err error) error {
	if remote.Unsent(err) || fault.IsRefusal(err) {
		return err
	}
	return &metastore.Unsettled{Err: err, Within: c.Timing.Settle}
}

// Describe implements metastore.Client.
func (c *Client) Describe(ctx context.Context, name lake.Name) (*metastore.Entry, error) {
	request := hms.NewGetTableRequest()
	request.DbName, request.TblName = name.Namespace, name.Table
	request.Capabilities = capabilities
	var result hms.ThriftHiveMetastoreGetTableReqResult
	switch err := c.call(ctx, "get_table_req", &hms.ThriftHiveMetastoreGetTableReqArgs{Req: request}, &result); {
	case err != nil:
		return nil, err
	case result.O2 != nil:
		return nil, lake.ErrNoTable
	case result.Success == nil:
		return nil, cmp.Or(failure(result.O1), errors.New("metastore: empty reply"))
	}
	return c.entry(result.Success.Table), nil
}

func (c *Client) entry(t *hms.Table) *metastore.Entry {
	e := &metastore.Entry{Type: t.TableType, Parameters: t.Parameters}
	e.Alter = func(ctx context.Context) error { return c.alter(ctx, fill(t, e)) }
	return e
}

func fill(t *hms.Table, e *metastore.Entry) *hms.Table {
	t.TableType, t.Parameters = e.Type, e.Parameters
	if t.Sd == nil {
		input, output, serDe := e.Formats()
		t.Sd = &hms.StorageDescriptor{InputFormat: input, OutputFormat: output, SerdeInfo: &hms.SerDeInfo{SerializationLib: serDe}}
	}
	t.Sd.Location = e.Location
	if e.Columns != nil {
		t.Sd.Cols = nil
		for _, column := range e.Columns {
			t.Sd.Cols = append(t.Sd.Cols, &hms.FieldSchema{Name: column.Name, Type: column.Type, Comment: column.Comment})
		}
	}
	return t
}

func (c *Client) alter(ctx context.Context, t *hms.Table) error {
	var result hms.ThriftHiveMetastoreAlterTableWithEnvironmentContextResult
	err := c.callOnce(ctx, "alter_table_with_environment_context", &hms.ThriftHiveMetastoreAlterTableWithEnvironmentContextArgs{
		Dbname: t.DbName, TblName: t.TableName, NewTbl_: t,
		EnvironmentContext: &hms.EnvironmentContext{Properties: map[string]string{
			"DO_NOT_UPDATE_STATS": "true",
			// Hive 2.3.10 and 4 make these a condition, which also guards against writers that take no lock.
			"expected_parameter_key":   metastore.MetadataLocation,
			"expected_parameter_value": t.Parameters[metastore.PreviousMetadataLocation],
		}},
	}, &result)
	switch {
	case err != nil:
		return c.unsettled(err)
	case result.O1 != nil && strings.Contains(result.O1.Message, "incompatible"):
		return fault.Refuse("metastore: %s: set hive.metastore.disallow.incompatible.col.type.changes=false there", result.O1.Message)
	case result.O1 != nil:
		return fmt.Errorf("metastore: %s", result.O1.Message)
	case result.O2 != nil && strings.Contains(result.O2.Message, "The table has been modified"):
		// A metastore that loses its database's reply repeats the alter, which then fails on its own result.
		// So this is no fault.ErrConflict, after which the new metadata file would be removed.
		return &metastore.Unsettled{Err: fmt.Errorf("metastore: %s", result.O2.Message)}
	}
	return failure(result.O2)
}

// Create implements metastore.Client.
func (c *Client) Create(ctx context.Context, name lake.Name, e *metastore.Entry) error {
	t := hms.NewTable()
	t.DbName, t.TableName, t.Owner = name.Namespace, name.Table, c.user
	var result hms.ThriftHiveMetastoreCreateTableResult
	switch err := c.callOnce(ctx, "create_table", &hms.ThriftHiveMetastoreCreateTableArgs{Tbl: fill(t, e)}, &result); {
	case err != nil:
		return c.unsettled(err)
	case result.O1 != nil:
		return lake.ErrExists
	case result.O2 != nil:
		return invalid(result.O2)
	case result.O4 != nil:
		return fmt.Errorf("metastore: %s", result.O4.Message)
	}
	return failure(result.O3)
}

// Drop implements metastore.Client.
func (c *Client) Drop(ctx context.Context, name lake.Name) error {
	var result hms.ThriftHiveMetastoreDropTableResult
	if err := c.callOnce(ctx, "drop_table", &hms.ThriftHiveMetastoreDropTableArgs{Dbname: name.Namespace, Name: name.Table}, &result); err != nil {
		return c.unsettled(err)
	}
	return failure(result.O3)
}

func invalid(e *hms.InvalidObjectException) error {
	return fault.Refuse("metastore: %s: Hive's names hold only letters, digits and underscores; route the table to such a name", e.Message)
}

// Tables implements metastore.Client.
func (c *Client) Tables(ctx context.Context, database string) (map[string]*metastore.Entry, error) {
	var names hms.ThriftHiveMetastoreGetAllTablesResult
	err := c.call(ctx, "get_all_tables", &hms.ThriftHiveMetastoreGetAllTablesArgs{DbName: database}, &names)
	if err := cmp.Or(err, failure(names.O1)); err != nil {
		return nil, err
	}
	entries := map[string]*metastore.Entry{}
	for chunk := range slices.Chunk(names.Success, 100) {
		var result hms.ThriftHiveMetastoreGetTableObjectsByNameReqResult
		request := &hms.GetTablesRequest{DbName: database, TblNames: chunk, Capabilities: capabilities}
		args := &hms.ThriftHiveMetastoreGetTableObjectsByNameReqArgs{Req: request}
		err := c.call(ctx, "get_table_objects_by_name_req", args, &result)
		if err != nil || result.Success == nil {
			return nil, cmp.Or(err, failure(result.O1), fmt.Errorf("metastore: cannot describe the tables of %s", database))
		}
		for _, t := range result.Success.Tables {
			entries[t.TableName] = c.entry(t)
		}
	}
	return entries, nil
}

// database returns nil for one that does not exist.
func (c *Client) database(ctx context.Context, name string) (*hms.Database, error) {
	var result hms.ThriftHiveMetastoreGetDatabaseResult
	err := c.call(ctx, "get_database", &hms.ThriftHiveMetastoreGetDatabaseArgs{Name: name}, &result)
	return result.Success, cmp.Or(err, failure(result.O2))
}

// HasDatabase has package metastore create databases under a lock.
func (c *Client) HasDatabase(ctx context.Context, name string) (bool, error) {
	db, err := c.database(ctx, name)
	return db != nil, err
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
