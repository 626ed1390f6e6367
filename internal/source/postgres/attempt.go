package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
)

const (
	// ddlPause is how long a chunk waits before it looks again at a table that DDL has locked or changed.
	ddlPause = 100 * time.Millisecond
	// A chunk that DDL is found to wait for at two looks, this far apart, gives way.
	blockingPeriod = time.Second
	// visibleWait bounds how long the log stands still for a snapshot.
	visibleWait = time.Second
)

var (
	errGaveWay = errors.New("it has given way to another session")
	// errMended ends the attempt that has found a parked table readable.
	errMended = errors.New("the table can be read again")
	// errUnsteady says that a table is locked, or has a definition that the log has yet to be followed to.
	errUnsteady = errors.New("DDL is under way")
)

// attempt reads one table, or what is left of it, while its columns and files stay the same. Each chunk is a range of
// pages, and a transaction of its own, so DDL waits for one chunk at most.
//
// An upsert table's chunks have a snapshot each. No row is missed, although rows move between pages:
//
//  1. The log's changes to the table are emitted from some point on, with all their values.
//  2. The transactions that were writing to it then are waited for, and only then is it measured and read.
//  3. So a row is either brought by the log, or stays on its page until that is read. Only a rewrite moves rows
//     with no change in the log, and after one the pages are read from the first.
//
// The chunks of a table that takes each row once share a snapshot, and the log brings the transactions that this lacks.
type attempt struct {
	*layout
	loader *loader
	oid    uint32
	// ctx ends when the attempt is abandoned.
	ctx    context.Context
	cancel context.CancelFunc
	// known is the table's definition in the state. It follows DDL that the lake does not see, such as a new partition.
	known atomic.Pointer[definition]
	// saved is the table's state when the attempt was made.
	saved table
	once  bool

	// The log's goroutine sets these. From when begun is set, it notes in logged the transactions that change the table.
	begun  bool
	logged unseen
	shared *sharedSnapshot

	// until is a position after the last snapshot.
	until pglogrepl.LSN
}

// sharedSnapshot is the one snapshot of a table that takes each row once.
type sharedSnapshot struct {
	name string
	view view
}

func newAttempt(l *loader, oid uint32) *attempt {
	b := l.bindings[oid]
	a := &attempt{layout: b.layout, loader: l, oid: oid, saved: *l.state.Tables[oid], once: b.handling.TakesOnce()}
	a.ctx, a.cancel = context.WithCancel(l.ctx)
	a.known.Store(a.saved.Known)
	return a
}

// post has the log's goroutine do work, unless the attempt is abandoned by then.
func (a *attempt) post(work func() error) {
	a.loader.mailbox.post(func() error {
		if a.ctx.Err() != nil {
			return nil
		}
		return work()
	})
}

// call is post, but waits for the work, and has its error for itself.
func (a *attempt) call(work func() error) error {
	result := make(chan error, 1)
	a.loader.mailbox.post(func() error {
		err := a.ctx.Err()
		if err == nil {
			err = work()
		}
		result <- err
		return nil
	})
	select {
	case err := <-result:
		return err
	case <-a.loader.closed:
		return a.ctx.Err()
	}
}

func (a *attempt) run() error {
	l := a.loader
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
	// A table that cannot be read is found out before its load begins.
	size, err := a.measure()
	if err != nil {
		return err
	}
	if a.saved.Parked {
		return errMended
	}
	first, err := a.begin(size)
	if err != nil {
		return err
	}
	if a.once {
		exporter, err := a.shareSnapshot()
		if err != nil {
			return err
		}
		defer hangUp(exporter)
	}
	size, err = a.measure()
	if err != nil {
		return err
	}
	if err := a.readChunks(size, first); err != nil {
		return err
	}
	return l.asker.use(a.ctx, func(conn *pgx.Conn) (err error) {
		a.until, err = reachableEnd(a.ctx, conn)
		return err
	})
}

