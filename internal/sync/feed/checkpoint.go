package feed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

const (
	// savePeriod bounds how much is read again after a crash.
	savePeriod = time.Second
	// idleSaves is how many periods pass between saves, and looks for a newer process, while no row moves.
	idleSaves = 5
	// reminder is how often a save that keeps failing is logged again.
	reminder = 5 * time.Minute
)

// errEncode stops the feed. A refusal by the catalog does not: saving is tried again until a person has mended it.
var errEncode = errors.New("encode the position")

// checkpoint is the reader's, with the positions of the streams that have changed since the one before it.
type checkpoint struct {
	source.Checkpoint
	// serial counts the checkpoints of this process.
	serial    uint64
	positions map[*numbering]position
}

func (c checkpoint) positionOf(n *numbering) position {
	if at, changed := c.positions[n]; changed {
		return at
	}
	return n.saved
}

// checkpoints takes each of the reader's checkpoints through three steps:
//
//  1. It is added. It rides on the newest batch, where it replaces any earlier one.
//  2. It is reached when that batch is retired, or at once if there is none. All rows before it are now stored.
//  3. It is durable once keepSaving has stored it, or a later one.
type checkpoints struct {
	*shared
	tables  *tables
	batcher *batcher
	window  *window
	store   progress.Store

	// latest is the last that was added. The positions of reached are all those that are not yet saved.
	latest, reached checkpoint
	// durable is the serial of the last saved checkpoint, and wanted of the last that someone waits for.
	durable, wanted uint64
	// hurry has keepSaving save at once.
	hurry chan struct{}
	// stored is the last state saved. Only the goroutine that saves uses it.
	stored []byte
}

func newCheckpoints(s *shared, ts *tables, b *batcher, w *window) *checkpoints {
	reached := checkpoint{positions: map[*numbering]position{}}
	return &checkpoints{shared: s, tables: ts, batcher: b, window: w, reached: reached, hurry: make(chan struct{}, 1)}
}

// resume has the state that the first run starts from stand for a checkpoint, so that amend has one to repeat.
func (cs *checkpoints) resume(reader []byte) {
	if reader != nil {
		cs.latest.State = func() ([]byte, error) { return reader, nil }
	}
}

func (cs *checkpoints) add(c source.Checkpoint) {
	cs.tables.checkpoint(cs.place(c).positions)
	cs.batcher.endTransaction()
}

// place makes a checkpoint the latest, and returns where it waits to be reached.
func (cs *checkpoints) place(c source.Checkpoint) *checkpoint {
	cs.latest.Checkpoint = c
	cs.latest.serial++
	into := &cs.reached
	if n := len(cs.window.batches); n > 0 {
		newest := cs.window.batches[n-1]
		if newest.checkpoint == nil {
			newest.checkpoint = &checkpoint{positions: map[*numbering]position{}}
		}
		into = newest.checkpoint
	}
	into.Checkpoint, into.serial = c, cs.latest.serial
	return into
}

// amend repeats the latest checkpoint with what a table now owes, which cannot wait for the reader's next. To owe a
// reload from an earlier point of the log does no harm. With no checkpoint at all, a restart loads every table anyway.
func (cs *checkpoints) amend(t *table) {
	if cs.latest.State == nil {
		return
	}
	at := &t.checkpointed
	at.Owed, at.Request = cmp.Or(t.position.Owed, at.Owed), t.position.Request
	at.Frozen = at.Frozen || t.position.Frozen
	cs.place(cs.latest.Checkpoint).positions[&t.numbering] = *at
}

func (cs *checkpoints) reach(c *checkpoint) {
	cs.reached.Checkpoint, cs.reached.serial = c.Checkpoint, c.serial
	maps.Copy(cs.reached.positions, c.positions)
	cs.hurryIfWanted()
}

func (cs *checkpoints) unsaved() bool { return cs.reached.serial > cs.durable }

// hurryIfWanted starts a save if that would end someone's wait.
func (cs *checkpoints) hurryIfWanted() {
	if cs.durable < cs.wanted && cs.wanted <= cs.reached.serial {
		select {
		case cs.hurry <- struct{}{}:
		default:
		}
	}
}

