package catalog

import (
	"log/slog"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/rest"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/keys"
)

// The kinds of catalog.
const (
	Local = "local"
	DLC   = "dlc"
	REST  = "rest"
	Hive  = "hive"
	SQL   = "sql"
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
