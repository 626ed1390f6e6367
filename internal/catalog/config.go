package catalog

import (
	"cmp"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/rest"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/bucket"
)

// DefaultWarehouse is the local catalog's directory when none is given.
const DefaultWarehouse = "./warehouse"

// Config says how to reach a catalog and its storage. The zero value is the local catalog in DefaultWarehouse.
type Config struct {
	Type      string
	Warehouse string
	URL       string
	// Name is the catalog's name within a SQL database or a DLC account.
	Name        string
	Region      string
	Credentials Credentials
	// Engine, if set, is the DLC engine that creates databases and tables, in its ResourceGroup.
	Engine, ResourceGroup string
	Auth                  Auth
	Properties            map[string]string
	// Timeout limits one request.
	Timeout time.Duration
	Storage Storage
	// Log, if set, is told of long waits.
	Log *slog.Logger
}

// Remote reports whether commits cross a network.
func (c Config) Remote() bool { return c.Type != Local && c.Type != "" }

// Storage says how to reach object storage.
type Storage struct {
	Endpoint    string
	Region      string
	PathStyle   bool
	Credentials Credentials
	// Timeout limits one request.
	Timeout time.Duration
}

// Credentials are the keys of a cloud account.
type Credentials = keys.Config

// Auth is how a REST catalog knows its client.
type Auth = rest.Auth

func (c Config) withDefaults() Config {
	c.Type = cmp.Or(c.Type, Local)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Timeout = cmp.Or(max(c.Timeout, 0), 30*time.Second)
	c.Storage.Timeout = cmp.Or(max(c.Storage.Timeout, 0), 2*time.Minute)
	if c.Type == DLC {
		c.Region = cmp.Or(c.Region, os.Getenv("TENCENTCLOUD_REGION"), c.Storage.Region)
	}
	return c
}

// storage returns the settings for buckets. Without keys of its own, storage takes the catalog's.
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

// The catalog properties of the hive and dlc catalogs.
const (
	lockTimeout       = "lock.acquire-timeout-ms"
	heartbeatInterval = "lock.heartbeat-interval-ms"
	settleTimeout     = "commit.settle-timeout-ms"
	vendedCredentials = "vended-credentials"
	storageIdentity   = "request.identity.token" // As Tencent's storage plugin names it.
)

// timing reads the waits of a metastore's commit protocol from the properties. settle is the default of one of them.
func (c Config) timing(settle time.Duration) (metastore.Timing, error) {
	t := metastore.Timing{Acquire: 3 * time.Minute, Heartbeat: 5 * time.Second, Settle: settle}
	for key, into := range map[string]*time.Duration{lockTimeout: &t.Acquire, heartbeatInterval: &t.Heartbeat, settleTimeout: &t.Settle} {
		text, set := c.Properties[key]
		if !set {
			continue
		}
		ms, err := strconv.ParseInt(text, 10, 32)
		if err != nil || ms <= 0 {
			return t, fault.Refuse("catalog property %s is %q: it must be a positive number of milliseconds", key, text)
		}
		*into = time.Duration(ms) * time.Millisecond
	}
	return t, nil
}
