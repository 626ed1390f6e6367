package catalog

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/tencent"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
)

// DLCClient returns a client of a dlc catalog's account, whose API field can call any action. It makes no request.
func (c Config) DLCClient() (*dlc.Client, error) {
	return c.withDefaults().dlcClient(remote.NewTransport())
}

func (c Config) dlcClient(transport http.RoundTripper) (*dlc.Client, error) {
	if c.Region == "" {
		return nil, fault.Refuse("a dlc catalog needs a region, such as ap-guangzhou: set catalog.region or TENCENTCLOUD_REGION")
	}
	if w := c.Warehouse; w != "" && !strings.HasPrefix(w, "cosn://") && !strings.HasPrefix(w, "lakefs://") {
		return nil, fault.Refuse("catalog.warehouse of a dlc catalog starts with cosn:// or lakefs://: leave it empty for native tables")
	}
	api := &tencent.Client{Region: c.Region, Timeout: c.Timeout, Transport: transport}
	api.Keys, api.KeysFrom = c.dlcKeys()
	if address := c.URL; address != "" {
		if !strings.Contains(address, "://") { // Tencent's documents give bare host names.
			address = "https://" + address
		}
		endpoint, err := remote.ParseURL("catalog.url", address)
		if err != nil {
			return nil, err
		}
		api.Endpoint = endpoint
	}
	return &dlc.Client{
		API: api, Catalog: cmp.Or(c.Name, dlc.DefaultCatalog), Warehouse: c.Warehouse,
		Engine: c.Engine, ResourceGroup: c.ResourceGroup, Identity: c.Properties[storageIdentity], Log: c.Log,
	}, nil
}

// dlcKeys returns the keys for DLC's API, and where they come from. Those of storage are the last resort,
// since they may open nothing but a bucket.
func (c Config) dlcKeys() (source keys.Source, from string) {
	const own, storage = "catalog.credentials", "storage.credentials"
	inEnvironment := os.Getenv(keys.TencentID) != "" && os.Getenv(keys.TencentSecret) != ""
	switch {
	case c.Credentials.IsSet():
		return c.Credentials.Tencent(own), own
	case c.Storage.Credentials.IsSet() && !inEnvironment:
		return c.Storage.Credentials.Tencent(storage), storage + ", which the catalog takes for want of keys of its own, or set " + own
	}
	return c.Credentials.Tencent(own), keys.TencentID + " and " + keys.TencentSecret + ", or set " + own
}

const (
	// maxVendedStores bounds the tables whose temporary keys are kept from one load to the next.
	maxVendedStores = 1024
	// maxLockTrust is far below the five minutes for which a Hive metastore keeps a lock by default.
	maxLockTrust = 5 * time.Second
)

func openDLC(_ context.Context, c Config, storage bucket.Options) (lake.Catalog, error) {
	client, err := c.dlcClient(storage.Transport)
	if err != nil {
		return nil, err
	}
	timing, err := c.timing(tencent.SignatureLifetime)
	if err != nil {
		return nil, err
	}
	// Tencent's client checks a lock only while it waits for it, so checking one that is ours is not known to work.
	// An ordinary commit therefore trusts its lock. One that was delayed checks again, since the lock may have expired.
	timing.Trust = min(timing.Heartbeat, maxLockTrust)
	vended, err := c.vendsKeys()
	if err != nil {
		return nil, err
	}
	storage.Region = cmp.Or(storage.Region, c.Region)
	pointers := pointer.New(metastore.New(dlc.Metastore{Client: client}, timing, c.Log), bucket.New(storage))
	pointers.ManagedLocations = client.Warehouse == ""
	if vended {
		storage.Vend = client.StorageKeys
		pointers.Stores, err = storePerTable(storage)
	}
	return &dlc.Catalog{Catalog: pointers, Client: client}, err
}

// vendsKeys reports whether managed buckets are opened with keys from DLC.
func (c Config) vendsKeys() (bool, error) {
	vended, err := strconv.ParseBool(cmp.Or(c.Properties[vendedCredentials], "true"))
	if err != nil {
		return false, fault.Refuse("catalog property %s must be true or false", vendedCredentials)
	}
	return vended, nil
}

// storePerTable gives each table a store of its own, since DLC's keys may open no more than one table.
func storePerTable(storage bucket.Options) (func(location string) lake.Store, error) {
	stores, err := lru.New[string, lake.Store](maxVendedStores)
	return func(location string) lake.Store {
		store, ok := stores.Get(location)
		if !ok {
			store = bucket.New(storage)
			stores.Add(location, store)
		}
		return store
	}, err
}
