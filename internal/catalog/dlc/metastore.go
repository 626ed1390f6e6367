package dlc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// Metastore is a metastore.Client on DLC's DMS actions, which mirror the calls of a Hive metastore.
type Metastore struct{ *Client }

// Describe implements metastore.Client.
func (c Metastore) Describe(ctx context.Context, name lake.Name) (*metastore.Entry, error) {
	var t dmsTable
	err := c.call(ctx, "DescribeDMSTable", fields{"DbName": name.Namespace, "Name": name.Table}, &t)
	// For a missing table DLC can answer with an empty record, or with that of another table.
	if tencent.IsMissing(err) || (err == nil && !strings.EqualFold(t.Name, name.Table)) {
		return nil, lake.ErrNoTable
	}
	if err != nil {
		return nil, err
	}
	return c.entry(name, &t), nil
}

func (c Metastore) entry(name lake.Name, t *dmsTable) *metastore.Entry {
	t.Asset = cmp.Or(t.Asset, &asset{})
	e := &metastore.Entry{Type: t.Type, Parameters: t.Asset.Params.toMap()}
	e.Alter = func(ctx context.Context) error {
		request := t.request(name, e)
		request["CurrentDbName"], request["CurrentName"] = name.Namespace, name.Table
		return c.write(ctx, "AlterDMSTable", request)
	}
	return e
}

// request returns the fields that replace the record t with the entry e.
func (t *dmsTable) request(name lake.Name, e *metastore.Entry) fields {
	// DLC may merge the parameters into those it has, so one that is to go is sent empty.
	for _, old := range t.Asset.Params {
		if _, kept := e.Parameters[old.Key]; !kept && old.Value != "" {
			e.Parameters[old.Key] = ""
		}
	}
	request := fields{
		"DbName": name.Namespace, "Name": name.Table, "Type": e.Type,
		"Asset": asset{Catalog: assetCatalog, Owner: t.Asset.Owner, Params: toPairs(e.Parameters)},
	}
	if columns := t.columns(e); columns != nil {
		request["Columns"] = columns
	}
	if t.PartitionKeys != nil {
		keys := []fields{}
		for _, key := range t.PartitionKeys {
			keys = append(keys, fields{"Name": key.Name, "Type": key.Type, "Description": key.Description, "IsPartition": true})
		}
		request["PartitionKeys"] = keys
	}
	return request
}

// columns returns the entry's columns, which keep a comment that only the catalog has.
func (t *dmsTable) columns(e *metastore.Entry) []dmsColumn {
	if e.Columns == nil {
		return t.Columns
	}
	comments := map[string]string{}
	for _, column := range t.Columns {
		comments[column.Name] = column.Description
	}
	columns := make([]dmsColumn, len(e.Columns))
	for i, c := range e.Columns {
		columns[i] = dmsColumn{Name: c.Name, Type: c.Type, Description: cmp.Or(c.Comment, comments[c.Name])}
	}
	return columns
}

// Drop implements metastore.Client.
func (c Metastore) Drop(ctx context.Context, name lake.Name) error {
	return c.write(ctx, "DropDMSTable", fields{"DbName": name.Namespace, "Name": name.Table, "DeleteData": false})
}

func (c Metastore) write(ctx context.Context, action string, request fields) error {
	err := c.API.Send(ctx, tencent.DLC, action, c.inCatalog(action, request), nil)
	_, answered := errors.AsType[*tencent.Error](err)
	switch {
	case err == nil, fault.IsRefusal(err), remote.Unsent(err), tencent.IsMissing(err):
		return err
	case tencent.IsThrottled(err):
		return fmt.Errorf("%w: %w", metastore.ErrThrottled, err)
	case tencent.IsDuplicate(err):
		return lake.ErrExists
	case answered: // The gateway has given up, which the service behind it may not have.
		return &metastore.Unsettled{Err: err, Within: c.API.Timeout}
	}
	return &metastore.Unsettled{Err: err, Within: tencent.SignatureLifetime}
}

const pageSize = 100

// Tables implements metastore.Client.
func (c Metastore) Tables(ctx context.Context, database string) (map[string]*metastore.Entry, error) {
	entries := map[string]*metastore.Entry{}
	// Tencent's client asks for no page, so neither does the first request.
	request := fields{"DbName": database}
	for offset := 0; ; {
		var page struct {
			TotalCount int
			TableList  []struct {
				Table dmsTable
				Asset *asset
			}
		}
		err := c.call(ctx, "DescribeDMSTables", request, &page)
		if err != nil && !tencent.IsMissing(err) {
			return nil, err
		}
		for _, item := range page.TableList {
			item.Table.Asset = item.Asset
			entries[item.Table.Name] = c.entry(lake.Name{Namespace: database, Table: item.Table.Name}, &item.Table)
		}
		offset += len(page.TableList)
		if len(page.TableList) == 0 || offset >= page.TotalCount {
			return entries, nil
		}
		request["Limit"], request["Offset"] = pageSize, offset
	}
}

// Databases implements metastore.Client.
func (c Metastore) Databases(ctx context.Context) ([]string, error) {
	var names []string
	for {
		var page struct {
			TotalCount   int
			DatabaseList []struct{ DatabaseName string }
		}
		if err := c.call(ctx, "DescribeDatabases", fields{"Limit": pageSize, "Offset": len(names)}, &page); err != nil {
			return nil, err
		}
		for _, db := range page.DatabaseList {
			names = append(names, db.DatabaseName)
		}
		if len(page.DatabaseList) == 0 || len(names) >= page.TotalCount {
			return names, nil
		}
	}
}

// Close implements metastore.Client.
func (c Metastore) Close() error { return nil }

// The structures below follow the API model of version 2021-01-25. They hold only the fields that Tencent's
// metastore client sends, and those that a new table needs.

type dmsTable struct {
	Name, Type             string
	Asset                  *asset
	Columns, PartitionKeys []dmsColumn
}

// assetCatalog is the Catalog of every table's asset, whichever of the account's catalogs holds the table.
const assetCatalog = "hive"

type asset struct {
	Catalog string
	Owner   *string `json:",omitempty"`
	Params  pairs
}

type storage struct{ Location, InputFormat, OutputFormat, SerdeLib string }

type dmsColumn struct {
	Name, Type  string
	Description string `json:",omitempty"`
}

type pair struct{ Key, Value string }

type pairs []pair

func toPairs(m map[string]string) pairs {
	p := pairs{}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		p = append(p, pair{key, m[key]})
	}
	return p
}

func (p pairs) toMap() map[string]string {
	m := make(map[string]string, len(p))
	for _, kv := range p {
		m[kv.Key] = kv.Value
	}
	return m
}
