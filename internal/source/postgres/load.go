package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// firstSnapshotWait doubles with each attempt that an open transaction outlasts.
const firstSnapshotWait = 2 * time.Second

// loader loads the tables that await it, each from a snapshot whose position in the log is known.
type loader struct {
	*catalog
	// nextLoad is when a load that was put off is tried again.
	nextLoad time.Time
	// snapshotWait is how long the next attempt at a snapshot waits for open transactions.
	snapshotWait time.Duration
}

// loadLater loads those of the given tables that await it from a new snapshot. The log waits meanwhile,
// so if open transactions hold the snapshot up, the load is put off.
func (l *loader) loadLater(ctx context.Context, oids []uint32) error {
	if time.Now().Before(l.nextLoad) || !slices.ContainsFunc(oids, l.awaitsLoad) {
		return nil
	}
	// A load numbers a table's changes anew, so no run may start from a state that predates the need for it.
	if err := l.save(ctx); err != nil {
		return err
	}
	// The snapshot is that of a temporary slot. A plain one has no position in the log, and would miss what open
	// transactions wrote before their table was published.
	snapshot, err := l.createSlot(ctx, l.options.Slot+"_"+strings.ToLower(rand.Text()[:8]), true, l.snapshotWait)
	if hasCode(err, codeLockTimeout) {
		l.log.Warn("A load is put off until the server's open transactions end.", "waited", l.snapshotWait)
		l.snapshotWait = min(2*l.snapshotWait, time.Minute)
		l.nextLoad = time.Now().Add(l.snapshotWait)
		return nil
	}
	if err != nil {
		return err
	}
	defer snapshot.release()
	l.snapshotWait = firstSnapshotWait
	return l.load(ctx, snapshot, oids)
}

func (l *loader) awaitsLoad(oid uint32) bool {
	t := l.state.Tables[oid]
	return t != nil && t.awaitsLoad()
}

// load reads those of the given tables that await it. They were published before the snapshot was taken.
// One that DDL has changed since is left waiting.
func (l *loader) load(ctx context.Context, snapshot *snapshot, oids []uint32) error {
	then, err := l.describeAt(ctx, snapshot, slices.DeleteFunc(slices.Clone(oids), func(oid uint32) bool { return !l.awaitsLoad(oid) }))
	if err != nil {
		return err
	}
	var steps []step
	queue := make(chan uint32, len(then))
	for _, oid := range sortedOIDs(then) {
		if def := then[oid]; def.Membership != 0 && def.sameName(l.state.Tables[oid].Known) {
			steps = append(steps, step{OID: oid, To: def})
			queue <- oid
		}
	}
	close(queue)
	if err := l.apply(ctx, steps); err != nil {
		return err
	}

	round := &loadRound{catalog: l.catalog, snapshot: snapshot, then: then}
	group, groupCtx := errgroup.WithContext(ctx)
	for range min(l.options.Parallelism, len(steps)) {
		group.Go(func() error { return round.work(groupCtx, queue) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.save(ctx)
}

func (l *loader) describeAt(ctx context.Context, snapshot *snapshot, oids []uint32) (definitions, error) {
	if err := snapshot.join(ctx, l.control); err != nil {
		return nil, err
	}
	then, err := l.describe(ctx, l.control, oids...)
	if err == nil {
		_, err = l.control.Exec(ctx, "COMMIT")
	}
	return then, err
}

// loadRound reads tables from one snapshot, several at once.
type loadRound struct {
	// mu guards the catalog's state and its control connection.
	mu sync.Mutex
	*catalog
	snapshot *snapshot
	// then is the tables as the snapshot has them.
	then definitions
}

func (l *loadRound) work(ctx context.Context, queue <-chan uint32) error {
	conn, err := l.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	for oid := range queue {
		// A transaction for each table, so that its lock goes as soon as it has been read.
		if err := l.snapshot.join(ctx, conn); err != nil {
			return err
		}
		steady, err := l.lock(ctx, conn, oid)
		if steady {
			err = l.copy(ctx, conn, oid)
		}
		if err == nil {
			_, err = conn.Exec(ctx, "ROLLBACK")
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", l.then[oid].table("").Qualified(), err)
		}
	}
	return nil
}

// lock keeps DDL off a table, and reports whether it is still as the snapshot has it. A table that was
// rewritten since would look empty.
func (l *loadRound) lock(ctx context.Context, conn *pgx.Conn, oid uint32) (steady bool, err error) {
	if _, err := conn.Exec(ctx, "LOCK TABLE "+l.then[oid].only()+" IN ACCESS SHARE MODE"); metDDL(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, err := l.latest(ctx, oid)
	return reflect.DeepEqual(now, l.then[oid]), err
}

func (l *loadRound) copy(ctx context.Context, conn *pgx.Conn, oid uint32) error {
	def, b := l.then[oid], l.bindings[oid]
	parts := make([]uint32, len(def.Parts))
	for i, p := range def.Parts {
		parts[i] = p.OID
	}
	load := source.Load{Shape: b.shape}
	err := conn.QueryRow(ctx, `SELECT coalesce(sum(reltuples::int8), 0)::int8 FROM pg_class
		WHERE oid = ANY($1) AND relkind = 'r' AND reltuples > 0`, parts).Scan(&load.Rows)
	if err != nil {
		return err
	}
	if err := l.feed.BeginLoad(ctx, load); err != nil {
		return err
	}
	err = b.read(ctx, conn, def, "", nil, func(row []byte) error {
		return l.feed.Emit(ctx, change.Change{Op: change.Load, Shape: b.shape, Row: row})
	})
	if err != nil {
		return err
	}
	l.feed.EndLoad(b.shape.Table)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.put(oid, &table{Known: def, Loaded: true, From: l.snapshot.lsn})
	l.feed.Checkpoint(l.checkpoint())
	return nil
}
