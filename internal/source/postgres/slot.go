package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// slot is a row of pg_replication_slots.
type slot struct {
	// holder is the server process that is using the slot, or 0.
	holder    int32
	confirmed pglogrepl.LSN
	// foreign says that it is for another database or plugin, and lost that the log it needs is gone.
	foreign, lost bool
	// end is the end of the server's log.
	end pglogrepl.LSN
}

// findSlot returns nil if there is none.
func (s *Source) findSlot(ctx context.Context, conn *pgx.Conn) (*slot, error) {
	var found slot
	err := conn.QueryRow(ctx, `
		SELECT coalesce(active_pid, 0), coalesce(confirmed_flush_lsn, '0/0')::text,
		       (database, plugin) IS DISTINCT FROM (current_database(), 'pgoutput'),
		       coalesce(wal_status = 'lost', false), pg_current_wal_insert_lsn()::text
		FROM pg_replication_slots WHERE slot_name = $1`, s.options.Slot).
		Scan(&found.holder, &found.confirmed, &found.foreign, &found.lost, &found.end)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("look up slot %s: %w", s.options.Slot, err)
	}
	return &found, nil
}

// slotKeeper checks the replication slot against the catalog's position.
type slotKeeper struct{ *catalog }

// clear drops a slot that no saved position belongs to, as is left by a run that stopped before its
// first save or whose lake was removed.
func (k slotKeeper) clear(ctx context.Context) error {
	found, err := k.findSlot(ctx, k.control)
	switch {
	case found == nil:
		return err
	case found.foreign:
		return fault.Refuse("slot %s belongs to another database or plugin; set `slot` to another name", k.options.Slot)
	case found.holder != 0:
		return fmt.Errorf("slot %s is in use by server process %d, and this pipeline has saved no position; "+
			"if that is another pipeline, give this one its own `slot`", k.options.Slot, found.holder)
	}
	// The publications are made before the slot, so a slot without them is not of our making.
	var ours bool
	if err := k.control.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", k.publications.insertsOnly()).Scan(&ours); err != nil {
		return fmt.Errorf("look up publication %s: %w", k.publications.insertsOnly(), err)
	}
	if !ours {
		return fault.Refuse("slot %s was made by another program; set `slot` to another name, or drop that slot", k.options.Slot)
	}
	k.log.Warn("The slot exists but this pipeline has saved no position, so it is made anew.", "slot", k.options.Slot)
	if _, err := k.control.Exec(ctx, "SELECT pg_drop_replication_slot($1)", k.options.Slot); err != nil {
		return fmt.Errorf("drop slot %s: %w", k.options.Slot, err)
	}
	return nil
}

// claim makes sure that the slot still holds all that follows the saved position, and ends the
// session of an older run that is using it.
func (k slotKeeper) claim(ctx context.Context) error {
	for {
		found, err := k.require(ctx)
		if err != nil {
			return err
		}
		k.durable.Store(uint64(found.confirmed))
		k.state.DefaultsFrom = cmp.Or(k.state.DefaultsFrom, found.end)
		if found.holder == 0 {
			return nil
		}
		if _, err := k.control.Exec(ctx, "SELECT pg_terminate_backend($1), pg_sleep(0.05)", found.holder); err != nil {
			return fmt.Errorf("take slot %s over from server process %d: %w", k.options.Slot, found.holder, err)
		}
	}
}

// require returns the slot, or a gap if it does not hold all that follows the saved position.
func (k slotKeeper) require(ctx context.Context) (*slot, error) {
	found, err := k.findSlot(ctx, k.control)
	switch {
	case err != nil:
		return nil, err
	case found == nil || found.foreign:
		return nil, k.gap("it does not exist, as after a failover")
	case found.lost:
		return nil, k.gap("the server has removed the log that it held (see max_slot_wal_keep_size)")
	case found.confirmed > k.state.LSN:
		return nil, k.gap(fmt.Sprintf("another client has moved it to %s", found.confirmed))
	case found.end < k.state.LSN:
		return nil, k.gap(fmt.Sprintf("the log ends at %s, as after a restore", found.end))
	}
	return found, nil
}

// snapshot is a view of the database that holds exactly the transactions that committed before lsn.
type snapshot struct {
	name string
	lsn  pglogrepl.LSN
	// exporter must stay open, and idle, for other sessions to join the snapshot.
	exporter *pgconn.PgConn
}

func (s *snapshot) release() { hangUp(s.exporter) }

// createSlot makes the slot, and returns the snapshot at its start. It waits for open transactions to end.
func (s *Source) createSlot(ctx context.Context) (*snapshot, error) {
	name := s.options.Slot
	conn, err := s.connectReplication(ctx)
	if err != nil {
		return nil, err
	}
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn, name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{
		Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT",
	})
	view := &snapshot{name: made.SnapshotName, exporter: conn}
	if err == nil {
		view.lsn, err = pglogrepl.ParseLSN(made.ConsistentPoint)
	}
	if err != nil {
		view.release()
		return nil, fmt.Errorf("create slot %s: %w", name, err)
	}
	return view, nil
}

const beginRepeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

// joinSnapshot begins a transaction that sees an exported snapshot.
func joinSnapshot(ctx context.Context, conn *pgx.Conn, name string) error {
	name, err := conn.PgConn().EscapeString(name)
	if err == nil {
		_, err = conn.Exec(ctx, beginRepeatable+"; SET TRANSACTION SNAPSHOT '"+name+"'")
	}
	if err != nil {
		return fmt.Errorf("join snapshot: %w", err)
	}
	return nil
}
