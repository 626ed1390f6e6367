// Package mysql reads a MySQL or MariaDB server: the rows that its tables hold, and then its binlog.
package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Config is the settings of one server's reader.
type Config struct {
	source.Settings
	// Parallelism is how many connections load rows at once, and ChunkRows how many each query reads.
	Parallelism, ChunkRows int
	// Unlisted says that `tables` is empty. A database in the DSN is then the only one read.
	Unlisted bool
	// ReloadOnGap says that tables whose changes cannot be read are loaded again. Otherwise reading stops.
	ReloadOnGap bool
}

// Source is one server.
type Source struct {
	Config
	address server.Address
}

var _ source.Source = (*Source)(nil)

// New checks the settings. It opens no connection.
func New(config Config) (*Source, error) {
	switch {
	case config.Parallelism < 1 || config.Parallelism > 64:
		return nil, fmt.Errorf("snapshot_parallelism: %d is not from 1 to 64", config.Parallelism)
	case config.ChunkRows < 1:
		return nil, fmt.Errorf("snapshot_chunk_rows: %d is not 1 or more", config.ChunkRows)
	case config.ReloadOnGap && !config.Snapshot:
		return nil, errors.New("on_gap: reload needs snapshot: true")
	}
	address, err := server.Parse(config.DSN, config.TLS)
	if err != nil {
		return nil, fmt.Errorf("dsn: %w", err)
	}
	return &Source{config, address}, nil
}

var systemDatabases = []string{"information_schema", "mysql", "performance_schema", "sys"}

func (s *Source) identify(name sqlddl.Name) change.Table {
	return change.Table{Server: s.Pipeline, Database: name.Database, Name: name.Table}
}

// matches reports whether the settings ask for a table.
func (s *Source) matches(name sqlddl.Name) bool {
	if only := s.address.Database(); s.Unlisted && only != "" && !strings.EqualFold(only, name.Database) {
		return false
	}
	return !slices.Contains(systemDatabases, name.Database) && s.Settings.Tables.Has(s.identify(name))
}

// selects reports whether a table is read.
func (s *Source) selects(name sqlddl.Name) bool {
	_, helper := helperOf(name)
	return !helper && s.matches(name)
}

func (s *Source) shape(name sqlddl.Name, definition *sqlddl.Table) *change.Shape {
	return &change.Shape{Table: s.identify(name), Fields: value.Fields(definition), Key: definition.Key}
}

// remote is a server that has been reached.
type remote struct {
	*Source
	info     *server.Info
	instance instance
	log      binlog.Log
	charsets *value.Charsets
}

// reach returns the server and a first connection to it, which the caller closes.
func (s *Source) reach(ctx context.Context) (*remote, *server.Conn, error) {
	conn, err := s.address.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	info, err := conn.Info()
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	r := &remote{Source: s, info: info, log: binlog.Log{Address: s.address, Info: info}}
	if r.instance, err = readInstance(conn, info); err != nil {
		conn.Close()
		return nil, nil, err
	}
	r.charsets = &value.Charsets{Query: func(sql string) ([][]string, error) { return r.query(ctx, sql) }}
	return r, conn, nil
}

// with calls use on a connection of its own. None is kept between uses, which may be days apart.
func (r *remote) with(ctx context.Context, use func(*server.Conn) error) error {
	conn, err := r.address.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func (r *remote) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = r.with(ctx, func(conn *server.Conn) error {
		rows, err = conn.Query(sql)
		return err
	})
	return rows, err
}

// list returns the tables for which keep is true, sorted by name.
func (r *remote) list(conn *server.Conn, keep func(sqlddl.Name) bool) ([]sqlddl.Name, error) {
	names, err := conn.Tables(r.info)
	names = slices.DeleteFunc(names, func(name sqlddl.Name) bool { return !keep(name) })
	slices.SortFunc(names, compareNames)
	return names, err
}

func compareNames(a, b sqlddl.Name) int { return strings.Compare(a.String(), b.String()) }

// env returns what the encoders of one table need.
func (r *remote) env(ctx context.Context, name sqlddl.Name) value.Env {
	label := func(c sqlddl.Column, member uint64) (string, error) {
		sql := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s + 0 = %[3]d LIMIT 1", sqlddl.Quote(c.Name), name.Quoted(), member)
		if c.Type == "set" {
			// The member's place in the text is given by how many lower bits are set.
			sql = fmt.Sprintf("SELECT SUBSTRING_INDEX(SUBSTRING_INDEX(%s, ',', BIT_COUNT(%[1]s + 0 & %[3]d) + 1), ',', -1) "+
				"FROM %[2]s WHERE %[1]s + 0 & %[4]d LIMIT 1", sqlddl.Quote(c.Name), name.Quoted(), member-1, member)
		}
		rows, err := r.query(ctx, sql)
		if server.Missing(err) || err == nil && len(rows) == 0 {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		return rows[0][0], nil
	}
	return value.Env{Charsets: r.charsets, JSON: r.info.JSON, Label: label}
}
