package postgres

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// controlLockTimeout bounds how long the reader waits behind DDL. It tries again at its next poll.
const controlLockTimeout = "500ms"

// reader is one run. It holds that:
//
//  1. The server is told only of positions that are durable.
//  2. A table's changes are emitted exactly when they commit at or after the snapshot that loaded it.
//  3. The schema changes that the log shows recur at the same place on a replay. Those that only the
//     catalog shows would not, so they are saved before they are made.
//
// It does one thing at a time: the log waits while tables are loaded.
type reader struct {
	*Source
	feed    source.Feed
	log     *slog.Logger
	control *pgx.Conn
	types   *types

	state   state
	routes  map[uint32]*route
	durable atomic.Uint64

	// insertsAlone holds the tables of which the log has said that only their inserts are synced.
	insertsAlone map[uint32]bool

	// sighting is a reading of the catalog that the log has yet to catch up with.
	sighting           *sighting
	nextPoll, nextLoad time.Time
	// snapshotPatience is how long the next attempt at a snapshot waits for open transactions.
	snapshotPatience time.Duration
}

// route is how a table's rows are spelled and what becomes of them.
type route struct {
	*layout
	target source.Handling
	// key is the positions of the target's Identity among the columns.
	key []int
	// forgotten is the last transaction with a row that may be in flight and that toast no longer holds.
	forgotten pglogrepl.LSN
	// warned says that the log has told of values that an audit table lacks.
	warned bool
}

// Run implements source.Reader.
func (s *Source) Run(ctx context.Context, saved []byte, feed source.Feed) error {
	return classify(s.run(ctx, saved, feed))
}

// classify marks the errors of an account or a database that is not as it must be.
func classify(err error) error {
	if hasCode(err, codeDenied, codeBadAccount, codeBadPassword, codeNoDatabase) {
		return fault.Refuse("%w; `dlc-connect check` lists what the account lacks", err)
	}
	return err
}

func (s *Source) run(ctx context.Context, saved []byte, feed source.Feed) error {
	r := &reader{
		Source: s, feed: feed, log: s.settings.Log, snapshotPatience: firstSnapshotPatience,
		routes: map[uint32]*route{}, insertsAlone: map[uint32]bool{},
	}
	var err error
	if saved != nil {
		if r.state, err = parseState(saved); err != nil {
			return err
		}
	}
	if r.control, err = s.connect(ctx, map[string]string{"lock_timeout": controlLockTimeout}); err != nil {
		return err
	}
	defer hangUp(r.control)
	r.types = newTypes(r.control, r.state.Types)
	if err := r.requireServer(ctx); err != nil {
		return err
	}
	if err := r.protectWrites(ctx); err != nil {
		return err
	}

	here, err := readCluster(ctx, r.control)
	if err != nil {
		return err
	}
	if r.state.Slot == s.options.Slot {
		err = r.resume(ctx, here)
	} else {
		err = r.begin(ctx, here)
	}
	if err != nil {
		return err
	}
	return r.stream(ctx)
}

func (r *reader) requireServer(ctx context.Context) error {
	findings, err := checkServer(ctx, r.control)
	if err != nil {
		return err
	}
	return check.Unmet(findings)
}

// begin makes the publications and the slot, and loads the tables from the slot's own snapshot.
func (r *reader) begin(ctx context.Context, here cluster) error {
	if old := r.state.Slot; old != "" {
		r.log.Warn("The slot has a new name, so the input starts afresh. Drop the old slot if it is still there.", "old_slot", old)
	}
	found, err := r.list(ctx, r.control)
	if err != nil {
		return err
	}
	for _, name := range found.unlogged {
		r.log.Warn("An unlogged table is not synced.", "table", name)
	}
	now, err := r.describe(ctx, r.control, found.selected...)
	if err != nil {
		return err
	}
	r.state = state{Version: stateVersion, Slot: r.options.Slot, Cluster: here, Newest: found.newest, Tables: map[uint32]*table{}}
	for oid, def := range now {
		r.state.Tables[oid] = &table{Known: def, Loaded: !r.settings.Snapshot}
	}
	if err := r.announce(ctx); err != nil {
		return err
	}
	if err := r.requireIdentities(now); err != nil {
		return err
	}
	if err := r.clearSlot(ctx); err != nil {
		return err
	}
	if err := r.createPublications(ctx); err != nil {
		return err
	}
	published, err := r.publish(ctx, now)
	if err != nil {
		return err
	}
	snapshot, err := r.createSlot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.release()
	r.state.LSN = snapshot.lsn
	r.durable.Store(uint64(snapshot.lsn))
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.load(ctx, snapshot, published)
}

func (r *reader) resume(ctx context.Context, here cluster) error {
	if here.excludes(r.state.Cluster) {
		return r.gap("they are in the log of another server, whose system identifier is " + r.state.Cluster.System)
	}
	r.state.Cluster = here
	if err := r.claimSlot(ctx); err != nil {
		return err
	}
	r.state.Tables = maps.Clone(r.state.Tables)
	maps.DeleteFunc(r.state.Tables, func(_ uint32, t *table) bool {
		return !r.settings.Tables.Has(t.Known.table(""))
	})
	if err := r.announce(ctx); err != nil {
		return err
	}
	if err := r.takeSteps(ctx); err != nil {
		return err
	}
	return r.reloadFiltered(ctx)
}

func (r *reader) announce(ctx context.Context) error {
	if len(r.state.Tables) == 0 {
		r.log.Warn("No table is selected yet. `tables` is matched against the whole of schema.table.")
	}
	for _, oid := range sortedOIDs(r.state.Tables) {
		l, err := r.layoutOf(ctx, r.state.Tables[oid])
		if err != nil {
			return err
		}
		target, err := r.feed.Announce(ctx, l.shape)
		if err != nil {
			return err
		}
		r.setRoute(oid, l, target)
	}
	return nil
}

func (r *reader) layoutOf(ctx context.Context, t *table) (*layout, error) {
	l, err := newLayout(ctx, r.types, t.Known.table(r.settings.Pipeline), t.columns(), t.Known.Key)
	r.state.Types = r.types.known
	return l, err
}

// setRoute records the feed's answer about a table.
func (r *reader) setRoute(oid uint32, l *layout, target source.Handling) {
	rt := &route{layout: l, target: target}
	for _, name := range target.Identity(l.shape) {
		if i := slices.IndexFunc(l.shape.Fields, func(f change.Field) bool { return f.Name == name }); i >= 0 {
			rt.key = append(rt.key, i)
		}
	}
	r.routes[oid] = rt
	if was := r.state.Tables[oid].Skipped; target.Reload || target.Skip != was {
		r.state.edit(oid, func(t *table) { t.Skipped, t.Loaded = target.Skip, !target.Skip && !r.mayLoad(oid) })
	}
}

// mayLoad holds for a table created since the first run even when snapshots are off: its first rows
// were written before it could be published.
func (r *reader) mayLoad(oid uint32) bool { return r.settings.Snapshot || oid > r.state.Newest }

func (r *reader) checkpoint() source.Checkpoint {
	s := r.state
	return source.Checkpoint{State: s.marshal, Durable: func() { r.durable.Store(uint64(s.LSN)) }}
}

func (r *reader) save(ctx context.Context) error { return r.feed.Save(ctx, r.checkpoint()) }
