package write

import (
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

const (
	// An idle table is read again after lookPeriod, or after lookPerTable for each of the sink's tables if that is longer.
	lookPeriod   = 5 * time.Second
	lookPerTable = 200 * time.Millisecond
)

// watch returns what counts as damage to a table that takes a stream's changes. An append table does not mirror its
// source, so others may remove its rows, as for retention.
func (t *table) watch() commit.Watch {
	switch {
	case t.replaces != nil || t.name == t.sink.deadLetters.Name:
		return commit.Unwatched
	case t.configured.Upserts():
		return commit.WatchRows
	}
	return commit.WatchRollbacks
}

// DescribeDamage says what was done to a table, and how to go on with it as it is.
func DescribeDamage(name lake.Name, d commit.Damage) string {
	if d.RolledBack {
		return fmt.Sprintf("%s was rolled back, and lacks changes that were stored (to keep it as it is, run ALTER TABLE %s UNSET TBLPROPERTIES ('%s'))",
			name, schema.SQLName(name), commit.HeadKey)
	}
	return fmt.Sprintf("another engine has deleted or overwritten rows of %s (to allow that, run ALTER TABLE %s SET TBLPROPERTIES ('%s'='true'))",
		name, schema.SQLName(name), commit.AllowDeletesKey)
}

// refuseDamaged keeps the changes of a stream that cannot be loaded again from a damaged table. A database input
// learns of the damage through its mirror.
func refuseDamaged(base *commit.View, deltas ledger.Deltas) error {
	for stream := range deltas {
		if !stream.Movable {
			continue
		}
		damage := base.Damage()
		if damage == (commit.Damage{}) {
			return nil
		}
		return fault.Refuse("%s, and its source cannot be loaded again: to have the rows back, set its current snapshot to %d, "+
			"or drop it and read the topic from its start", DescribeDamage(base.Name, damage), damage.After)
	}
	return nil
}

// Watch is Seen for a caller that polls. It has the table read again in the background if it has been idle for a while.
func (s *Sink) Watch(name lake.Name) *commit.View {
	s.mu.Lock()
	t, period := s.tables[name], max(lookPeriod, time.Duration(len(s.tables))*lookPerTable)
	s.mu.Unlock()
	if t == nil || t.committer.Load() == nil {
		return nil
	}
	committer := t.committer.Load()
	view := committer.View()
	if time.Since(view.Read) > period && t.looking.CompareAndSwap(false, true) {
		go func() {
			defer t.looking.Store(false)
			if _, err := committer.Refresh(s.life); err != nil {
				_ = fault.Sleep(s.life, period) // The next look, or the table's next write, meets the fault again.
			}
		}()
	}
	return view
}
