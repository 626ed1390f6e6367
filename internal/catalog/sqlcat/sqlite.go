package sqlcat

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
)

const busyTimeout = 30 * time.Second

// OpenLocal opens the SQLite catalog <warehouse>/catalog.db, making it if it is missing.
// Several processes on one machine may share it.
func OpenLocal(ctx context.Context, warehouse, name string) (*Registry, error) {
	dir, err := localDir(warehouse)
	if err != nil {
		return nil, err
	}
	if err := disk.MakeDir(dir); err != nil {
		return nil, fault.Refuse("make warehouse: %w: set catalog.warehouse to a directory that this user may write to", err)
	}
	if kind := networkFileSystem(dir); kind != "" {
		return nil, fault.Refuse("the warehouse %s is on %s, where SQLite's log does not keep commits safe: "+
			"move it to a local disk, or use catalog.type sql, rest, hive or dlc", dir, kind)
	}
	file := filepath.Join(dir, "catalog.db")
	// With a write-ahead log, other engines' reads never hold up a commit. FULL syncs the log at each one.
	pragmas := fmt.Sprintf("_pragma=busy_timeout(%d)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)", busyTimeout.Milliseconds())
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: file, RawQuery: pragmas}).String())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", file, err)
	}
	pool.SetMaxOpenConns(1) // Waiting for the connection is fair; SQLite's busy handler polls.
	db := database{Dialect: Dialect{Classify: classifySQLite}, pool: pool, timeout: 2 * busyTimeout}

	// SQLite does not wait for its lock while processes race to switch a new file to the log.
	err = db.createTables(ctx)
	for start := time.Now(); sqliteCode(err) == sqlite3.SQLITE_BUSY && time.Since(start) < busyTimeout; {
		_ = fault.Sleep(ctx, 10*time.Millisecond) // If ctx has ended, the next attempt says so.
		err = db.createTables(ctx)
	}
	if err != nil {
		_ = pool.Close()
		return nil, fmt.Errorf("open %s: %w", file, err)
	}
	return &Registry{db: db, catalog: name, warehouse: disk.URI(dir)}, nil
}

func localDir(warehouse string) (string, error) {
	switch {
	case disk.Holds(warehouse):
		return disk.Path(warehouse)
	case strings.Contains(warehouse, "://"):
		return "", fault.Refuse("the local catalog needs a directory as its warehouse, not %s: use catalog.type sql, rest, hive or dlc", warehouse)
	case strings.HasPrefix(warehouse, "~"):
		return "", fault.Refuse("catalog.warehouse is %s, but only a shell expands ~: write ${HOME} in its place", warehouse)
	}
	return filepath.Abs(warehouse)
}

// sqliteCode returns an error's primary result code, or zero.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func classifySQLite(err error) error {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CONSTRAINT:
		return lake.ErrExists
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM:
		return fault.Refuse("%w: give this user write access to the warehouse and its catalog.db", err)
	case sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT:
		return fault.Refuse("%w: restore catalog.db, or choose another catalog.warehouse", err)
	}
	return err
}