// awaitSaved waits until the latest checkpoint is durable.
func (cs *checkpoints) awaitSaved(ctx context.Context) error {
	serial := cs.latest.serial
	cs.wanted = serial
	cs.batcher.hurryAll()
	cs.hurryIfWanted()
	return cs.await(ctx, func() bool { return cs.durable >= serial })
}

// keepSaving saves checkpoints as they are reached, and stops the feed once it may save no more.
func (cs *checkpoints) keepSaving(ctx context.Context) {
	tick := time.NewTicker(savePeriod)
	defer tick.Stop()
	var warned time.Time
	for idle := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-cs.hurry:
		case <-tick.C:
			cs.mu.Lock()
			busy := len(cs.reached.positions) > 0 || cs.durable < cs.wanted || cs.unsaved() && cs.tables.anyAwaitsLoad()
			cs.mu.Unlock()
			idle++
			if !busy && idle < idleSaves {
				continue
			}
		}
		idle = 0
		switch err := cs.save(ctx); {
		case errors.Is(err, fault.ErrSuperseded) || errors.Is(err, errEncode):
			cs.stop(err)
			return
		case err == nil && !warned.IsZero():
			warned = time.Time{}
			cs.Log.Info("The position can be saved again")
		case err != nil && ctx.Err() == nil && time.Since(warned) >= reminder:
			warned = time.Now()
			cs.Log.Warn("The position was not saved, and will be tried again", "error", err)
		}
	}
}

// save makes the reached checkpoint durable. With nothing new to save, it looks for a newer process. It takes the lock.
func (cs *checkpoints) save(ctx context.Context) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !cs.unsaved() {
		return cs.unlocked(func() error { return cs.store.CheckClaim(ctx) })
	}
	c := cs.reached
	c.positions = maps.Clone(c.positions)
	s := cs.stateAt(c)
	if err := cs.unlocked(func() error { return cs.write(ctx, c, s) }); err != nil {
		return err
	}
	for n, at := range c.positions {
		n.saved = at
		if cs.reached.positions[n] == at {
			delete(cs.reached.positions, n)
		}
	}
	cs.durable = c.serial
	cs.mu.Broadcast()
	return nil
}

// stateAt returns what is to be saved of a checkpoint, but for the reader's part.
func (cs *checkpoints) stateAt(c checkpoint) state {
	s := state{Version: stateVersion, Address: cs.Identity.Address, Root: cs.tables.root, Tables: positions{}, Loads: positions{}}
	for name, t := range cs.tables.all {
		if at := c.positionOf(&t.load); at.Generation != "" {
			s.Loads.put(name, at)
		}
		at := c.positionOf(&t.numbering)
		// Other outputs may have made their tables since. Recording those must not hide the loss of one.
		if t.state.HasTarget() && !cs.tables.lostCopy(t) {
			cs.tables.recordCopies(t)
		}
		// These are learnt as rows are stored, and so after the checkpoint that follows those rows.
		if at.Generation == t.position.Generation {
			at.Copies, at.Rekeyed = t.position.Copies, t.position.Rekeyed
		}
		s.Tables.put(name, at)
	}
	return s
}

// write adds the reader's part to a state, stores it, and tells the reader. It is called without the lock.
func (cs *checkpoints) write(ctx context.Context, c checkpoint, s state) (err error) {
	var text []byte
	s.Reader, err = c.State()
	if err == nil {
		text, err = json.Marshal(s)
	}
	if err != nil {
		return fault.Refuse("%w: %w", errEncode, err)
	}
	if bytes.Equal(text, cs.stored) {
		err = cs.store.CheckClaim(ctx)
	} else {
		// A save that fails may have landed, so nothing is known to be stored.
		cs.stored = nil
		err = cs.store.Save(ctx, text)
	}
	if err != nil {
		return err
	}
	cs.stored = text
	if c.Durable != nil {
		c.Durable()
	}
	return nil
}
