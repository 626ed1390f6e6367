package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
)

// oldestServer is the first version that can publish a partitioned table as one.
const oldestServer = 130000

// Check implements source.Inspector.
func (s *Source) Check(ctx context.Context) []check.Finding {
	conn, err := s.connect(ctx, nil)
	if err != nil {
		return []check.Finding{check.Require(false, "connection", err.Error(), "correct `dsn`, or allow this host in pg_hba.conf")}
	}
	defer hangUp(conn)
	findings := []check.Finding{check.Require(true, "connection", "", "")}
	type test func(context.Context, *pgx.Conn) ([]check.Finding, error)
	for _, run := range []test{checkServer, s.checkAccount, checkGuard, s.checkTables} {
		found, err := run(ctx, conn)
		if err != nil {
			return append(findings, check.Require(false, "catalog", err.Error(), "let the account read pg_catalog"))
		}
		findings = append(findings, found...)
	}
	return findings
}

func checkServer(ctx context.Context, conn *pgx.Conn) ([]check.Finding, error) {
	var (
		version  int
		walLevel string
		standby  bool
		awaited  string
	)
	err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(),
		current_setting('synchronous_standby_names')`).Scan(&version, &walLevel, &standby, &awaited)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	return []check.Finding{
		check.Require(version >= oldestServer, "version", fmt.Sprintf("the server is PostgreSQL %d", version/10000), "use 13 or later"),
		check.Require(walLevel == "logical", "wal_level", "it is "+walLevel, "run ALTER SYSTEM SET wal_level = logical, and restart the server"),
		check.Require(!standby, "primary", "the server is a standby, where publications cannot be managed", "connect to the primary"),
		check.Advise(!strings.Contains(awaited, "*"), "synchronous_standby_names",
			"its * matches this input too, so the server's commits could wait for the lake", "list the standbys by name"),
	}, nil
}

func (s *Source) checkAccount(ctx context.Context, conn *pgx.Conn) ([]check.Finding, error) {
	var (
		user, database string
		mayPublish     bool
		freeSlots      int
	)
	err := conn.QueryRow(ctx, `
		SELECT quote_ident(current_user), quote_ident(current_database()),
		       has_database_privilege(current_database(), 'CREATE') OR (SELECT count(*) = 2 FROM pg_publication WHERE pubname = ANY($1)),
		       current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $2)`,
		s.publications.names(), s.options.Slot).Scan(&user, &database, &mayPublish, &freeSlots)
	if err != nil {
		return nil, fmt.Errorf("read privileges: %w", err)
	}
	// Managed servers grant replication through roles of their own, so only an attempt tells.
	replication, refusal := s.connectReplication(ctx)
	if refusal == nil {
		hangUp(replication)
	}
	findings := []check.Finding{
		check.Require(refusal == nil, "replication", fmt.Sprint(refusal), "run ALTER ROLE "+user+" REPLICATION, and leave room in max_wal_senders"),
		check.Require(mayPublish, "publications", "the account cannot create them", "run GRANT CREATE ON DATABASE "+database+" TO "+user),
		check.Require(freeSlots >= 1, "max_replication_slots", "the input needs a slot, and all are taken", "raise it, or drop unused slots"),
	}
	if found, err := s.findSlot(ctx, conn); err == nil { // It fails on servers that checkServer has refused.
		findings = append(findings, check.Require(found == nil || !found.lost && !found.foreign, "slot "+s.options.Slot,
			"it has lost the log that it held, or belongs to another database or plugin", "set `slot` to a new name to load every table afresh"))
	}
	return findings, nil
}

func (s *Source) checkTables(ctx context.Context, conn *pgx.Conn) ([]check.Finding, error) {
	found, err := s.describeSelected(ctx, conn)
	if err != nil {
		return nil, err
	}
	var findings []check.Finding
	report := func(level check.Level, table, problem, remedy string) {
		findings = append(findings, check.Finding{Level: level, Subject: "table " + table, Message: problem, Remedy: remedy})
	}
	for _, name := range found.unlogged {
		report(check.Warning, name, "it is unlogged, so it is not synced", "make it LOGGED, or exclude it")
	}

	var (
		oid                    uint32
		user, owner            string
		owns, reads, hidesRows bool
		generated              []string
	)
	rows, _ := conn.Query(ctx, `
		SELECT c.oid, quote_ident(current_user), c.relowner::regrole::text, pg_has_role(c.relowner, 'USAGE'),
		       has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'), row_security_active(c.oid),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped ORDER BY attnum)
		FROM pg_class c WHERE c.oid = ANY($1) ORDER BY c.relname`, sortedOIDs(found.tables))
	_, err = pgx.ForEachRow(rows, []any{&oid, &user, &owner, &owns, &reads, &hidesRows, &generated}, func() error {
		def := found.tables[oid]
		name := def.table("").Qualified()
		if !owns {
			report(check.Failure, name, "only its owner can publish it", "run GRANT "+owner+" TO "+user+", or exclude it")
		}
		if !reads {
			report(check.Failure, name, "the account cannot read it", "grant USAGE on its schema and SELECT on it to "+user)
		}
		if hidesRows {
			report(check.Failure, name, "row security would hide rows from the load", "run ALTER ROLE "+user+" BYPASSRLS")
		}
		if len(def.Identity) == 0 {
			findings = append(findings, noIdentity(def))
		}
		var unsent []string
		for _, column := range generated {
			if _, sent := byName(def.Columns, column); !sent {
				unsent = append(unsent, column)
			}
		}
		if unsent != nil {
			report(check.Warning, name, "the log lacks its generated columns, so they are not synced: "+strings.Join(unsent, ", "),
				"compute them in the lake; from PostgreSQL 18 stored ones are synced")
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read table privileges: %w", err)
	}
	return findings, nil
}
