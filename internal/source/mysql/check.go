package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

const (
	grantRemedy      = "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* to the account"
	excludeRemedy    = "list the table in `exclude`"
	versionedProblem = "system-versioned tables are not supported"
	remoteProblem    = "its engine shows rows that are kept in other tables, so the binlog does not hold its changes"
	cascadeProblem   = "a foreign key cascades, and the binlog leaves out the rows that it changes"
	cascadeRemedy    = "have the application change child rows itself, or run `verify` to find the rows that were missed"

	orderSetting = "binlog_order_commits"
	orderProblem = "it is OFF, so no table can be loaded: a load could not tell which changes it has seen"
	orderRemedy  = "SET GLOBAL binlog_order_commits = ON"

	replicaProblem = "this server takes writes from another and keeps them out of its binlog"
	replicaRemedy  = "start it with log_replica_updates=ON (log_slave_updates in MariaDB and MySQL 5.7), or read the primary; " +
		"if it is a replica no longer, run STOP REPLICA (STOP SLAVE in MySQL 5.7)"
	filterProblem = "its database is kept out of the binlog"
	filterRemedy  = "change binlog_do_db or binlog_ignore_db, or " + excludeRemedy

	advisedRetention = 72 * time.Hour
)

func outcome(subject string, err error, remedy string) check.Finding {
	return check.Require(err == nil, subject, fmt.Sprint(err), remedy)
}

// checker tests a server's setup. The `check` command prints all of its findings, and a run stops at the first failure.
type checker struct{ *remote }

// settings tests the server's global variables.
func (r checker) settings() []check.Finding {
	v := r.info.Variables
	must := func(name, want, remedy string) check.Finding {
		return check.Require(strings.EqualFold(v[name], want), name, "it is "+v[name], remedy)
	}
	seconds, _ := strconv.ParseFloat(v["binlog_expire_logs_seconds"], 64)
	if days, _ := strconv.ParseFloat(v["expire_logs_days"], 64); seconds == 0 {
		seconds = days * 24 * 3600
	}
	retention := time.Duration(seconds) * time.Second
	return []check.Finding{
		must("log_bin", "ON", "start the server with --log-bin"),
		must("binlog_format", "ROW", "SET GLOBAL binlog_format = 'ROW'"),
		must("binlog_row_image", "FULL", "SET GLOBAL binlog_row_image = 'FULL'"),
		must("binlog_row_value_options", "", "SET GLOBAL binlog_row_value_options = ''"),
		check.Advise(v[orderSetting] != "OFF" || !r.Snapshot, orderSetting, orderProblem, orderRemedy),
		check.Advise(r.info.GTID(), "GTIDs", "they are off, so the position is valid on this server alone and a failover needs a new load",
			"set gtid_mode=ON and enforce_gtid_consistency=ON before the first run"),
		check.Advise(retention == 0 || retention >= advisedRetention, "binlog retention",
			fmt.Sprintf("it is %s, which a load or an outage must not outlast", retention), "keep the binlog for 72 hours or more"),
	}
}

// Check implements source.Inspector.
func (s *Source) Check(ctx context.Context) []check.Finding {
	remote, conn, err := s.reach(ctx)
	findings := []check.Finding{outcome("connection to "+s.address.String(), err, "check `dsn` and `tls`")}
	if err != nil {
		return findings
	}
	defer conn.Close()
	r := checker{remote}
	findings = append(findings, r.settings()...)
	if r.info.Variables["log_bin"] != "ON" {
		return findings
	}
	status, err := binlog.ReadStatus(conn)
	findings = append(findings, outcome("REPLICATION CLIENT", err, grantRemedy))
	if err == nil {
		findings = append(findings, outcome("REPLICATION SLAVE", r.log.Try(ctx, status.Head), grantRemedy))
		findings = append(findings, r.inspectReplication(conn))
	}
	granted, _ := conn.TriggerGrants(r.info) // A privilege that cannot be shown is of no use either.
	findings = append(findings, check.Advise(granted.All(), "TRIGGER",
		"the account cannot see every trigger, so a change to any table that is logged as a statement, as by a heartbeat or checksum tool, may stop the pipeline",
		"GRANT TRIGGER ON *.* to the account, or on the databases that such tools write"))
	names, err := r.list(conn, s.matches)
	findings = append(findings, r.checkFilters(status, names)...)
	findings = append(findings, check.Advise(!status.Filtered(), "binlog filters",
		"binlog_do_db and binlog_ignore_db judge DDL by the session's default database, and not by the table's",
		"remove them, or USE a table's own database before its TRUNCATE or other DDL"))
	if err == nil && len(names) == 0 {
		return append(findings, check.Advise(false, "tables", "none that the account can see is selected",
			"`tables` must match the whole of database.table; "+grantRemedy))
	}
	findings = append(findings, outcome("tables", err, grantRemedy))
	for _, name := range names {
		findings = append(findings, r.checkTable(conn, name)...)
	}
	return findings
}

