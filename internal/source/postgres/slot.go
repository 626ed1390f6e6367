package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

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

// clearSlot drops a slot that no saved position belongs to, as is left by a run that stopped before its
// first save or whose lake was removed.
func (r *reader) clearSlot(ctx context.Context) error {
	found, err := r.findSlot(ctx, r.control)
	switch {
	case found == nil:
		return err
	case found.foreign:
		return fault.Refuse("slot %s belongs to another database or plugin; set `slot` to another name", r.options.Slot)
	case found.holder != 0:
		return fmt.Errorf("slot %s is in use by server process %d, and this pipeline has saved no position; "+
			"if that is another pipeline, give this one its own `slot`", r.options.Slot, found.holder)
	}
	// The publications are made before the slot, so a slot without them is not of our making.
	var ours bool
	if err := r.control.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", r.insertsOnly()).Scan(&ours); err != nil {
		return fmt.Errorf("look up publication %s: %w", r.insertsOnly(), err)
	}
	if !ours {
		return fault.Refuse("slot %s was made by another program; set `slot` to another name, or drop that slot", r.options.Slot)
	}
	r.log.Warn("The slot exists but this pipeline has saved no position, so it is made anew.", "slot", r.options.Slot)
	if _, err := r.control.Exec(ctx, "SELECT pg_drop_replication_slot($1)", r.options.Slot); err != nil {
		return fmt.Errorf("drop slot %s: %w", r.options.Slot, err)
	}
	return nil
}

// claimSlot makes sure that the slot still holds all that follows the saved position, and ends the
// session of an older run that is using it.
func (r *reader) claimSlot(ctx context.Context) error {
	for {
		found, err := r.requireSlot(ctx)
		if err != nil {
			return err
		}
		r.durable.Store(uint64(found.confirmed))
		if found.holder == 0 {
			return nil
		}
		if _, err := r.control.Exec(ctx, "SELECT pg_terminate_backend($1), pg_sleep(0.05)", found.holder); err != nil {
			return fmt.Errorf("take slot %s over from server process %d: %w", r.options.Slot, found.holder, err)
		}
	}
}

func (r *reader) requireSlot(ctx context.Context) (*slot, error) {
	found, err := r.findSlot(ctx, r.control)
	switch {
	case err != nil:
		return nil, err
	case found == nil || found.foreign:
		return nil, r.gap("it does not exist, as after a failover")
	case found.lost:
		return nil, r.gap("the server has removed the log that it held (see max_slot_wal_keep_size)")
	case found.confirmed > r.state.LSN:
		return nil, r.gap(fmt.Sprintf("another client has moved it to %s", found.confirmed))
	case found.end < r.state.LSN:
		return nil, r.gap(fmt.Sprintf("the log ends at %s, as after a restore", found.end))
	}
	return found, nil
}

func (r *reader) gap(why string) error {
	return fault.Refuse("slot %s cannot give the changes since %s: %s; set `slot` to a new name to load every table afresh",
		r.options.Slot, r.state.LSN, why)
}

// snapshot is a view of the database that holds exactly the transactions that committed before lsn.
type snapshot struct {
	name string
	lsn  pglogrepl.LSN
	// exporter must stay open, and idle, for other sessions to join the snapshot.
	exporter *pgconn.PgConn
}

func (s *snapshot) release() { hangUp(s.exporter) }

func (r *reader) createSlot(ctx context.Context) (*snapshot, error) {
	r.log.Info("Creating the replication slot, which waits for open transactions to end.", "slot", r.options.Slot)
	return r.export(ctx, r.options.Slot, false, 0)
}

// laterSnapshot uses a temporary slot. A plain snapshot would not do: it has no position in the log, and
// it misses what open transactions wrote before their table was published.
func (r *reader) laterSnapshot(ctx context.Context) (*snapshot, error) {
	return r.export(ctx, r.options.Slot+"_"+strings.ToLower(rand.Text()[:8]), true, r.snapshotPatience)
}

func (r *reader) export(ctx context.Context, name string, temporary bool, patience time.Duration) (*snapshot, error) {
	conn, err := r.connectReplication(ctx, patience)
	if err != nil {
		return nil, err
	}
	made, err := pglogrepl.CreateReplicationSlot(ctx, conn, name, "pgoutput", pglogrepl.CreateReplicationSlotOptions{
		Temporary: temporary, Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT",
	})
	s := &snapshot{name: made.SnapshotName, exporter: conn}
	if err == nil {
		s.lsn, err = pglogrepl.ParseLSN(made.ConsistentPoint)
	}
	if err != nil {
		s.release()
		return nil, fmt.Errorf("create slot %s: %w", name, err)
	}
	return s, nil
}

// join begins a transaction that sees the snapshot.
func (s *snapshot) join(ctx context.Context, conn *pgx.Conn) error {
	name, err := conn.PgConn().EscapeString(s.name)
	if err == nil {
		_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '"+name+"'")
	}
	if err != nil {
		return fmt.Errorf("join snapshot: %w", err)
	}
	return nil
}
