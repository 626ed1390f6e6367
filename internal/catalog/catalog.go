// Package catalog opens the catalog that a configuration names, and checks access to it.
//
// Start at the table `kinds` in this file. The packages below build a lake.Catalog in layers:
//
//	rest                        speaks Iceberg's REST protocol, in which the server writes the metadata
//	pointer                     writes the metadata itself, and swaps a pointer to it in a Registry:
//	    sqlcat                  a row in SQLite (the local catalog), PostgreSQL or MySQL
//	    metastore               a table's parameter, changed under a lock, through a Client:
//	        hive                Thrift
//	        dlc                 Tencent Cloud's API, which package tencent signs and paces
//
// # Adding a catalog
//
//  1. Make a package that implements the smallest interface that fits: pointer.Registry if the service can compare
//     and swap a pointer, metastore.Client if it only has locks, or else lake.Catalog.
//  2. Add a line to `kinds`, with a function that opens it. Add any new secret to Config.secrets.
//  3. Describe it in the `type` field in plugin/internal/lakeconf. If its names ignore letter case, tell the routes
//     so in plugin/output.
//  4. Add it to the sites in tests/catalogs, which hold every catalog to one contract.
package catalog

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/hive"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/rest"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
)

// The kinds of catalog.
const (
	Local = "local"
	DLC   = "dlc"
	REST  = "rest"
	Hive  = "hive"
	SQL   = "sql"
)

// kind is one value of catalog.type.
type kind struct {
	open func(context.Context, Config, bucket.Options) (lake.Catalog, error)
	// properties are the keys of catalog.properties that it reads. Check warns of any other, unless anyProperty is set.
	properties  []string
	anyProperty bool
}

// kinds is every catalog that exists.
var kinds = map[string]kind{
	Local: {open: openLocal},
	SQL:   {open: openSQL},
	REST:  {open: openREST, anyProperty: true},
	Hive:  {open: openHive, properties: []string{lockTimeout, heartbeatInterval, settleTimeout}},
	DLC:   {open: openDLC, properties: []string{lockTimeout, heartbeatInterval, settleTimeout, vendedCredentials, storageIdentity}},
}

// opened is a catalog with the connections that it and its stores share.
type opened struct {
	lake.Witness
	transport *http.Transport
}

func (o *opened) Close() error {
	o.transport.CloseIdleConnections()
	return o.Catalog.Close()
}

// Open connects to a catalog. The context limits only the opening.
func Open(ctx context.Context, c Config) (lake.Catalog, error) {
	c = c.withDefaults()
	kind, known := kinds[c.Type]
	if !known {
		return nil, fault.Refuse("catalog.type %q is none of %s", c.Type, strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	transport := remote.NewTransport()
	storage, err := c.storage(transport)
	if err != nil {
		return nil, err
	}
	cat, err := kind.open(ctx, c, storage)
	if err != nil {
		transport.CloseIdleConnections()
		return nil, err
	}
	return &opened{Witness: lake.Witness{Catalog: cat}, transport: transport}, nil
}

func openLocal(ctx context.Context, c Config, storage bucket.Options) (lake.Catalog, error) {
	registry, err := sqlcat.OpenLocal(ctx, cmp.Or(c.Warehouse, DefaultWarehouse), cmp.Or(c.Name, sqlcat.DefaultName))
	return onRegistry(registry, c, storage), err
}

func openSQL(ctx context.Context, c Config, storage bucket.Options) (lake.Catalog, error) {
	registry, err := sqlcat.Open(ctx, sqlcat.Options{
		URL: c.URL, Name: cmp.Or(c.Name, sqlcat.DefaultName), Warehouse: asURI(c.Warehouse), Timeout: c.Timeout,
	})
	return onRegistry(registry, c, storage), err
}

func openREST(ctx context.Context, c Config, storage bucket.Options) (lake.Catalog, error) {
	return rest.Open(ctx, rest.Options{
		URL: c.URL, Warehouse: c.Warehouse, Properties: c.Properties, Auth: c.Auth, Timeout: c.Timeout, Transport: storage.Transport,
		Region: cmp.Or(c.Region, os.Getenv("AWS_REGION")), Keys: c.Credentials.AWS("catalog.credentials"),
		Storage: storage, Vended: !c.Storage.Credentials.IsSet(),
	})
}

func openHive(_ context.Context, c Config, storage bucket.Options) (lake.Catalog, error) {
	timing, err := c.timing(time.Minute)
	if err != nil {
		return nil, err
	}
	client, err := hive.New(hive.Options{URL: c.URL, Warehouse: asURI(c.Warehouse), Timeout: c.Timeout, Timing: timing})
	return onRegistry(metastore.New(client, timing, c.Log), c, storage), err
}

// onRegistry makes a catalog of a registry, with one store for all its tables.
func onRegistry(registry pointer.Registry, c Config, storage bucket.Options) lake.Catalog {
	storage.Region = cmp.Or(storage.Region, c.Region, os.Getenv("AWS_REGION"))
	return pointer.New(registry, bucket.New(storage))
}

// asURI spells an absolute path as a URI, and leaves any other location as it is.
func asURI(location string) string {
	if strings.HasPrefix(location, "/") {
		return disk.URI(location)
	}
	return location
}
