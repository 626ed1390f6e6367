package mysql

import (
	"context"
	"errors"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

const (
	// pollInterval is the least time between two looks at the server. One that took long is followed by a pause
	// pollShare times as long.
	pollInterval = 2 * time.Second
	pollShare    = 20
	// nearHead is how many bytes of log may lie ahead when definitions are confirmed, since those are read twice.
	nearHead = 8 << 20
)

// monitor looks for changes that the server leaves out of the binlog without saying so: those in a filtered database,
// those that a replica applies and does not log, and DDL that was run with logging off.
type monitor struct {
	*catalog
	nextPoll time.Time
	// status and lastWrites are what the server said at earlier polls.
	status     binlog.Status
	lastWrites map[sqlddl.Name]string
	// sawChange says that the log has shown a change to any table.
	sawChange bool
}

// poll is called between transactions. Now and then it asks the server for what the log cannot show.
func (m *monitor) poll(ctx context.Context) error {
	began := time.Now()
	if began.Before(m.nextPoll) {
		return nil
	}
	defer func() { m.nextPoll = time.Now().Add(max(pollInterval, pollShare*time.Since(began))) }()

	unconfirmed := m.sorted(func(t *table) bool { return !t.confirmed && !t.unfinished() && !t.handling.Skip })
	// Only a restart, which ends the run, can give a server filters or stop it logging what it replicates.
	covered := m.info.LogsReplicated() && !m.status.Filtered()
	if covered && unconfirmed == nil {
		return nil
	}
	return m.with(ctx, func(conn *server.Conn) error {
		if err := m.inspectCoverage(ctx, conn); err != nil {
			return err
		}
		return m.confirm(ctx, conn, unconfirmed)
	})
}

// inspectCoverage checks that the binlog holds every change to the selected tables. After a lapse, these steps follow:
//
//  1. Each table that may have missed changes is marked, the marks are saved, and the run stops.
//  2. A person mends the setting, which does not bring the changes back.
//  3. The next run finds the marks, and treats each as a gap.
func (m *monitor) inspectCoverage(ctx context.Context, conn *server.Conn) error {
	if err := m.requireCoverage(ctx, conn); err != nil {
		return err
	}
	if err := m.requireUsableFilter(ctx, conn); err != nil {
		return err
	}
	return m.reportMissed()
}

// confirm compares definitions that came from the log or from a saved state with the server's. They differ
// after DDL that was not logged, or that was misread, and rows can then fit and yet be decoded wrongly.
func (m *monitor) confirm(ctx context.Context, conn *server.Conn, tables []*table) error {
	at, head := m.position.Offset, m.status.Head
	if len(tables) == 0 || at.File != head.File || at.Pos+nearHead < head.Pos {
		return nil
	}
	if err := conn.Exec(briefLockWait); err != nil {
		return err
	}
	found := map[sqlddl.Name]*sqlddl.Table{}
	for _, t := range tables {
		description, err := conn.Pin(m.info, t.Name)
		switch {
		case err == nil:
			found[t.Name] = description.Table
		case errors.Is(err, server.ErrNoTable), unreadable(err):
			t.confirmed = true // There is nothing to compare it with.
		case !server.Locked(err):
			return err
		}
	}
	if err := omitRedefined(ctx, m.remote, conn, found, at, binlog.Offset{}); err != nil {
		return err
	}
	for _, t := range tables {
		definition := found[t.Name]
		if definition == nil || t.Stale {
			continue
		}
		var err error
		switch {
		case t.Definition.Same(definition): // Ours is kept, since the server prints some labels with "?".
		case t.Definition.SameColumns(definition):
			err = m.redefine(ctx, t, definition, sqlddl.Effect{})
		default:
			err = m.markStale(t.Name, errors.New("its definition is not the server's, as after DDL that was not logged"))
		}
		if err != nil {
			return err
		}
		t.confirmed = true
	}
	return nil
}

// requireCoverage marks the tables whose changes the binlog leaves out, and stops the run while it does so.
func (m *monitor) requireCoverage(ctx context.Context, conn *server.Conn) error {
	status, err := binlog.ReadStatus(conn)
	if err != nil {
		return err
	}
	m.status = status
	replication, applied, err := m.lookAtReplication(conn)
	if err != nil {
		return err
	}
	replica := checker{m.remote}.checkReplication(replication)
	var names []sqlddl.Name
	if status.Filtered() {
		names, err = m.list(conn, m.selects)
		if err != nil {
			return err
		}
	}

	for name, t := range m.tables {
		switch {
		case replica.Level != check.OK || applied:
			m.noteMissed(t, "the server took writes from another while log_replica_updates was off")
		case !status.Logs(m.info, name.Database):
			m.noteMissed(t, "its database was kept out of the binlog")
		}
	}
	return m.refuse(ctx, append(checker{m.remote}.checkFilters(status, names), replica))
}

// lookAtReplication returns the server's replication status. moved says that it has applied writes from another server,
// without logging them, since the last call.
func (m *monitor) lookAtReplication(conn *server.Conn) (now server.Replication, moved bool, err error) {
	if m.info.LogsReplicated() && m.applied == nil {
		return now, false, nil
	}
	now, err = conn.Replication(m.info)
	if err != nil {
		return now, false, err
	}
	moved = m.applied != nil && now.MovedSince(*m.applied)
	m.applied = &now.Applied
	if m.info.LogsReplicated() {
		m.applied = nil
	}
	return now, moved, nil
}

// requireUsableFilter finds a binlog_do_db that was written as a list. Nothing at all is logged then, so it shows
// as a table that is written while the binlog stays empty.
func (m *monitor) requireUsableFilter(ctx context.Context, conn *server.Conn) error {
	if !m.status.Ambiguous() || m.sawChange {
		return nil
	}
	writes, err := conn.LastWrites(m.info)
	if err != nil {
		return err
	}
	head, err := binlog.Head(conn)
	if err != nil || m.position.Offset.Before(head) {
		return err
	}
	if m.lastWrites == nil {
		m.lastWrites = writes
	}
	for name := range m.tables {
		if writes[name] <= m.lastWrites[name] {
			continue
		}
		for _, t := range m.tables {
			m.noteMissed(t, "binlog_do_db matched no database")
		}
		return m.refuse(ctx, []check.Finding{check.Require(false, "binlog_do_db",
			name.String()+" was written and nothing was logged, as when the setting is a list with commas",
			"give the setting once for each database")})
	}
	return nil
}

func (m *monitor) noteMissed(t *table, cause string) {
	if t.needsLog() {
		t.Missed = cause
		m.cached = nil
	}
}

// refuse returns the first problem among the findings, once what the tables have missed is saved.
func (m *monitor) refuse(ctx context.Context, findings []check.Finding) error {
	unmet := check.Unmet(findings)
	if unmet != nil && len(m.tables) > 0 {
		if err := m.save(ctx); err != nil {
			return err
		}
	}
	return unmet
}

// reportMissed treats what tables have missed as a gap, now that the binlog covers them again.
func (m *monitor) reportMissed() error {
	for _, t := range m.sorted(func(t *table) bool { return t.Missed != "" }) {
		if err := m.gap(t, m.position.Offset, errors.New("changes may be missing, since "+t.Missed)); err != nil {
			return err
		}
		// DDL may be missing too.
		t.Missed = ""
		t.Stale = true
		m.cached = nil
		m.pending = true
	}
	return nil
}
