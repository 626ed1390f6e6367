// Package postgres reads a PostgreSQL database: its tables' rows from an exported snapshot, and then
// their changes from a logical replication slot, through pgoutput.
//
// Start reading at reader, which opens the slot. From then on these types share one catalog of table definitions:
//
//   - stream receives the log, and decoder turns its transactions into changes. toastFiller supplies the large
//     values that an update did not log.
//   - poller finds DDL, most of which the log does not show, and publisher keeps the tables in our publications.
//   - loader reads the rows that tables hold, beside the log. Each load is an attempt.
package postgres

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

const connectTimeout = 30 * time.Second

// The SQLSTATE codes that the reader branches on.
const (
	codeLockTimeout  = "55P03"
	codeDeadlock     = "40P01"
	codeNoTable      = "42P01"
	codeNoSchema     = "3F000"
	codeNoDatabase   = "3D000"
	codeDenied       = "42501"
	codeBadAccount   = "28000"
	codeBadPassword  = "28P01"
	codeExists       = "42710"
	codeNoObject     = "42704"
	codePrerequisite = "55000"
	codeInUse        = "55006"
	codeTerminated   = "57P01"
	codeNoColumn     = "42703"
	codeBadText      = "22P02"
	codeNoRoom       = "53300"
	codeCorrupted    = "XX001"
	classBadData     = "22"
)

// Options is the configuration that only this source has.
type Options struct {
	// Slot names the replication slot and the publications. When empty it is derived from the pipeline's id.
	Slot string
	// Parallelism is how many connections load tables at once.
	Parallelism int
	// IgnoreDrops says that the processors need no old rows to decide which changes to drop.
	IgnoreDrops bool
}

// Source is one PostgreSQL database. The state of a run is in its catalog.
type Source struct {
	settings     source.Settings
	options      Options
	config       *pgx.ConnConfig
	publications publications
	// refusals counts the runs that the server has refused a connection. It starts again once all tables are loaded.
	refusals atomic.Int32
	// Tests set these: chunks of few pages, and listsRows to read them as from version 13.
	chunkPages int64
	listsRows  bool
}

var (
	_ source.Source   = (*Source)(nil)
	_ source.Rereader = (*Source)(nil)
)

var (
	// legalSlot leaves room for the suffixes of the names that are derived from a slot's.
	legalSlot   = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,47}$`)
	notSlotText = regexp.MustCompile(`[^a-z0-9]+`)
)

// New opens no connection.
func New(settings source.Settings, options Options) (*Source, error) {
	config, err := parseDSN(settings.DSN)
	if err != nil {
		return nil, err
	}
	if options.Slot == "" {
		readable := notSlotText.ReplaceAllString(strings.ToLower(settings.Pipeline), "_")
		options.Slot = fmt.Sprintf("dlc_%.32s_%.4x", readable, sha256.Sum256([]byte(settings.Pipeline)))
	}
	if !legalSlot.MatchString(options.Slot) {
		return nil, fmt.Errorf("slot %q: use at most 48 lower-case letters, digits and underscores, and no digit first", options.Slot)
	}
	if options.Parallelism < 1 {
		return nil, errors.New("snapshot_parallelism must be at least 1")
	}
	if settings.TLS != nil {
		config.TLSConfig = tlsFor(settings.TLS, config.Host)
		for _, fallback := range config.Fallbacks {
			fallback.TLSConfig = tlsFor(settings.TLS, fallback.Host)
		}
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "dlc-connect"
	}
	delete(config.RuntimeParams, "replication")
	set(config, printSettings)
	// With row security off, a policy that would hide rows from the load is an error.
	set(config, map[string]string{
		"row_security": "off", "statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0",
		"default_transaction_read_only": "off", "jit": "off", "standard_conforming_strings": "on",
	})
	config.AfterConnect = liftTimeouts
	return &Source{
		settings: settings, options: options, config: config,
		publications: publications(options.Slot), chunkPages: defaultChunkPages,
	}, nil
}

// parallelism is how many connections read rows. It halves each time that the server has no room for them all.
func (s *Source) parallelism() int { return max(s.options.Parallelism>>s.refusals.Load(), 1) }

// liftTimeouts turns off those limits on a long load that not every version has.
func liftTimeouts(ctx context.Context, conn *pgconn.PgConn) error {
	return conn.Exec(ctx, `SELECT set_config(name, '0', false) FROM pg_settings
		WHERE name IN ('idle_session_timeout', 'transaction_timeout')`).Close()
}

// Identity returns host:port/database.
func Identity(dsn string) (string, error) {
	config, err := parseDSN(dsn)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database, nil
}

func parseDSN(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		// The driver's error quotes the DSN, and cannot always find the password in a malformed one.
		return nil, errors.New("want postgres://user:password@host:port/database?option=value or keyword=value pairs, " +
			"with valid options and readable certificate files")
	}
	return config, nil
}

func tlsFor(base *tls.Config, host string) *tls.Config {
	config := base.Clone()
	if config.ServerName == "" {
		config.ServerName = host
	}
	return config
}

// set overrides session settings, whose names the DSN may spell in any letter case.
func set(config *pgx.ConnConfig, settings map[string]string) {
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return settings[strings.ToLower(name)] != "" })
	maps.Copy(config.RuntimeParams, settings)
}

func (s *Source) connect(ctx context.Context, settings map[string]string) (*pgx.Conn, error) {
	config := s.config.Copy()
	set(config, settings)
	return pgx.ConnectConfig(ctx, config)
}

// connectReplication opens a connection that takes replication commands.
func (s *Source) connectReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config := s.config.Copy()
	set(config, map[string]string{
		"replication":        "database",
		"wal_sender_timeout": strconv.FormatInt(senderTimeout.Milliseconds(), 10),
	})
	config.BuildFrontend = bufferedFrontend
	return pgconn.ConnectConfig(ctx, &config.Config)
}

// hangUp closes a connection, also when the context that it was used under has ended.
func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed whatever the result.
}

// hasCode reports whether err is an error of the server with one of the given SQLSTATE codes.
func hasCode(err error, codes ...string) bool {
	var refusal *pgconn.PgError
	return errors.As(err, &refusal) && slices.Contains(codes, refusal.Code)
}

// metDDL reports whether a statement failed only because of another session's DDL.
func metDDL(err error) bool {
	return hasCode(err, codeLockTimeout, codeDeadlock, codeNoTable, codeNoSchema)
}

// errOutdated says that DDL has changed a table since its definition was read.
var errOutdated = errors.New("DDL has changed the table")
