// Package dlc is a client of the catalog of Tencent Cloud's Data Lake Compute.
//
// Start at Metastore, through which package metastore reads, locks and alters tables. Catalog adds the creation of
// tables by SQL tasks. Client, which both use, also gets the keys of managed storage and sets the optimizer's policy.
// docs/dlc.md lists what it assumes where Tencent publishes nothing.
package dlc

import (
	"context"
	"log/slog"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
)

// DefaultCatalog is the catalog that every DLC account has.
const DefaultCatalog = "DataLakeCatalog"

// Client makes the requests of one DLC catalog.
type Client struct {
	// API also serves actions that are no part of the catalog.
	API *tencent.Client
	// Catalog is the DatasourceConnectionName of requests.
	Catalog string
	// Warehouse is where external tables are made. Without one, new tables are native.
	Warehouse string
	// Engine, if set, is the Spark engine whose SQL tasks create databases and tables, in its ResourceGroup.
	Engine, ResourceGroup string
	// Identity goes with each request for the keys of managed storage.
	Identity string
	Log      *slog.Logger
}

type fields = map[string]any

// call makes a request about this catalog that is safe to repeat.
func (c *Client) call(ctx context.Context, action string, request fields, reply any) error {
	return c.API.Call(ctx, tencent.DLC, action, c.inCatalog(action, request), reply)
}

// impliesCatalog lists the actions for which Tencent's metastore client names no catalog.
var impliesCatalog = []string{
	"DescribeDMSDatabase", "DescribeDMSTable", "DescribeDMSTables", "AlterDMSTable", "CheckLockMetaData",
}

// inCatalog adds the catalog's name to a request, unless it is known to work without.
func (c *Client) inCatalog(action string, request fields) fields {
	if c.Catalog != DefaultCatalog || !slices.Contains(impliesCatalog, action) {
		request["DatasourceConnectionName"] = c.Catalog
	}
	return request
}
