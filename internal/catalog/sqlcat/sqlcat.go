// Package sqlcat keeps table pointers in a SQL database, in the layout of Iceberg's JDBC catalog.
package sqlcat

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// DefaultName is the catalog name that rows carry unless another is configured.
const DefaultName = "default"

const maxNameLength = 255

// Registry is a pointer.Registry in a SQL database.
type Registry struct {
	db        database
	catalog   string
	warehouse string
}

const whereTable = ` WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?`

// entry is a row of iceberg_tables. Catalogs made before Iceberg had views lack the column iceberg_type.
type entry map[string]string

func (e entry) refusal(name lake.Name) error {
	switch {
	case e["iceberg_type"] == "VIEW":
		return lake.NotIceberg(name, "a view")
	case e["metadata_location"] == "":
		return lake.NotIceberg(name, "a catalog entry with no Iceberg metadata")
	}
	return nil
}

// Lookup implements pointer.Registry.
func (r *Registry) Lookup(ctx context.Context, name lake.Name) (pointer.Entry, error) {
	_, rows, err := r.db.query(ctx, `SELECT * FROM iceberg_tables`+whereTable, r.catalog, name.Namespace, name.Table)
	if err != nil {
		return pointer.Entry{}, err
	}
	if len(rows) == 0 {
		return pointer.Entry{}, lake.ErrNoTable
	}
	return pointer.Entry{MetadataLocation: rows[0]["metadata_location"]}, rows[0].refusal(name)
}

// Locate implements pointer.Registry.
func (r *Registry) Locate(ctx context.Context, name lake.Name) (string, error) {
	_, rows, err := r.db.query(ctx, `SELECT property_value FROM iceberg_namespace_properties
		WHERE catalog_name = ? AND namespace = ? AND property_key = 'location'`, r.catalog, name.Namespace)
	switch {
	case err != nil:
		return "", err
	case len(rows) > 0:
		return lake.Join(rows[0]["property_value"], lake.DirName(name.Table)), nil
	case r.warehouse == "":
		return "", fault.Refuse("namespace %s has no location: set catalog.warehouse", name.Namespace)
	}
	return lake.Join(r.warehouse, lake.DirName(name.Namespace), lake.DirName(name.Table)), nil
}

// Prepare implements pointer.Registry.
func (r *Registry) Prepare(ctx context.Context, name lake.Name, _ lake.Definition) error {
	if max(utf8.RuneCountInString(name.Namespace), utf8.RuneCountInString(name.Table)) > maxNameLength {
		return fault.Refuse("names in this catalog have at most %d characters: route the table to a shorter one", maxNameLength)
	}
	_, err := r.db.exec(ctx, `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
		VALUES (?, ?, 'exists', 'true')`, r.catalog, name.Namespace)
	if errors.Is(err, lake.ErrExists) {
		return nil
	}
	return err
}

// Insert implements pointer.Registry.
func (r *Registry) Insert(ctx context.Context, t *lake.Table) error {
	columns, _, err := r.db.query(ctx, `SELECT * FROM iceberg_tables WHERE 1 = 0`)
	if err != nil {
		return err
	}
	insert := `INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (?, ?, ?, ?)`
	if slices.Contains(columns, "iceberg_type") {
		insert = `INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location, iceberg_type)
			VALUES (?, ?, ?, ?, 'TABLE')`
	}
	_, err = r.db.exec(ctx, insert, r.catalog, t.Name.Namespace, t.Name.Table, t.MetadataLocation)
	return err
}

// Swap implements pointer.Registry.
func (r *Registry) Swap(ctx context.Context, base, next *lake.Table) error {
	changed, err := r.db.exec(ctx,
		`UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?`+whereTable+` AND metadata_location = ?`,
		next.MetadataLocation, base.MetadataLocation, r.catalog, base.Name.Namespace, base.Name.Table, base.MetadataLocation)
	if err == nil && changed == 0 {
		return fault.ErrConflict
	}
	return err
}

// Delete implements pointer.Registry.
func (r *Registry) Delete(ctx context.Context, name lake.Name) error {
	_, err := r.db.exec(ctx, `DELETE FROM iceberg_tables`+whereTable, r.catalog, name.Namespace, name.Table)
	return err
}

// List implements pointer.Registry.
func (r *Registry) List(ctx context.Context, namespace string) ([]lake.Name, error) {
	query, args := `SELECT * FROM iceberg_tables WHERE catalog_name = ?`, []any{r.catalog}
	if namespace != "" {
		query += ` AND table_namespace = ?`
		args = append(args, namespace)
	}
	_, rows, err := r.db.query(ctx, query, args...)
	var names []lake.Name
	for _, row := range rows {
		if name := (lake.Name{Namespace: row["table_namespace"], Table: row["table_name"]}); row.refusal(name) == nil {
			names = append(names, name)
		}
	}
	return names, err
}

// Close implements pointer.Registry.
func (r *Registry) Close() error { return r.db.pool.Close() }

// scanEntries reads rows by column name, with null as the empty string.
func scanEntries(rows *sql.Rows) (columns []string, entries []entry, err error) {
	columns, err = rows.Columns()
	if err != nil {
		return nil, nil, err
	}
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range columns {
		columns[i], targets[i] = strings.ToLower(columns[i]), &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, nil, fmt.Errorf("read catalog row: %w", err)
		}
		e := entry{}
		for i, column := range columns {
			e[column] = values[i].String
		}
		entries = append(entries, e)
	}
	return columns, entries, rows.Err()
}
