package sqlcat

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Dialect is what differs between databases.
type Dialect struct {
	// Numbered is set where placeholders are $1, $2 and so on.
	Numbered bool
	// TableOptions follows each CREATE TABLE statement.
	TableOptions string
	// Classify turns a duplicate key into lake.ErrExists and a denial into a fault.Refusal.
	Classify func(error) error
}

// database runs statements under a deadline.
type database struct {
	Dialect
	pool    *sql.DB
	timeout time.Duration
}

var tables = []struct{ name, columns string }{
	{"iceberg_tables", `
		catalog_name VARCHAR(255) NOT NULL,
		table_namespace VARCHAR(255) NOT NULL,
		table_name VARCHAR(255) NOT NULL,
		metadata_location VARCHAR(1000),
		previous_metadata_location VARCHAR(1000),
		iceberg_type VARCHAR(5),
		PRIMARY KEY (catalog_name, table_namespace, table_name)`},
	{"iceberg_namespace_properties", `
		catalog_name VARCHAR(255) NOT NULL,
		namespace VARCHAR(255) NOT NULL,
		property_key VARCHAR(255) NOT NULL,
		property_value VARCHAR(1000),
		PRIMARY KEY (catalog_name, namespace, property_key)`},
}

// createTables looks before it creates, since an account may use tables that it could not make,
// and again after a failure, since another process may have made them meanwhile.
func (d database) createTables(ctx context.Context) error {
	for _, t := range tables {
		exists := func() bool {
			_, _, err := d.query(ctx, "SELECT 1 FROM "+t.name+" WHERE 1 = 0")
			return err == nil
		}
		if exists() {
			continue
		}
		_, err := d.exec(ctx, "CREATE TABLE IF NOT EXISTS "+t.name+" ("+t.columns+") "+d.TableOptions)
		if err != nil && !exists() {
			return fmt.Errorf("create %s: %w", t.name, err)
		}
	}
	return nil
}

func (d database) query(ctx context.Context, query string, args ...any) ([]string, []entry, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	rows, err := d.pool.QueryContext(ctx, d.bind(query, len(args)), args...)
	if err != nil {
		return nil, nil, d.Classify(err)
	}
	defer rows.Close()
	return scanEntries(rows)
}

// exec returns the number of rows changed.
func (d database) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	result, err := d.pool.ExecContext(ctx, d.bind(statement, len(args)), args...)
	if err != nil {
		return 0, d.Classify(err)
	}
	return result.RowsAffected()
}

func (d database) bind(statement string, args int) string {
	if d.Numbered {
		for i := range args {
			statement = strings.Replace(statement, "?", "$"+strconv.Itoa(i+1), 1)
		}
	}
	return statement
}
