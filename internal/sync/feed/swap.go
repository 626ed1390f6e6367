package feed

import (
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

const (
	// swapPeriod is how often replacements are looked over, and watchPeriod how often the targets are.
	swapPeriod  = 100 * time.Millisecond
	watchPeriod = time.Second
)

// keepTending swaps in the replacements that are ready, and follows what befalls the targets.
func (s *tableSync) keepTending(ctx context.Context) {
	for n := 1; fault.Sleep(ctx, swapPeriod) == nil; n++ {
		s.mu.Lock()
		for _, t := range s.tables.all {
			if t.readyToSwap() && time.Now().After(t.nextSwap) {
				s.swapWhenPaused(ctx, t)
			}
			if n%int(watchPeriod/swapPeriod) == 0 && t.state.HasTarget() && !t.paused {
				s.watch(ctx, t)
			}
		}
		s.mu.Unlock()
	}
}

// watch opens a target again if it is another table now, or is no longer parked.
func (s *tableSync) watch(ctx context.Context, t *table) {
	if s.spools(t) || !t.target.Parked && !s.tables.replaced(t) {
		s.noticeDamage(t)
		return
	}
	// The reader's next run opens it too.
	if err := s.followTarget(ctx, t); err != nil {
		s.interrupt(err)
	}
}

// readyToSwap reports whether the end of a table's load is durable. All its rows are stored then, and every later run
// sends the replacement the same changes under the same numbers. So no crash can lose the swap or undo it:
//
//  1. Before this point, a run resumes the load, or begins it again.
//  2. After it, a run first asks the output to finish. That swaps, or finds that the swap has landed.
func (t *table) readyToSwap() bool {
	saved := t.load.saved
	return t.state.HasTarget() && t.awaitsSwap() && saved.Generation == t.load.position.Generation && !saved.Loading
}

func (s *tableSync) swapWhenPaused(ctx context.Context, t *table) {
	err := s.betweenTransactions(ctx, t, func() error {
		if !t.readyToSwap() {
			return nil
		}
		if err := s.swap(ctx, t); err != nil {
			return err
		}
		// What the output knows of the target is of the old rows.
		if err := s.reopen(ctx, t); err != nil {
			s.interrupt(err)
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		t.nextSwap = time.Now().Add(fault.Reconnect.After(t.failedSwaps))
		t.failedSwaps++
		s.Log.Warn("A table's new rows were not swapped in, and that will be tried again", "table", t.name.Qualified(), "error", err)
	}
}

// swap puts a paused table's replacement in the place of its old rows. If that is gone, another load is owed.
func (s *tableSync) swap(ctx context.Context, t *table) error {
	swapped := false
	if replacer, replaces := s.output.(Replacer); replaces {
		stream, shape := t.load.stream, t.shape
		err := s.unlocked(func() (err error) {
			swapped, err = replacer.FinishReplacement(ctx, stream, shape)
			return err
		})
		if err != nil {
			return err
		}
	}
	if !swapped {
		s.tables.owe(t, tablestate.Interrupted)
		return nil
	}
	s.tables.promote(t)
	t.failedSwaps = 0
	if s.spools(t) {
		s.Log.Info("A reloaded table is parked, so its new rows wait in its spool", "table", t.name.Qualified())
	} else {
		s.Log.Info("A reloaded table's new rows have replaced the old", "table", t.name.Qualified())
	}
	return nil
}

// noticeDamage has a table reloaded that the output reports as damaged, or shows it as parked if that would lose history.
func (s *tableSync) noticeDamage(t *table) {
	watcher, watches := s.output.(Watcher)
	if !watches || t.state != tablestate.Following || t.hasLoad() {
		return
	}
	damage := watcher.Damage(t.name)
	if damage == t.target.Damage {
		return
	}
	t.target.Damage = damage
	switch {
	case damage == "":
		t.trouble = nil
	case !s.Snapshot || t.mayHoldHistory() || s.beyondMending(t):
		s.cannotReload(t, tablestate.Reason(damage))
	default:
		s.tables.freeze(t)
		s.askForReload(t, tablestate.Reason(damage))
	}
}
