package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// run is one call of Run. It follows the log and loads tables beside it, and holds that:
//
//  1. Only the holder of the catalog's turn touches the catalog, or sends the feed anything but loaded rows. The
//     follower holds it through each transaction, so a loader that has it stands between two.
//  2. A table is loaded only while the server's definition is the same as the catalog's. When it is not, DDL has
//     come since the position, and the load waits for the log to bring it.
//  3. An upsert table is sent every change from its load's beginning on, also those that the load sees. An append
//     table is sent only those after its one snapshot.
type run struct {
	*catalog
	monitor *monitor
	// overlapEnd, after a start by time, is the end of the transactions that are read though they may have come before it.
	overlapEnd binlog.Offset
}

// Run implements source.Reader.
func (s *Source) Run(ctx context.Context, state []byte, feed source.Feed) error {
	return refuseDenied(s.run(ctx, state, feed))
}

func (s *Source) run(ctx context.Context, saved []byte, feed source.Feed) error {
	remote, conn, err := s.reach(ctx)
	if err != nil {
		return err
	}
	c := &catalog{
		remote: remote, feed: feed, turn: make(chan struct{}, 1), databases: map[string]string{},
		tables: map[sqlddl.Name]*table{}, shadows: shadows{}, unknown: map[sqlddl.Name]bool{},
	}
	c.turn <- struct{}{}
	r := &run{catalog: c, monitor: &monitor{catalog: c}}
	err = r.start(ctx, conn, saved)
	conn.Close()
	if err == nil {
		err = r.announceAll(ctx, r.sorted(func(t *table) bool { return t.Definition != nil }))
	}
	if err == nil {
		err = r.checkOverlap(ctx)
	}
	if err == nil {
		err = r.with(ctx, func(conn *server.Conn) error { return r.monitor.inspectCoverage(ctx, conn) })
	}
	// At the first start and after a gap, the position is the end of the log or the user's choice.
	for moved := saved == nil; err == nil; moved = true {
		if moved {
			err = r.discover(ctx)
		}
		if err == nil {
			err = follow(ctx, c, r.monitor, moved)
		}
		if errors.Is(err, binlog.ErrGone) || errors.Is(err, binlog.ErrIncident) || errors.Is(err, binlog.ErrAnonymous) {
			cause := err
			err = r.with(ctx, func(conn *server.Conn) error { return r.skipGap(ctx, conn, cause) })
		}
	}
	return err
}

// start checks the server, and sets the position and the schema.
func (r *run) start(ctx context.Context, conn *server.Conn, saved []byte) error {
	if err := check.Unmet(checker{r.remote}.settings()); err != nil {
		return err
	}
	if saved == nil && r.StartFrom.given() {
		return r.takeOver(ctx, conn)
	}
	if saved == nil {
		return r.startNow(ctx, conn)
	}
	s, err := parseState(saved)
	if err != nil {
		return err
	}
	r.restore(s)
	now, err := r.log.Now(ctx, conn)
	if err != nil {
		return err
	}
	gap, err := r.resumable(s, now)
	if gap == nil && err == nil {
		gap, err = recognizer{r.remote, conn}.otherInstance(s)
	}
	if gap != nil {
		return r.skipGap(ctx, conn, gap)
	}
	if err != nil {
		return err
	}
	unknown, err := r.list(conn, r.lacks)
	r.pending = len(unknown) > 0
	for _, t := range r.tables {
		r.pending = r.pending || t.unfinished()
		if t.Since != nil && s.Server != r.info.ID {
			r.reload(t)
		}
	}
	return err
}

// startNow moves the position to the end of the log.
func (r *run) startNow(ctx context.Context, conn *server.Conn) (err error) {
	r.cached = nil
	r.pending = true
	clear(r.databases) // Discovery asks the server for them.
	r.position, err = r.log.Now(ctx, conn)
	return err
}

// resumable tells whether the server's log continues a saved state. It returns a gap if it never will, and an
// error if it may later.
func (r *run) resumable(s state, now binlog.Position) (gap, err error) {
	gtids, same := s.Position.GTIDs, s.Server == r.info.ID
	switch {
	case gtids.Used() && !gtids.SameKind(now.GTIDs):
		return errors.New("the saved position is a set of GTIDs that this server does not use"), nil
	case gtids.Empty() && !same:
		return fmt.Errorf("the saved position %s is in the files of server %s, but this is server %s, "+
			"and only GTIDs carry over a failover", s.Position.Offset, s.Server, r.info.ID), nil
	}
	reached, err := now.Reached(s.Position)
	switch {
	case reached || err != nil:
		return nil, err
	case !same && r.info.Variables["read_only"] != "OFF":
		return nil, errors.New("this replica has yet to apply transactions that were read from another server")
	}
	return errors.New("the server lacks transactions that have been read: it was restored, or its binlog was reset"), nil
}

// skipGap moves to the end of the log and has every table loaded again, if the settings allow that.
func (r *run) skipGap(ctx context.Context, conn *server.Conn, cause error) error {
	if !r.ReloadOnGap {
		return r.gapError(cause)
	}
	r.Log.Warn("Changes are missing from the binlog, so every table will be loaded again", "cause", cause)
	clear(r.shadows)
	for _, t := range r.tables {
		t.Stale, t.retryAt = true, time.Time{}
		r.reload(t)
	}
	return r.startNow(ctx, conn)
}

// discover describes the tables before the log is read, and saves the state that their loads wait for.
func (r *run) discover(ctx context.Context) error {
	if err := (discovery{r.catalog}).run(ctx); err != nil {
		return err
	}
	return r.save(ctx)
}
