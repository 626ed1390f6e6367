package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

// Log is one server's binlog.
type Log struct {
	Address server.Address
	Info    *server.Info
}

// Status is what a server says of its binlog.
type Status struct {
	Head Offset
	// only and ignored are the databases of binlog_do_db and binlog_ignore_db, between commas.
	only, ignored string
}

// ReadStatus asks for the binlog's status.
func ReadStatus(conn *server.Conn) (Status, error) {
	rows, err := conn.Query("SHOW MASTER STATUS")
	if server.Code(err) == mysql.ER_PARSE_ERROR { // renamed in MySQL 8.4
		rows, err = conn.Query("SHOW BINARY LOG STATUS")
	}
	if err != nil {
		return Status{}, fmt.Errorf("read binlog position: %w", err)
	}
	if len(rows) == 0 {
		return Status{}, errors.New("read binlog position: the binlog is off")
	}
	head, err := parseOffset(rows[0][0], rows[0][1])
	return Status{head, rows[0][2], rows[0][3]}, err
}

// Logs reports whether the server logs changes to a database.
func (s Status) Logs(info *server.Info, database string) bool {
	if s.only != "" {
		return slices.Contains(strings.Split(s.only, ","), database)
	}
	// Servers differ in whether they fold the case of these names, so a match in any case counts.
	ignored := info.Name(s.ignored, "").Database
	return !slices.Contains(strings.Split(ignored, ","), database)
}

// Filtered reports whether the server keeps any database out of the binlog.
func (s Status) Filtered() bool { return s.only != "" || s.ignored != "" }

// Ambiguous reports whether binlog_do_db may be one name with commas in it, which matches no database. The
// server shows that just as it shows several names.
func (s Status) Ambiguous() bool { return strings.Contains(s.only, ",") }

// Head returns the end of the binlog. No reader can have seen a later transaction, but the last few
// before it may still be committing: see Settle.
func Head(conn *server.Conn) (Offset, error) {
	status, err := ReadStatus(conn)
	return status.Head, err
}

// Try checks that the server will send its binlog.
func (l Log) Try(ctx context.Context, from Offset) error {
	d, err := l.open(ctx, Position{Offset: from}, false)
	if err != nil {
		return err
	}
	defer d.conn.Close()
	return d.next(new(event))
}

func parseOffset(file, pos string) (Offset, error) {
	n, err := strconv.ParseUint(pos, 10, 64)
	if err != nil {
		return Offset{}, fmt.Errorf("read binlog position: %w", err)
	}
	return Offset{file, n}, nil
}

// Now returns the present position, with GTIDs if the server has them.
func (l Log) Now(ctx context.Context, conn *server.Conn) (Position, error) {
	// The offset is settled first, so it is no later than the set.
	offset, err := l.Settle(ctx, conn)
	if err != nil || !l.Info.GTID() {
		return Position{Offset: offset}, err
	}
	variable := "gtid_executed"
	if l.Info.MariaDB {
		variable = "gtid_binlog_pos"
	}
	rows, err := conn.Query("SELECT @@GLOBAL." + variable)
	if err != nil {
		return Position{}, fmt.Errorf("read %s: %w", variable, err)
	}
	return Position{offset, newGTIDs(l.Info.MariaDB, rows[0][0])}, nil
}

// snapshotStatus lets one session ask at a time, since the server passes the answer through a global variable.
var snapshotStatus sync.Mutex

// Snapshot returns the exact offset of a MariaDB session's consistent snapshot. Outside a snapshot it
// is that of the last commit.
func Snapshot(conn *server.Conn) (Offset, error) {
	snapshotStatus.Lock()
	defer snapshotStatus.Unlock()
	status, err := conn.Pairs(`SHOW STATUS LIKE 'Binlog\_snapshot\_%'`)
	if err != nil {
		return Offset{}, err
	}
	return parseOffset(status["Binlog_snapshot_file"], status["Binlog_snapshot_position"])
}

// Settle returns the end of the binlog, once every transaction before it is visible to new snapshots.
//
// A server logs a transaction before it commits it, and with semi-synchronous replication the delay can be
// long. Commits keep the log's order. So if no more transactions are committing than have been logged
// since an offset, none of them lies before it.
func (l Log) Settle(ctx context.Context, conn *server.Conn) (Offset, error) {
	head, err := Head(conn)
	if err != nil {
		return head, err
	}
	backoff := fault.Backoff{Initial: time.Millisecond, Max: time.Second}
	for attempt := 0; ; attempt++ {
		if settled, err := l.settled(ctx, conn, head); settled || err != nil {
			return head, err
		}
		if err := fault.Sleep(ctx, backoff.After(attempt)); err != nil {
			return head, err
		}
	}
}

func (l Log) settled(ctx context.Context, conn *server.Conn, offset Offset) (bool, error) {
	if l.Info.MariaDB {
		committed, err := Snapshot(conn)
		if err != nil {
			return false, err
		}
		// The end of the log also moves by events that are not transactions.
		between, err := l.Skim(ctx, committed, offset)
		return between.Transactions == 0, err
	}
	head, err := Head(conn)
	if err != nil {
		return false, err
	}
	n, err := committing(conn)
	if err != nil || n == 0 {
		return true, err
	}
	between, err := l.Skim(ctx, offset, head)
	return n <= between.Transactions, err
}

// committing counts MySQL's transactions that are logged and not yet committed.
func committing(conn *server.Conn) (int, error) {
	rows, err := conn.Query("SELECT @@GLOBAL.gtid_owned")
	if err != nil {
		return 0, fmt.Errorf("read gtid_owned: %w", err)
	}
	status, err := conn.Pairs("SHOW STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	anonymous, _ := strconv.Atoi(status["Ongoing_anonymous_transaction_count"])
	return strings.Count(rows[0][0], "#") + anonymous, err
}
