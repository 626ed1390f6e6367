package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// This file relates snapshots to the log. The log can show a commit before other sessions see it: for a moment as a rule,
// and for as long as the commit waits for a synchronous standby.

const (
	visiblePause    = 10 * time.Millisecond
	maxVisiblePause = 500 * time.Millisecond
	// writersPatience is how long a wait for open transactions goes unmentioned.
	writersPatience = 5 * time.Second
)

// view is which transactions a snapshot sees, by the 32 bits of their ids that the log has.
type view struct {
	next uint32
	open []uint32
}

const viewColumns = `txid_snapshot_xmax(txid_current_snapshot()) % 4294967296,
	ARRAY(SELECT txid_snapshot_xip(txid_current_snapshot()) % 4294967296)`

// sees allows for ids that wrap around.
func (v view) sees(xid uint32) bool { return xid-v.next >= 1<<31 && !slices.Contains(v.open, xid) }

// awaitEnded waits until every later snapshot sees the given transactions, or they have rolled back.
func awaitEnded(ctx context.Context, connections *pool, xids []uint32) error {
	for pause := visiblePause; len(xids) > 0; pause = min(2*pause, maxVisiblePause) {
		var now view
		err := connections.use(ctx, func(conn *pgx.Conn) error {
			return conn.QueryRow(ctx, "SELECT "+viewColumns).Scan(&now.next, &now.open)
		})
		if err != nil {
			return fmt.Errorf("list open transactions: %w", err)
		}
		xids = slices.DeleteFunc(xids, now.sees)
		if len(xids) == 0 {
			break
		}
		if err := fault.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// unseen holds the transactions that the log has shown, and that other sessions have not been found to see.
type unseen struct {
	mu   sync.Mutex
	xids []uint32
	// cleared counts those that have been taken off the front.
	cleared int
}

func (u *unseen) note(xid uint32) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if n := len(u.xids); n == 0 || u.xids[n-1] != xid {
		u.xids = append(u.xids, xid)
	}
}

// await waits until every later snapshot sees the transactions noted so far.
func (u *unseen) await(ctx context.Context, connections *pool) error {
	u.mu.Lock()
	xids, end := slices.Clone(u.xids), u.cleared+len(u.xids)
	u.mu.Unlock()
	if err := awaitEnded(ctx, connections, xids); err != nil {
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if end > u.cleared {
		u.xids, u.cleared = u.xids[end-u.cleared:], end
	}
	return nil
}

// listWriters finds the transactions that have locked a table or a partition for more than reading. Of each it takes the
// oldest id, since a snapshot does not list subtransactions.
const listWriters = `
WITH RECURSIVE tree (oid) AS (
  SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
), locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
SELECT DISTINCT ON (virtualtransaction) transactionid::text::int8 FROM locks
WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND virtualtransaction IN (
  SELECT virtualtransaction FROM locks
  WHERE relation IN (TABLE tree) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock'))
ORDER BY virtualtransaction, age(transactionid) DESC`

// awaitWriters waits for the transactions that have written to a table to end. The log may have shown them already, and
// it lacks what they wrote before the table was published.
func (s *Source) awaitWriters(ctx context.Context, connections *pool, oid uint32, name change.Table) error {
	var writers []uint32
	err := connections.use(ctx, func(conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, listWriters, oid)
		writers, err = pgx.CollectRows(rows, pgx.RowTo[uint32])
		return err
	})
	if err != nil {
		return fmt.Errorf("list the table's writers: %w", err)
	}
	ids := fmt.Sprint(writers)
	warning := time.AfterFunc(writersPatience, func() {
		s.settings.Log.Warn("A table is not read until the open transactions that have written to it end.", "table", name.Qualified(), "xids", ids)
	})
	defer warning.Stop()
	return awaitEnded(ctx, connections, writers)
}

// reachableEnd is endOfLog, but makes no commit if the log will get there without one.
func reachableEnd(ctx context.Context, conn *pgx.Conn) (pglogrepl.LSN, error) {
	var end, flushed pglogrepl.LSN
	err := conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text, pg_current_wal_flush_lsn()::text").Scan(&end, &flushed)
	if err == nil && flushed < end {
		_, err = endOfLog(ctx, conn)
	}
	return end, err
}
