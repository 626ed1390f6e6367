// Package drivers lets the sql catalog reach PostgreSQL and MySQL, once it is imported.
// It is a package of its own so that a program with other catalogs need not link them.
package drivers

import (
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const deniedRemedy = "check the account and database in catalog.url, and that the account may read and write " +
	"iceberg_tables and iceberg_namespace_properties"

func init() {
	postgres := sqlcat.Driver{Dialect: sqlcat.Dialect{Numbered: true, Classify: classifyPostgres}, Open: openPostgres}
	sqlcat.Register("postgres", postgres)
	sqlcat.Register("postgresql", postgres)
}

func openPostgres(url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errors.New("catalog.url does not have the form postgres://user:password@host:5432/database?sslmode=require")
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Prepared statements do not survive a pooler such as PgBouncer.
	return stdlib.OpenDB(*config), nil
}

func classifyPostgres(err error) error {
	var e *pgconn.PgError
	switch {
	case !errors.As(err, &e):
		return err
	case e.Code == "23505": // unique_violation
		return lake.ErrExists
	case strings.HasPrefix(e.Code, "28"), e.Code == "42501", e.Code == "3D000": // Login, privilege, database.
		return fault.Refuse("%w: %s", e, deniedRemedy)
	}
	return err
}
