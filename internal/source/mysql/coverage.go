package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// This file tests that the binlog covers the selected tables. A server that leaves changes out of it says
// nothing, so the tests are made by `check`, as a run starts, and now and then while it goes on.

const (
	replicaProblem = "this server takes writes from another and keeps them out of its binlog"
	replicaRemedy  = "start it with log_replica_updates=ON (log_slave_updates in MariaDB and MySQL 5.7), or read the primary; " +
		"if it is a replica no longer, run STOP REPLICA (STOP SLAVE in MySQL 5.7)"
	filterProblem = "its database is kept out of the binlog"
	filterRemedy  = "change binlog_do_db or binlog_ignore_db, or " + excludeRemedy
)

// checkReplication refuses a replica that does not log what it applies.
func (r *remote) checkReplication(replication server.Replication) check.Finding {
	return check.Require(r.info.LogsReplicated() || !replication.Running, "log_replica_updates", replicaProblem, replicaRemedy)
}

// checkFilters returns a problem for each of the tables, and for the DSN's database, that the binlog leaves out.
func (r *remote) checkFilters(status binlog.Status, names []sqlddl.Name) (problems []check.Finding) {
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

// requireCoverage stops the run if the binlog leaves out changes to a selected table. The tables that have been
// followed are first marked, since to mend the setting does not bring back what they missed.
func (r *run) requireCoverage(ctx context.Context, conn *server.Conn) error {
	status, err := binlog.ReadStatus(conn)
	if err != nil {
		return err
	}
	r.filters = status
	replication, applied, err := r.lookAtReplication(conn)
	if err != nil {
		return err
	}
	replica := r.checkReplication(replication)
	var names []sqlddl.Name
	if status.Filtered() {
		if names, err = r.list(conn, r.selects); err != nil {
			return err
		}
	}

	for name, t := range r.tables {
		switch {
		case replica.Level != check.OK || applied:
			r.noteMissed(t, "the server took writes from another while log_replica_updates was off")
		case !status.Logs(r.info, name.Database):
			r.noteMissed(t, "its database was kept out of the binlog")
		}
	}
	return r.refuse(ctx, append(r.checkFilters(status, names), replica))
}

// lookAtReplication also reports whether the server has been a replica since the last look, when it did not log as one.
func (r *run) lookAtReplication(conn *server.Conn) (now server.Replication, moved bool, err error) {
	if r.info.LogsReplicated() && r.applied == nil {
		return now, false, nil
	}
	if now, err = conn.Replication(r.info); err != nil {
		return now, false, err
	}
	moved = r.applied != nil && now.MovedSince(*r.applied)
	r.applied = &now.Applied
	if r.info.LogsReplicated() {
		r.applied = nil
	}
	return now, moved, nil
}

// requireOneNameEach finds a binlog_do_db that was written as a list. Nothing at all is logged then, so it shows
// as a table that is written while the binlog stays empty.
func (r *run) requireOneNameEach(ctx context.Context, conn *server.Conn) error {
	if !r.filters.Ambiguous() || r.heard {
		return nil
	}
	writes, err := conn.LastWrites(r.info)
	if err != nil {
		return err
	}
	head, err := binlog.Head(conn)
	if err != nil || r.position.Offset.Before(head) {
		return err
	}
	if r.lastWrites == nil {
		r.lastWrites = writes
	}
	for name := range r.tables {
		if writes[name] <= r.lastWrites[name] {
			continue
		}
		for _, t := range r.tables {
			r.noteMissed(t, "binlog_do_db matched no database")
		}
		return r.refuse(ctx, []check.Finding{check.Require(false, "binlog_do_db",
			name.String()+" was written and nothing was logged, as when the setting is a list with commas",
			"give the setting once for each database")})
	}
	return nil
}

func (r *run) noteMissed(t *table, cause string) {
	if !t.target.Skip && !t.waiting() {
		t.Missed, r.frozen = cause, nil
	}
}

// refuse returns the first problem among the findings, once what the tables have missed is saved.
func (r *run) refuse(ctx context.Context, findings []check.Finding) error {
	unmet := check.Unmet(findings)
	if unmet != nil && len(r.tables) > 0 {
		if err := r.feed.Save(ctx, r.checkpoint()); err != nil {
			return err
		}
	}
	return unmet
}

// settleMissed treats what tables have missed as a gap, now that the binlog covers them again.
func (r *run) settleMissed() error {
	for _, name := range slices.SortedFunc(maps.Keys(r.tables), compareNames) {
		t := r.tables[name]
		if t.Missed == "" {
			continue
		}
		if err := r.gap(t, r.position.Offset, errors.New("changes may be missing, since "+t.Missed)); err != nil {
			return err
		}
		// DDL may be missing too.
		t.Missed, t.Stale, r.frozen, r.owed = "", true, nil, true
	}
	return nil
}

// requireVisible stops the run if a selected table has logged rows and is hidden from the account.
func (r *run) requireVisible(ctx context.Context) error {
	for name := range r.strangers {
		if r.tables[name] != nil {
			continue
		}
		err := r.with(ctx, func(conn *server.Conn) error {
			_, err := conn.Pin(r.info, name)
			return err
		})
		switch {
		case server.Denied(err):
			return fault.Refuse("%s is selected and has changes, but the account cannot read it; GRANT SELECT on it, or %s", name, excludeRemedy)
		case err != nil && !errors.Is(err, server.ErrNoTable):
			return err
		}
	}
	return nil
}
