package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// controlLockTimeout bounds how long the reader waits behind DDL. It tries again at its next poll.
const controlLockTimeout = "500ms"

// reader is one call of Run. Its goroutine opens the slot, and then reads the log.
type reader struct {
	*catalog
	slot      slotKeeper
	publisher *publisher
}

// Run implements source.Reader.
func (s *Source) Run(ctx context.Context, saved []byte, feed source.Feed) error {
	err := s.run(ctx, saved, feed)
	if !hasCode(err, codeNoRoom) {
		return classify(err)
	}
	if s.parallelism() == 1 {
		return fmt.Errorf("%w; the input needs 2 connections, and up to 5 while it loads: raise the limit", err)
	}
	s.refusals.Add(1)
	return fmt.Errorf("%w; loads go on with fewer connections", err)
}

// classify turns the error of a wrong account or database into a refusal, and leaves other errors as they are.
func classify(err error) error {
	if hasCode(err, codeDenied, codeBadAccount, codeBadPassword, codeNoDatabase) {
		return fault.Refuse("%w; `dlc-connect check` lists what the account lacks", err)
	}
	return err
}

func (s *Source) run(ctx context.Context, saved []byte, feed source.Feed) error {
	c := &catalog{
		Source: s, feed: feed, log: s.settings.Log,
		bindings: map[uint32]*binding{}, attempts: map[uint32]*attempt{}, rests: map[uint32]rest{},
	}
	r := &reader{
		catalog:   c,
		slot:      slotKeeper{c},
		publisher: &publisher{catalog: c, warned: map[uint32]bool{}},
	}
	var err error
	if saved != nil {
		r.state, err = parseState(saved)
		if err != nil {
			return err
		}
	}
	r.control, err = s.connect(ctx, map[string]string{"lock_timeout": controlLockTimeout})
	if err != nil {
		return err
	}
	defer hangUp(r.control)
	r.types = &types{conn: r.control, known: r.state.Types}
	findings, err := checkServer(ctx, r.control)
	if err != nil {
		return err
	}
	if err := check.Unmet(findings); err != nil {
		return err
	}
	if err := protectWrites(ctx, r.control, r.log); err != nil {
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
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	loader := newLoader(ctx, fail, c)
	defer loader.close()
	err = follow(ctx, c, &poller{catalog: c, publisher: r.publisher, loader: loader})
	return cmp.Or(context.Cause(ctx), err)
}

// begin makes the publications and the slot.
func (r *reader) begin(ctx context.Context, here cluster) error {
	if old := r.state.Slot; old != "" {
		r.log.Warn("The slot has a new name, so the input starts afresh. Drop the old slot if it is still there.", "old_slot", old)
	}
	found, err := r.describeSelected(ctx, r.control)
	if err != nil {
		return err
	}
	for _, name := range found.unlogged {
		r.log.Warn("An unlogged table is not synced.", "table", name)
	}
	r.state = state{Version: stateVersion, Slot: r.options.Slot, Cluster: here, Newest: found.newest, Tables: map[uint32]*table{}}
	for oid, def := range found.tables {
		r.state.Tables[oid] = &table{Known: def, Loaded: !r.settings.Snapshot}
	}
	if err := r.announce(ctx); err != nil {
		return err
	}
	if _, err := r.publisher.parkUnfit(found.tables); err != nil {
		return err
	}
	if err := r.slot.clear(ctx); err != nil {
		return err
	}
	if err := r.publisher.createPublications(ctx); err != nil {
		return err
	}
	published, err := r.publisher.publish(ctx, found.tables)
	if err != nil {
		return err
	}
	r.log.Info("Creating the replication slot, which waits for open transactions to end.", "slot", r.options.Slot)
	snapshot, err := r.createSlot(ctx)
	if err != nil {
		return err
	}
	defer snapshot.release()
	r.state.LSN, r.state.DefaultsFrom = snapshot.lsn, snapshot.lsn
	r.durable.Store(uint64(snapshot.lsn))
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.describeAt(ctx, snapshot, slices.DeleteFunc(published, func(oid uint32) bool { return r.state.Tables[oid].Loaded }))
}

// describeAt takes tables to their definitions at the slot's start, so that their loads need not wait for a poll to.
func (r *reader) describeAt(ctx context.Context, snapshot *snapshot, oids []uint32) error {
	if err := joinSnapshot(ctx, r.control, snapshot.name); err != nil {
		return err
	}
	then, err := r.describe(ctx, r.control, oids...)
	if err != nil {
		return err
	}
	if _, err := r.control.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	var steps []step
	for _, oid := range sortedOIDs(then) {
		if def := then[oid]; def.sameName(r.state.Tables[oid].Known) {
			steps = append(steps, step{OID: oid, To: def})
		}
	}
	return r.apply(ctx, steps)
}

// resume takes the slot over, and goes on from the saved state.
func (r *reader) resume(ctx context.Context, here cluster) error {
	if here.excludes(r.state.Cluster) {
		return r.gap("they are in the log of another server, whose system identifier is " + r.state.Cluster.System)
	}
	r.state.Cluster = here
	if err := r.slot.claim(ctx); err != nil {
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
	if err := r.reloadFiltered(ctx); err != nil || !r.state.awaitsLoad() {
		return err
	}
	return r.save(ctx)
}

// reloadFiltered has those tables loaded again that processors may filter and that have been given their full
// identity since the saved position. The changes in between would stop the pipeline once more.
func (r *reader) reloadFiltered(ctx context.Context) error {
	var exposed []uint32
	for oid, b := range r.bindings {
		t := r.state.Tables[oid]
		if b.handling.OldRows && !b.handling.Append && t.Loaded && !t.Known.logsOldRows() && r.mayLoad(oid) {
			exposed = append(exposed, oid)
		}
	}
	if exposed == nil || r.options.IgnoreDrops {
		return nil
	}
	now, err := r.describe(ctx, r.control, exposed...)
	for oid, def := range now {
		if def.logsOldRows() {
			r.log.Info("The log now holds a table's old rows, which the processors may need, so it will be loaded again.",
				"table", def.table("").Qualified())
			r.reload(oid)
		}
	}
	return err
}