// begin returns the first page to read, once every change that the log will not bring is visible.
func (a *attempt) begin(size tableSize) (first int64, err error) {
	l, resumed := a.loader, a.saved.Load != nil
	if resumed {
		first = a.saved.Load.Page
	}
	err = l.feed.BeginLoad(a.ctx, source.Load{Shape: a.shape, Resume: resumed, Unbroken: a.saved.Unbroken, Rows: size.rowsFrom(first)})
	if err != nil {
		return 0, err
	}
	err = a.call(func() error {
		a.begun = true
		a.bookmark(first)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return first, l.awaitWriters(a.ctx, l.asker, a.oid, a.shape.Table)
}

// bookmark records, on the log's goroutine, that the pages before the given one have been emitted.
func (a *attempt) bookmark(page int64) {
	if l := a.loader; !a.once {
		l.state.edit(a.oid, func(t *table) { t.Load = &progress{Page: page} })
		l.feed.Checkpoint(l.checkpoint())
	}
}

// shareSnapshot has the log's goroutine take the snapshot, so that it has all the transactions that were decoded and
// dropped, and is known before the next is. It lasts as long as the connection that is returned.
func (a *attempt) shareSnapshot() (*pgx.Conn, error) {
	exporter, err := a.loader.connect(a.ctx, nil)
	if err != nil {
		return nil, err
	}
	err = a.call(func() error {
		ctx, cancel := context.WithTimeoutCause(a.ctx, visibleWait, errGaveWay)
		defer cancel()
		err := a.logged.await(ctx, a.loader.asker)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if _, err := exporter.Exec(a.ctx, beginRepeatable); err != nil {
			return err
		}
		var shared sharedSnapshot
		err = exporter.QueryRow(a.ctx, "SELECT pg_export_snapshot(), "+viewColumns).Scan(&shared.name, &shared.view.next, &shared.view.open)
		if err == nil {
			a.shared = &shared
		}
		return err
	})
	if err != nil {
		hangUp(exporter)
		return nil, err
	}
	return exporter, nil
}

// measure also fails if the rows cannot be read.
func (a *attempt) measure() (size tableSize, err error) {
	err = a.withTable(a.ctx, func(ctx context.Context, conn *pgx.Conn, def *definition) (err error) {
		err = a.read(ctx, conn, def, " LIMIT 0", nil, nil)
		if err == nil {
			size, err = measure(ctx, conn, def)
		}
		if metDDL(err) {
			return errUnsteady
		}
		return err
	})
	size.scansRanges = size.scansRanges && !a.loader.listsRows
	return size, err
}

func (a *attempt) readChunks(size tableSize, first int64) error {
	l := a.loader
	pages := size.chunkPages(l.chunkPages, l.settings.SnapshotRate, cap(l.turns))
	group, ctx := errgroup.WithContext(a.ctx)
	group.SetLimit(cap(l.turns))
	var chunks load.Chunks[int64]
	for c := range size.chunks(first, pages) {
		if ctx.Err() != nil {
			break
		}
		done := chunks.Add(c.end, c.last)
		group.Go(func() error {
			err := a.withTable(ctx, func(ctx context.Context, conn *pgx.Conn, def *definition) error {
				return a.readChunk(ctx, conn, def, size.where(c))
			})
			if err != nil {
				return err
			}
			done()
			a.post(func() error {
				if page, moved := chunks.Advance(); moved {
					a.bookmark(page)
				}
				return nil
			})
			return nil
		})
	}
	return cmp.Or(group.Wait(), a.ctx.Err())
}

func (a *attempt) readChunk(ctx context.Context, conn *pgx.Conn, def *definition, where string) error {
	window := a.loader.feed.OpenWindow(a.shape.Table)
	defer window.Close()
	if err := a.logged.await(ctx, a.loader.asker); err != nil {
		return err
	}
	out := blocks{layout: a.layout, emit: func(block typed.Block, rows int) error { return window.Emit(ctx, a.shape, block, rows) }}
	err := a.read(ctx, conn, def, where, nil, out.add)
	if metDDL(err) && !out.used { // The query also locks the table's indexes.
		return errUnsteady
	}
	if err != nil {
		return err
	}
	return out.flush()
}

// withTable calls read in a transaction that has locked the table, once that is as the state has it. If DDL has changed
// it, the poller will either bring known up to date or abandon the attempt.
func (a *attempt) withTable(ctx context.Context, read func(context.Context, *pgx.Conn, *definition) error) error {
	for {
		err := a.loader.readers.use(ctx, func(conn *pgx.Conn) error {
			def, err := a.lock(ctx, conn)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			pid := conn.PgConn().PID()
			a.loader.running.Go(func() { cancel(a.awaitBlocked(ctx, pid)) })
			if err := read(ctx, conn, def); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			return nil
		})
		if !errors.Is(err, errUnsteady) {
			return err
		}
		if err := fault.Sleep(ctx, ddlPause); err != nil {
			return err
		}
	}
}

// lock begins a transaction. It asks about the table on another connection, since a shared snapshot hides later DDL.
func (a *attempt) lock(ctx context.Context, conn *pgx.Conn) (*definition, error) {
	var err error
	if a.shared != nil {
		err = joinSnapshot(ctx, conn, a.shared.name)
	} else {
		_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY")
	}
	if err != nil {
		return nil, err
	}
	def := a.known.Load()
	_, err = conn.Exec(ctx, "LOCK TABLE "+def.only()+" IN ACCESS SHARE MODE")
	if metDDL(err) {
		return nil, errUnsteady
	}
	if err != nil {
		return nil, err
	}
	return def, a.loader.asker.use(ctx, func(asker *pgx.Conn) error {
		now, err := a.loader.describe(ctx, asker, a.oid)
		if err == nil && !reflect.DeepEqual(now[a.oid], def) {
			return errUnsteady
		}
		return err
	})
}

// awaitBlocked returns errGaveWay once a server process has kept another waiting for a while. A chunk is soon read
// as a rule, but it lasts for as long as the output takes no rows.
func (a *attempt) awaitBlocked(ctx context.Context, pid uint32) error {
	for blocked := false; ; {
		if err := fault.Sleep(ctx, blockingPeriod); err != nil {
			return err
		}
		before := blocked
		err := a.loader.asker.use(a.ctx, func(conn *pgx.Conn) error {
			const blocks = "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'relation' AND NOT granted AND $1::int = ANY(pg_blocking_pids(pid)))"
			return conn.QueryRow(a.ctx, blocks, pid).Scan(&blocked)
		})
		if err != nil {
			return fmt.Errorf("look for waiting DDL: %w", err)
		}
		if before && blocked {
			return errGaveWay
		}
	}
}
