// Package catalog opens the catalog that a configuration names, and checks access to it.
package catalog

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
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

// opened is a catalog with the connections that it and its stores share.
type opened struct {
	lake.Catalog
	transport *http.Transport
	witness   lake.Witness
}

func (o *opened) Close() error {
	o.transport.CloseIdleConnections()
	return o.Catalog.Close()
}

func (c Config) withDefaults() Config {
	c.Type, c.Log = cmp.Or(c.Type, Local), cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Timeout, c.Storage.Timeout = cmp.Or(max(c.Timeout, 0), 30*time.Second), cmp.Or(max(c.Storage.Timeout, 0), 2*time.Minute)
	if c.Type == DLC {
		c.Region = cmp.Or(c.Region, os.Getenv("TENCENTCLOUD_REGION"), c.Storage.Region)
	}
	return c
}

// Open connects to a catalog. The context limits only the opening.
func Open(ctx context.Context, c Config) (lake.Catalog, error) {
	c, transport := c.withDefaults(), remote.NewTransport()
	storage, err := c.storage(transport)
	if err != nil {
		return nil, err
	}
	var cat lake.Catalog
	switch c.Type {
	case Local, SQL, Hive:
		var registry pointer.Registry
		registry, err = c.registry(ctx)
		storage.Region = cmp.Or(storage.Region, c.Region, os.Getenv("AWS_REGION"))
		cat = pointer.New(registry, bucket.New(storage))
	case DLC:
		cat, err = c.openDLC(storage)
	case REST:
		cat, err = rest.Open(ctx, rest.Options{
			URL: c.URL, Warehouse: c.Warehouse, Properties: c.Properties, Auth: c.Auth, Timeout: c.Timeout, Transport: transport,
			Region: cmp.Or(c.Region, os.Getenv("AWS_REGION")), Keys: c.Credentials.AWS("catalog.credentials"),
			Storage: storage, Vended: !c.Storage.Credentials.IsSet(),
		})
	default:
		err = fault.Refuse("catalog.type %q is none of local, dlc, rest, hive and sql", c.Type)
	}
	if err != nil {
		transport.CloseIdleConnections()
		return nil, err
	}
	return &opened{Catalog: cat, transport: transport}, nil
}

func (c Config) storage(transport http.RoundTripper) (bucket.Options, error) {
	s := c.Storage
	if s.Endpoint != "" {
		if _, err := remote.ParseURL("storage.endpoint", s.Endpoint); err != nil {
			return bucket.Options{}, err
		}
	}
	credentials := s.Credentials
	if !credentials.IsSet() {
		credentials = c.Credentials
	}
	return bucket.Options{
		Endpoint: s.Endpoint, Region: s.Region, PathStyle: s.PathStyle, Timeout: s.Timeout, Transport: transport,
		S3Keys: credentials.AWS("storage.credentials"), COSKeys: credentials.Tencent("storage.credentials"),
	}, nil
}

func (c Config) registry(ctx context.Context) (pointer.Registry, error) {
	name := cmp.Or(c.Name, sqlcat.DefaultName)
	if c.Type == Local {
		return sqlcat.OpenLocal(ctx, cmp.Or(c.Warehouse, DefaultWarehouse), name)
	}
	warehouse := c.Warehouse
	if strings.HasPrefix(warehouse, "/") {
		warehouse = disk.URI(warehouse)
	}
	if c.Type == SQL {
		return sqlcat.Open(ctx, sqlcat.Options{URL: c.URL, Name: name, Warehouse: warehouse, Timeout: c.Timeout})
	}
	timing, err := c.timing(time.Minute)
	if err != nil {
		return nil, err
	}
	client, err := hive.New(hive.Options{URL: c.URL, Warehouse: warehouse, Timeout: c.Timeout, Timing: timing})
	if err != nil {
		return nil, err
	}
	return metastore.New(client, timing, c.Log), nil
}
