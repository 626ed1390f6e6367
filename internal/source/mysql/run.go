package mysql

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// run is one call of Run. It takes turns at following the log and at loading tables, and holds that:
//
//  1. Each table's definition is that of the position, so logged rows are decoded as they were written.
//  2. A table is loaded only while the server's definition is the same, and with the position at rest.
//     When it is not the same, the log is followed until it is.
//  3. An upsert table is then sent every change from the position on, those that its load saw too. An
//     append table is sent only those after its one snapshot.
type run struct {
	*remote
	feed source.Feed

	// mu guards the fields below while several goroutines announce or load tables.
	mu        sync.Mutex
	position  binlog.Position
	databases map[string]string
	tables    map[sqlddl.Name]*table
	shadows   map[sqlddl.Name]shadow
	// frozen is the schema of the last checkpoint. Whatever changes the three maps sets it to nil.
	frozen *schema
	// owed says that there is work for a survey or a load.
	owed bool
	// strangers holds the selected tables that have logged rows without being known.
	strangers map[sqlddl.Name]bool

	// nextWatch is when watch is next to look at the server. The fields after it are what it has seen.
	nextWatch  time.Time
	filters    binlog.Status
	applied    *string
	lastWrites map[sqlddl.Name]string
	// heard says that the log has shown a change to any table.
	heard bool
}

// table is a selected table.
type table struct {
	entry
	shape   *change.Shape
	target  source.Handling
	decoder *decoder
	// confirmed says that the definition has been seen to be the server's, and nothing suggests DDL since.
	confirmed bool
	// yields counts the times that its load has given way to another session.
	yields int
}

// Run implements source.Reader.
func (s *Source) Run(ctx context.Context, state []byte, feed source.Feed) error {
	err := s.run(ctx, state, feed)
	if server.Denied(err) {
		return fault.Refuse("%w; check the password, and %s", err, grantRemedy)
	}
	return err
}

func (s *Source) run(ctx context.Context, saved []byte, feed source.Feed) error {
	remote, conn, err := s.reach(ctx)
	if err != nil {
		return err
	}
	r := &run{
		remote: remote, feed: feed, databases: map[string]string{},
		tables: map[sqlddl.Name]*table{}, shadows: map[sqlddl.Name]shadow{}, strangers: map[sqlddl.Name]bool{},
	}
	err = r.start(ctx, conn, saved)
	if conn.Close(); err == nil {
		err = r.announceAll(ctx, r.described())
	}
	if err == nil {
		err = r.with(ctx, func(conn *server.Conn) error { return r.inspectCoverage(ctx, conn) })
	}
	if err == nil && saved == nil {
		err = r.catchUp(ctx)
	}
	for err == nil {
		err = r.follow(ctx)
		if errors.Is(err, binlog.ErrGone) || errors.Is(err, binlog.ErrIncident) || errors.Is(err, binlog.ErrAnonymous) {
			cause := err
			err = r.with(ctx, func(conn *server.Conn) error { return r.skipGap(ctx, conn, cause) })
		}
		if err == nil {
			err = r.catchUp(ctx)
		}
	}
	return err
}

// start checks the server, and sets the position and the schema.
func (r *run) start(ctx context.Context, conn *server.Conn, saved []byte) error {
	if err := check.Unmet(r.settings()); err != nil {
		return err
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
		gap, err = r.namesake(conn, s)
	}
	if gap != nil {
		return r.skipGap(ctx, conn, gap)
	}
	if err != nil {
		return err
	}
	unknown, err := r.list(conn, func(name sqlddl.Name) bool { return r.selects(name) && r.tables[name] == nil })
	r.owed = len(unknown) > 0
	for _, t := range r.tables {
		r.owed = r.owed || t.unfinished()
		if t.Since != nil && s.Server != r.info.ID {
			r.reload(t)
		}
	}
	return err
}

func (r *run) startNow(ctx context.Context, conn *server.Conn) (err error) {
	r.frozen, r.owed = nil, true
	clear(r.databases) // The survey that is now owed asks for them.
	r.position, err = r.log.Now(ctx, conn)
	return err
}

// resumable returns why the server's log cannot continue a saved state, for good or for now.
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

// gapError is the error for changes that cannot be read.
func (r *run) gapError(cause error) error {
	remedy := "set `on_gap: reload`"
	if !r.Snapshot {
		remedy += " and `snapshot: true`"
	}
	return fault.Refuse("%w. To go on, %s, which loads the affected tables again", cause, remedy)
}

// skipGap moves to the end of the log and has every table loaded again, if the settings allow that.
func (r *run) skipGap(ctx context.Context, conn *server.Conn, cause error) error {
	if !r.ReloadOnGap {
		return r.gapError(cause)
	}
	r.Log.Warn("Changes are missing from the binlog, so every table will be loaded again", "cause", cause)
	clear(r.shadows)
	for _, t := range r.tables {
		t.Stale = true
		r.reload(t)
	}
	return r.startNow(ctx, conn)
}

// catchUp does the work that is owed, or as much of it as the position allows.
func (r *run) catchUp(ctx context.Context) error {
	if err := r.survey(ctx); err != nil {
		return err
	}
	if err := r.feed.Save(ctx, r.checkpoint()); err != nil {
		return err
	}
	if err := r.loadAll(ctx); err != nil {
		return err
	}
	for _, t := range r.tables {
		r.owed = r.owed || t.unfinished()
	}
	return nil
}

func (r *run) described() []*table {
	var tables []*table
	for _, t := range r.tables {
		if t.Definition != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// announceAll announces several tables at once, since each may take a round trip to a catalog.
func (r *run) announceAll(ctx context.Context, tables []*table) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.Parallelism)
	for _, t := range tables {
		t.shape = r.shape(t.Name, t.Definition)
		group.Go(func() error {
			target, err := r.feed.Announce(ctx, t.shape)
			if err != nil {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.adopt(t, target)
		})
	}
	return group.Wait()
}

// adopt acts on what the feed says is to become of a table.
func (r *run) adopt(t *table, target source.Handling) error {
	t.target, t.decoder, r.frozen = target, nil, nil
	switch {
	case target.Skip:
		t.Load, t.Since = nil, nil
	case t.Definition.Remote:
		return fault.Refuse("%s: %s; %s", t.Name, remoteProblem, excludeRemedy)
	case t.Definition.Versioned:
		return fault.Refuse("%s: %s; %s", t.Name, versionedProblem, excludeRemedy)
	case target.Reload:
		r.reload(t)
	}
	return nil
}

// reload has a table loaded from nothing.
func (r *run) reload(t *table) {
	if r.Snapshot && !t.target.Skip {
		t.Load, t.Since, r.frozen, r.owed = &bookmark{}, nil, nil, true
	}
}
