package sqlcat

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Driver reaches one kind of database server.
type Driver struct {
	Dialect
	// Open takes a URL of the scheme that the driver was registered for. Its errors do not quote the URL.
	Open func(url string) (*sql.DB, error)
}

var drivers = map[string]Driver{}

// Register makes a driver serve a URL scheme. It is for init functions.
func Register(scheme string, driver Driver) { drivers[scheme] = driver }

// Options say how to reach a catalog on a database server.
type Options struct {
	URL, Name, Warehouse string
	Timeout              time.Duration
}

const maxConnections = 8

// Open connects to a catalog on a database server, making its tables if they are missing.
func Open(ctx context.Context, o Options) (*Registry, error) {
	if len(drivers) == 0 {
		return nil, fault.Refuse("this program was built without the drivers of the sql catalog: " +
			"import github.com/dlc-iceberg/dlc-connect/plugin, not plugin/output alone")
	}
	url := strings.TrimPrefix(o.URL, "jdbc:")
	scheme, _, _ := strings.Cut(url, "://")
	driver, ok := drivers[scheme]
	if !ok {
		return nil, fault.Refuse("catalog.url of a sql catalog starts with postgres:// or mysql://")
	}
	pool, err := driver.Open(url)
	if err != nil {
		return nil, &fault.Refusal{Err: err}
	}
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	pool.SetConnMaxIdleTime(time.Minute)
	db := database{Dialect: driver.Dialect, pool: pool, timeout: o.Timeout}
	if err := db.createTables(ctx); err != nil {
		_ = pool.Close()
		return nil, err
	}
	return &Registry{db: db, catalog: o.Name, warehouse: o.Warehouse}, nil
}
