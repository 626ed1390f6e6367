package feed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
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

// mark is a checkpoint, with the positions that have changed since the mark before it.
type mark struct {
	source.Checkpoint
	// serial counts the checkpoints of this process.
	serial    uint64
	positions map[*table]position
}

type checkpoints struct {
	// latest is the reader's last checkpoint, and reached the last whose rows are all acknowledged.
	// The positions of reached are those that are not yet saved.
	latest, reached mark
	// durable is the serial of the last saved checkpoint, and wanted of the last that someone waits for.
	durable, wanted uint64
	hurry           chan struct{}
	// stored is the last state saved. Only the goroutine that saves uses it.
	stored []byte
}

// Checkpoint implements source.Feed.
func (f *Feed) Checkpoint(c source.Checkpoint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest.Checkpoint = c
	f.latest.serial++
	m := &f.reached
	if n := len(f.unacked); n > 0 {
		if f.unacked[n-1].mark == nil {
			f.unacked[n-1].mark = &mark{positions: map[*table]position{}}
		}
		m = f.unacked[n-1].mark
	}
	m.Checkpoint, m.serial = c, f.latest.serial
	for _, t := range f.moved {
		t.marked, t.moved = t.position, false
		m.positions[t] = t.position
	}
	f.moved = f.moved[:0]
}

func (f *Feed) reach(m *mark) {
	f.reached.Checkpoint, f.reached.serial = m.Checkpoint, m.serial
	maps.Copy(f.reached.positions, m.positions)
	f.hurrySave()
}

func (f *Feed) hurrySave() {
	if f.durable < f.wanted && f.wanted <= f.reached.serial {
		select {
		case f.hurry <- struct{}{}:
		default:
		}
	}
}

// Save implements source.Feed.
func (f *Feed) Save(ctx context.Context, c source.Checkpoint) error {
	f.Checkpoint(c)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.awaitSaved(ctx)
}

// awaitSaved waits until the latest checkpoint is durable.
func (f *Feed) awaitSaved(ctx context.Context) error {
	serial := f.latest.serial
	f.wanted = serial
	f.seal()
	f.hurrySave()
	return f.await(ctx, func() bool { return f.durable >= serial })
}

// keepSaving saves checkpoints as they are reached, and stops the feed once it may save no more.
func (f *Feed) keepSaving(ctx context.Context) {
	tick := time.NewTicker(savePeriod)
	defer tick.Stop()
	var warned time.Time
	for idle := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.hurry:
		case <-tick.C:
			f.mu.Lock()
			busy := len(f.reached.positions) > 0 || f.durable < f.wanted
			f.mu.Unlock()
			if idle++; !busy && idle < idleSaves {
				continue
			}
		}
		idle = 0
		switch err := f.save(ctx); {
		case errors.Is(err, fault.ErrSuperseded) || errors.Is(err, errEncode):
			f.stop(err)
			return
		case err == nil && !warned.IsZero():
			warned = time.Time{}
			f.Log.Info("The position can be saved again")
		case err != nil && ctx.Err() == nil && time.Since(warned) >= reminder:
			warned = time.Now()
			f.Log.Warn("The position was not saved, and will be tried again", "error", err)
		}
	}
}

// save makes the reached checkpoint durable. With nothing new to save, it looks for a newer process.
func (f *Feed) save(ctx context.Context) error {
	f.mu.Lock()
	m := f.reached
	if m.serial == f.durable {
		f.mu.Unlock()
		return f.store.Held(ctx)
	}
	m.positions = maps.Clone(m.positions)
	s := state{Version: stateVersion, Address: f.Identity.Address, Root: f.root, Tables: map[string]map[string]position{}}
	for name, t := range f.tables {
		at, ok := m.positions[t]
		if !ok {
			at = t.saved
		}
		// These are learnt as rows are stored, and so after the checkpoint that follows those rows.
		if f.watchCopies(t); at.Generation == t.position.Generation {
			at.Copies, at.Rekeyed = t.position.Copies, t.position.Rekeyed
		}
		if s.Tables[name.Database] == nil {
			s.Tables[name.Database] = map[string]position{}
		}
		s.Tables[name.Database][name.Name] = at
	}
	f.mu.Unlock()

	var text []byte
	var err error
	if s.Reader, err = m.State(); err == nil {
		text, err = json.Marshal(s)
	}
	if err != nil {
		return fault.Refuse("%w: %w", errEncode, err)
	}
	if bytes.Equal(text, f.stored) {
		err = f.store.Held(ctx)
	} else {
		// A save that fails may have landed, so nothing is known to be stored.
		f.stored = nil
		err = f.store.Save(ctx, text)
	}
	if err != nil {
		return err
	}
	f.stored = text
	if m.Durable != nil {
		m.Durable()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for t, at := range m.positions {
		if t.saved = at; f.reached.positions[t] == at {
			delete(f.reached.positions, t)
		}
	}
	f.durable = m.serial
	f.changed.Broadcast()
	return nil
}