func (r checker) inspectReplication(conn *server.Conn) check.Finding {
	replication, err := conn.Replication(r.info)
	finding := r.checkReplication(replication)
	if err != nil && !r.info.LogsReplicated() {
		return outcome(finding.Subject, err, grantRemedy)
	}
	return finding
}

// checkTable returns only problems.
func (r checker) checkTable(conn *server.Conn, name sqlddl.Name) []check.Finding {
	subject := name.String()
	if !r.selects(name) {
		return []check.Finding{check.Advise(false, subject, "it is left out, since it is named as a helper of an online schema change",
			"rename it if it is not one")}
	}
	d, err := conn.Pin(r.info, name)
	switch {
	case server.Denied(err):
		return []check.Finding{outcome(subject, err, "GRANT SELECT on it, or "+excludeRemedy)}
	case err != nil:
		return []check.Finding{outcome(subject, err, excludeRemedy)}
	}
	return slices.DeleteFunc([]check.Finding{
		check.Require(!d.Versioned, subject, versionedProblem, excludeRemedy),
		check.Require(!d.Remote, subject, remoteProblem, excludeRemedy),
		check.Advise(!d.Cascades, subject, cascadeProblem, cascadeRemedy),
		check.Advise(len(d.Key) > 0, subject, "it has no primary key and no unique key of NOT NULL columns, so an interrupted load starts again, and updates and deletes cannot be mirrored",
			"add one, or name a unique key in a route's `identifier_fields`"),
		check.Advise(d.Transactional, subject, "its engine has no snapshots, so writes to it wait while the server reads it for a load", "use InnoDB"),
	}, func(f check.Finding) bool { return f.Level == check.OK })
}

// Tables implements source.Inspector.
func (s *Source) Tables(ctx context.Context) ([]*change.Shape, error) {
	r, conn, err := s.reach(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	names, err := r.list(conn, s.selects)
	if err != nil {
		return nil, err
	}
	var shapes []*change.Shape
	for _, name := range names {
		description, err := conn.Pin(r.info, name)
		if errors.Is(err, server.ErrNoTable) {
			continue
		}
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, s.shape(name, description.Table))
	}
	return shapes, nil
}

// checkReplication refuses a replica that does not log what it applies.
func (r checker) checkReplication(replication server.Replication) check.Finding {
	return check.Require(r.info.LogsReplicated() || !replication.Running, "log_replica_updates", replicaProblem, replicaRemedy)
}

// checkFilters returns a problem for each of the tables, and for the DSN's database, that the binlog leaves out.
func (r checker) checkFilters(status binlog.Status, names []sqlddl.Name) (problems []check.Finding) {
	for _, name := range names {
		if r.selects(name) && !status.Logs(r.info, name.Database) {
			problems = append(problems, check.Require(false, name.String(), filterProblem, filterRemedy))
		}
	}
	// Its tables may be yet to come, and the log would not show them made.
	only := r.info.Name(r.address.Database(), "").Database
	if problems == nil && r.Unlisted && only != "" && !status.Logs(r.info, only) {
		problems = append(problems, check.Require(false, only, "the database is kept out of the binlog", "change binlog_do_db or binlog_ignore_db"))
	}
	return problems
}
