package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
)

// The catalog is polled every pollInterval, or less often if that would take more than one part in
// pollShare of the time.
const (
	pollInterval = time.Second
	pollShare    = 20
)

// poller follows the DDL that the log does not show, in these steps:
//
//  1. It reads the server's catalog. If that differs from the state, it keeps the reading as an observation.
//  2. It waits until the log has been read up to the moment of that reading, since the changes before then were made
//     under the older definitions.
//  3. It turns the differences into steps, which the catalog saves and makes.
//  4. It has the tables loaded that then need it.
type poller struct {
	*catalog
	publisher *publisher
	loader    *loader
	// observation is nil unless step 2 is under way.
	observation *observation
	nextPoll    time.Time
}

// observation is a reading of the server's catalog that differs from the state.
type observation struct {
	now definitions
	// tables and from are the state when the catalog was read, and until is where the log ended then.
	tables map[uint32]*table
	from   pglogrepl.LSN
	until  pglogrepl.LSN
}

// tick is called between transactions. It acts on an observation that the log has reached, and polls when that is due.
func (p *poller) tick(ctx context.Context) error {
	if s := p.observation; s != nil && p.state.LSN >= s.until {
		p.observation = nil
		if err := p.actOn(ctx, s); err != nil {
			return err
		}
		if p.state.awaitsLoad() {
			return p.poll(ctx)
		}
	}
	// All DDL writes to the log, so an idle server is not polled.
	if time.Now().Before(p.nextPoll) || p.state.Followed == p.state.LSN && !p.state.awaitsLoad() {
		return nil
	}
	return p.poll(ctx)
}

// poll reads the server's catalog, mends the publications, and starts the loads that are due.
func (p *poller) poll(ctx context.Context) error {
	started := time.Now()
	found, err := p.describeSelected(ctx, p.control)
	if err != nil {
		return err
	}
	now := found.tables
	p.nextPoll = time.Now().Add(max(pollInterval, pollShare*time.Since(started)))
	published, err := p.publisher.publish(ctx, now)
	if err != nil {
		return err
	}
	unfit, err := p.publisher.parkUnfit(now)
	if err != nil {
		return err
	}

	switch {
	case p.observation != nil:
	case p.state.matches(now):
		if p.allPublished(published) {
			p.markFollowed(p.state.LSN)
		}
	default:
		p.observation = &observation{now: now, tables: p.state.Tables, from: p.state.LSN}
		p.observation.until, err = endOfLog(ctx, p.control)
		if err != nil {
			return err
		}
	}
	p.loader.schedule(slices.DeleteFunc(published, func(oid uint32) bool { return unfit[oid] || !p.state.Tables[oid].matches(now[oid]) }))
	return nil
}

// allPublished reports whether the given tables, which are sorted, are all that are synced and not parked.
func (p *poller) allPublished(published []uint32) bool {
	for oid, t := range p.state.Tables {
		if _, found := slices.BinarySearch(published, oid); !found && !t.Skipped && !t.Parked {
			return false
		}
	}
	return true
}

// markFollowed records that the state reflects all DDL before a position.
func (p *poller) markFollowed(lsn pglogrepl.LSN) {
	p.state.Followed = lsn
	p.feed.Checkpoint(p.checkpoint())
}

// actOn takes the state to what an observation showed: drops first, as they free names, and creations last.
func (p *poller) actOn(ctx context.Context, s *observation) error {
	var drops, alters, creates []step
	complete := true
	// A table that the log or a load has changed since may be newer than the observation, and waits for the next.
	changedSince := func(oid uint32) bool { return p.state.Tables[oid] != s.tables[oid] }
	// nameTaken reports whether the state gives a definition's name to a table that still exists and that by accepts.
	nameTaken := func(def *definition, by func(oid uint32) bool) bool {
		for oid, t := range p.state.Tables {
			if t.Known.sameName(def) && s.now[oid] != nil && by(oid) {
				return true
			}
		}
		return false
	}
	create := func(oid uint32) {
		if nameTaken(s.now[oid], changedSince) {
			complete = false
			return
		}
		creates = append(creates, step{OID: oid, To: s.now[oid]})
	}

	for _, oid := range sortedOIDs(p.state.Tables) {
		switch t, def := p.state.Tables[oid], s.now[oid]; {
		case def == nil:
			drops = append(drops, step{OID: oid})
		case t.matches(def):
		case changedSince(oid):
			complete = false
		case nameTaken(def, func(other uint32) bool { return other != oid }):
			// Tables that swap names cannot be renamed one after the other.
			drops = append(drops, step{OID: oid})
			create(oid)
		default:
			alter, err := p.stepTo(ctx, oid, def)
			if metDDL(err) {
				complete = false
				continue
			}
			if err != nil {
				return err
			}
			alters = append(alters, alter)
		}
	}
	for _, oid := range sortedOIDs(s.now) {
		if p.state.Tables[oid] == nil {
			create(oid)
		}
	}
	if err := p.apply(ctx, slices.Concat(drops, alters, creates)); err != nil {
		return err
	}
	if complete {
		p.markFollowed(s.from)
	}
	return nil
}

// stepTo returns the step that takes a table to a definition, with what the DDL did to its existing rows.
func (p *poller) stepTo(ctx context.Context, oid uint32, def *definition) (step, error) {
	t, s := p.state.Tables[oid], step{OID: oid, To: def}
	if !p.hasRows(oid) {
		return s, nil
	}
	// An append table keeps rows that the source removes, and a reload would cost it that history.
	keeps := p.bindings[oid].handling.Append
	s.Filled = filledColumns(t, def, keeps || !p.settings.Snapshot)
	s.Lossless = lossless(t, def.Columns, def)
	after, _ := t.withColumns(def.Columns)
	var err error
	s.Constants, err = p.constants(ctx, oid, def.Columns, after.Doubted)
	if err != nil {
		return s, err
	}
	gained, err := gainedRows(ctx, p.control, t, def)
	if err != nil {
		return s, err
	}
	unpublished, err := wasUnpublished(ctx, p.control, t, def)
	s.Rewritten = gained || unpublished || !keeps && lostRows(t, def) || p.sharedUnseen(oid, def)
	return s, err
}
