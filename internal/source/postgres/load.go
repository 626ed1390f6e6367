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

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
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
	var queue []uint32
	for _, oid := range sortedOIDs(then) {
		if def := then[oid]; def.Membership != 0 && def.sameName(l.state.Tables[oid].Known) {
			steps = append(steps, step{OID: oid, To: def})
			queue = append(queue, oid)
		}
	}
	if err := l.apply(ctx, steps); err != nil {
		return err
	}

	round := &loadRound{catalog: l.catalog, snapshot: snapshot, then: then}
	if err := round.run(ctx, queue); err != nil {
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

// loadRound reads tables from one snapshot. Several connections share the tables, and the chunks of a large one.
type loadRound struct {
	// mu guards the catalog's state and its control connection.
	mu sync.Mutex
	*catalog
	snapshot *snapshot
	// then is the tables as the snapshot has them.
	then definitions
	// idle holds the connections that are not in use. One that has yet to be opened is nil.
	idle chan *pgx.Conn
}

func (l *loadRound) run(ctx context.Context, oids []uint32) error {
	l.idle = make(chan *pgx.Conn, l.options.Parallelism)
	for range cap(l.idle) {
		l.idle <- nil
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, oid := range oids {
		conn := <-l.idle
		group.Go(func() error {
			if err := l.inSnapshot(ctx, conn, func(conn *pgx.Conn) error { return l.copy(ctx, conn, oid) }); err != nil {
				return fmt.Errorf("load %s: %w", l.then[oid].table("").Qualified(), err)
			}
			return nil
		})
	}
	err := group.Wait()
	for range cap(l.idle) {
		if conn := <-l.idle; conn != nil {
			hangUp(conn)
		}
	}
	return err
}

// inSnapshot calls read within a transaction, whose locks go as soon as it returns. It then gives the connection back.
func (l *loadRound) inSnapshot(ctx context.Context, conn *pgx.Conn, read func(*pgx.Conn) error) (err error) {
	defer func() { l.idle <- conn }()
	if conn == nil {
		conn, err = l.connect(ctx, loadSettings)
		if err != nil {
			return err
		}
	}
	if err := l.snapshot.join(ctx, conn); err != nil {
		return err
	}
	if err := read(conn); err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "ROLLBACK")
	return err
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
	if steady, err := l.lock(ctx, conn, oid); !steady {
		return err
	}
	def, b := l.then[oid], l.bindings[oid]
	size, err := measure(ctx, conn, def)
	if err != nil {
		return err
	}
	if err := l.feed.BeginLoad(ctx, source.Load{Shape: b.shape, Rows: size.rows}); err != nil {
		return err
	}
	if err := l.copyChunks(ctx, conn, oid, size.chunks(l.chunkPages)); err != nil {
		return err
	}
	l.feed.EndLoad(b.shape.Table)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.put(oid, &table{Known: def, Loaded: true, From: l.snapshot.lsn})
	l.feed.Checkpoint(l.checkpoint())
	return nil
}

// copyChunks reads a table on the connection that has locked it, and on any others that become idle.
func (l *loadRound) copyChunks(ctx context.Context, conn *pgx.Conn, oid uint32, chunks []chunk) error {
	def, b := l.then[oid], l.bindings[oid]
	queue := make(chan chunk, len(chunks))
	for _, c := range chunks {
		queue <- c
	}
	close(queue)
	// A failure elsewhere in the table ends a query, and so closes its connection. The whole round fails then.
	group, ctx := errgroup.WithContext(ctx)
	work := func(conn *pgx.Conn) error {
		out := blocks{layout: b.layout, emit: func(block typed.Block, rows int) error {
			return l.feed.EmitLoad(ctx, b.shape, block, rows)
		}}
		for c := range queue {
			if err := b.read(ctx, conn, def, c.where(), nil, out.add); err != nil {
				return err
			}
		}
		return out.flush()
	}
	help := func(conn *pgx.Conn) error {
		// Waiting DDL would keep this lock back, and itself waits for the first connection.
		_, err := conn.Exec(ctx, "LOCK TABLE "+def.only()+" IN ACCESS SHARE MODE NOWAIT")
		if err == nil {
			return work(conn)
		}
		if metDDL(err) {
			return nil
		}
		return err
	}
	taken := make(chan struct{})
	for range min(cap(l.idle), len(chunks)) - 1 {
		group.Go(func() error {
			select {
			case other := <-l.idle:
				return l.inSnapshot(ctx, other, help)
			case <-taken:
				return nil
			}
		})
	}
	group.Go(func() error {
		defer close(taken)
		return work(conn)
	})
	return group.Wait()
}
