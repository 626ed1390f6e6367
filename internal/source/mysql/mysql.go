// Package mysql reads a MySQL or MariaDB server: the rows that its tables hold, and then its binlog.
//
// Start reading at run, which does two jobs side by side that share one catalog of table definitions:
//
//   - follower reads the binlog. It passes DDL to ddlApplier, and DML that was logged as text to dmlJudge.
//     Between transactions, monitor looks for changes that the server left out of the log.
//   - scheduler starts a loader to read the rows that a table holds, once discovery has asked the server for its definition.
//
// Below this package, server speaks the protocol, binlog assembles transactions, and value makes typed rows.
package mysql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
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
	// StartFrom, if given, is where the first run starts. The tables are then not loaded.
	StartFrom Start
}

// Source is one server.
type Source struct {
	Config
	address server.Address
}

var (
	_ source.Source   = (*Source)(nil)
	_ source.Rereader = (*Source)(nil)
)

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
	if err := config.StartFrom.validate(); err != nil {
		return nil, err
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

func compareNames(a, b sqlddl.Name) int { return strings.Compare(a.String(), b.String()) }

// unreadable reports whether err says that one table cannot be read until a person has seen to it.
func unreadable(err error) bool {
	return server.TableDenied(err) || errors.Is(err, server.ErrUnreadable)
}

// refuseDenied turns a missing privilege into a refusal, and leaves other errors as they are.
func refuseDenied(err error) error {
	if server.Denied(err) {
		return fault.Refuse("%w; check the password, and %s", err, grantRemedy)
	}
	return err
}
