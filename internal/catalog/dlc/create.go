package dlc

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// sortedKeys is the property in which DLC keeps a table's upsert key, as column names joined by commas.
const sortedKeys = "dlc.ao.data.govern.sorted.keys"

// storageType is the property that marks a native table, with the value managedStorage.
const (
	storageType    = "lakehouse.storage.type"
	managedStorage = "lakefs"
)

// DLC's published quotas.
const (
	maxNameLength = 127
	maxColumns    = 4096
)

// Locate implements metastore.Client.
func (c Metastore) Locate(ctx context.Context, name lake.Name) (string, error) {
	if c.Warehouse != "" {
		return externalLocation(c.Warehouse, name), nil
	}
	var reply struct{ WarehousePath string }
	if err := c.call(ctx, "QueryInternalTableWarehouse", fields{"DatabaseName": name.Namespace, "TableName": name.Table}, &reply); err != nil {
		return "", err
	}
	if reply.WarehousePath == "" {
		return "", fault.Refuse("DLC gave no location for a native table: turn on its managed storage, or set catalog.warehouse")
	}
	return strings.TrimRight(reply.WarehousePath, "/"), nil
}

// externalLocation is empty if new tables are native.
func externalLocation(warehouse string, name lake.Name) string {
	if warehouse == "" {
		return ""
	}
	return lake.Join(metastore.DatabaseDir(warehouse, name.Namespace), lake.DirName(name.Table))
}

// Prepare implements metastore.Client.
func (c Metastore) Prepare(ctx context.Context, name lake.Name, def lake.Definition) error {
	if max(utf8.RuneCountInString(name.Namespace), utf8.RuneCountInString(name.Table)) > maxNameLength {
		return fault.Refuse("DLC's names have at most %d characters: route the table to a shorter one", maxNameLength)
	}
	if def.Schema.NumFields() > maxColumns {
		return fault.Refuse("DLC's tables have at most %d columns, not %d: drop some in a processor", maxColumns, def.Schema.NumFields())
	}
	if err := c.ensureDatabase(ctx, name.Namespace); err != nil {
		return err
	}
	if c.Warehouse != "" {
		return nil
	}
	if err := c.assignProperties(ctx, name, def); err != nil {
		return err
	}
	def.Properties[storageType] = cmp.Or(def.Properties[storageType], managedStorage)
	return nil
}

// Create implements metastore.Client. None of Tencent's clients makes this request, so it serves only without an Engine.
func (c Metastore) Create(ctx context.Context, name lake.Name, e *metastore.Entry) error {
	request := (&dmsTable{Asset: &asset{Owner: new(agent)}}).request(name, e)
	where := storage{Location: e.Location}
	where.InputFormat, where.OutputFormat, where.SerdeLib = e.Formats()
	request["Sds"] = where
	return adviseEngine(c.write(ctx, "CreateDMSTable", request))
}

// adviseEngine adds the documented way to the refusal of an unproven request.
func adviseEngine(err error) error {
	if !fault.IsRefusal(err) {
		return err
	}
	return fmt.Errorf("%w; or name a Spark engine in catalog.engine, to create by SQL tasks instead", err)
}

func (c Metastore) ensureDatabase(ctx context.Context, name string) error {
	exists, err := c.hasDatabase(ctx, name)
	if exists || err != nil {
		return err
	}
	err = c.createDatabase(ctx, name)
	if err == nil {
		return nil
	}
	if exists, _ := c.hasDatabase(ctx, name); exists { // Another writer was first, however DLC words that.
		return nil
	}
	return err
}

func (c Metastore) hasDatabase(ctx context.Context, name string) (bool, error) {
	var db struct{ Name string }
	err := c.call(ctx, "DescribeDMSDatabase", fields{"Name": name}, &db)
	if tencent.IsMissing(err) {
		return false, nil
	}
	return strings.EqualFold(db.Name, name), err
}

func (c Metastore) createDatabase(ctx context.Context, name string) error {
	if c.Engine != "" {
		statement, err := createDatabaseSQL(name)
		if err != nil {
			return err
		}
		return c.runTask(ctx, "create the database "+name, "", statement)
	}
	request := fields{"Name": name, "Asset": fields{"Name": name, "Catalog": assetCatalog, "Owner": agent}}
	if c.Warehouse != "" {
		request["Location"] = metastore.DatabaseDir(c.Warehouse, name)
	}
	return adviseEngine(c.call(ctx, "CreateDMSDatabase", request, nil))
}

// assignProperties adds what DLC gives a native table. The definition's own properties win.
func (c Metastore) assignProperties(ctx context.Context, name lake.Name, def lake.Definition) error {
	var columns []fields
	for _, column := range metastore.Columns(def.Schema) {
		columns = append(columns, fields{"Name": column.Name, "Type": column.Type, "Comment": column.Comment})
	}
	request := fields{
		"TableBaseInfo": fields{
			"DatabaseName": name.Namespace, "TableName": name.Table, "DatasourceConnectionName": c.Catalog,
			"Type": "table", "TableFormat": "iceberg",
		},
		"Columns":    columns,
		"Properties": toPairs(def.Properties),
	}
	if key := upsertKey(def); len(key) > 0 {
		request["UpsertKeys"] = key
	}
	var reply struct{ Properties pairs }
	if err := c.API.Call(ctx, tencent.DLC, "AssignMangedTableProperties", request, &reply); err != nil {
		return err
	}
	for key, value := range reply.Properties.toMap() {
		if _, set := def.Properties[key]; !set {
			def.Properties[key] = value
		}
	}
	return nil
}

func upsertKey(def lake.Definition) []string {
	if !def.Properties.GetBool("write.upsert.enabled", false) {
		return nil
	}
	var key []string
	for _, id := range def.Schema.IdentifierFieldIDs {
		if name, ok := def.Schema.FindColumnName(id); ok {
			key = append(key, name)
		}
	}
	if listed := def.Properties[sortedKeys]; key == nil && listed != "" {
		return strings.Split(listed, ",")
	}
	return key
}
