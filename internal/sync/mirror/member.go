package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// This file is an output's side of being one among several. A `switch` or a filter may never send it a given source
// table, so it opens a target only when the first row comes, or when its target shows that one has come before.

// sourceState is what an output knows of one source table.
type sourceState struct {
	// target is nil until the table has been opened.
	target *route.Target
	// id is that of the target, if find has seen the source's rows or record there.
	id string
	// received says that a row has come in this process, and stored that the target was seen to have taken one.
	received, stored bool
	// skipped says that `on_no_key` leaves the table out.
	skipped bool
	// key is the target's. It is empty if rows are appended.
	key []string
	// rekeyed says that processors have changed the key of some row.
	rekeyed bool
}

// sourceStates holds the state of each source table. It is safe for concurrent use.
type sourceStates struct {
	mu  sync.RWMutex
	all map[change.Table]sourceState
	// joining is locked while a first row makes its target ready.
	joining sync.Mutex
}

func (s *sourceStates) of(table change.Table) sourceState {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.all[table]
}

func (s *sourceStates) edit(table change.Table, edit func(*sourceState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[change.Table]sourceState{}
	}
	state := s.all[table]
	edit(&state)
	s.all[table] = state
}

// remember records how the target is written, as a call leaves it.
func (t *lockedTable) remember() {
	t.sources.edit(t.shape.Table, func(state *sourceState) {
		state.key = nil
		if t.view == nil {
			return
		}
		state.stored = owners.Of(t.view.Properties).HasStored(t.stream.Pipeline, t.stream.Name)
		if t.routed.Settings.Upserts() && !t.keyless {
			state.key = schema.KeyOf(t.planned, t.routed.Settings, t.shape.Key)
		}
	})
}

// Receive precedes the write of a message from a database input. At a table's first it makes the target ready, unless
// the input has done so.
func (m *Mirror) Receive(ctx context.Context, origin *change.Origin) error {
	table := origin.Shape.Table
	if m.sources.of(table).received {
		return nil
	}
	m.sources.joining.Lock()
	defer m.sources.joining.Unlock()
	if state := m.sources.of(table); state.target == nil && !state.received {
		if err := m.join(ctx, origin); err != nil {
			m.sources.edit(table, func(state *sourceState) { state.target = nil })
			return err
		}
	}
	m.sources.edit(table, func(state *sourceState) { state.received = true })
	return nil
}

// join leaves a target as it is if another output has registered the source there.
func (m *Mirror) join(ctx context.Context, origin *change.Origin) error {
	registered := false
	err := m.use(ctx, origin.Stream, origin.Shape, func(t *lockedTable) error {
		registered = t.view != nil && owners.Of(t.view.Properties).Registered(origin.Shape.Table)
		return nil
	})
	// Open meets the same fault, and parks the table if it can.
	if err != nil || !registered {
		_, err = m.Open(ctx, origin.Stream, origin.Seq, origin.Shape)
	}
	return err
}

// Skips reports whether `on_no_key` leaves a table out. The input still sends its rows if another output takes them.
func (m *Mirror) Skips(table change.Table) bool { return m.sources.of(table).skipped }

// usedTarget is an output's target that a source table has been written to.
type usedTarget struct {
	*Mirror
	id string
	// likely says that this output, and not just another with the same target, seems to have written it.
	likely bool
	// appended says that the target holds rows of the source, and that the output does not upsert them.
	appended bool
	// replacing says that the target has a replacement for the source's rows, or awaits one.
	replacing bool
	name      lake.Name
}

// findStored is find for a target that is not parked.
func (m *Mirror) findStored(ctx context.Context, routed *route.Target, table change.Table) (*usedTarget, error) {
	t, err := m.Catalog.Load(ctx, routed.Name)
	if errors.Is(err, lake.ErrNoTable) {
		m.forget(table)
		return nil, nil
	}
	if err != nil {
		return nil, fault.Transient(err)
	}
	view := commit.NewView(t)
	registry := owners.Of(view.Properties)
	if !registry.HasStored(table.Server, table.Qualified()) && !registry.Registered(table) {
		m.forget(table)
		return nil, nil
	}
	f := &usedTarget{Mirror: m, id: t.Metadata.TableUUID().String(), name: routed.Name}
	pending, err := replacement.Of(view, table)
	if err != nil {
		return nil, err
	}
	f.replacing = pending.Exists()
	upserts := routed.Settings.Upserts()
	keyed := len(schema.OwnKey(t)) > 0 || schema.Keyless(t)
	f.likely = m.sources.of(table).received || upserts == keyed
	m.sources.edit(table, func(state *sourceState) { state.id = f.id })
	if upserts {
		return f, nil
	}
	none, err := empty(ctx, view)
	record, _ := registry.Find(table) // A damaged record stops the next commit.
	f.appended = !none && registry.HasRows(record)
	return f, fault.Transient(err)
}

// forget has the table's next row make its target ready again.
func (m *Mirror) forget(table change.Table) {
	m.sources.edit(table, func(state *sourceState) { *state = sourceState{} })
}

// refresh shows the output what another has done to a target that both write.
func (m *Mirror) refresh(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	if m.sources.of(shape.Table).target == nil {
		return nil
	}
	return m.use(ctx, stream, shape, func(*lockedTable) error { return nil })
}

// predict describes a target that may never be made. The reader must serve it from the first row all the same.
func (m *Mirror) predict(shape *change.Shape) feed.Opened {
	routed, _ := m.Route(shape.Table)
	if routed == nil {
		return skipped
	}
	s := routed.Settings
	mode, err := schema.ModeOf(nil, s, shape)
	if err != nil || mode.Skip {
		return skipped
	}
	if !s.Upserts() || mode.Keyless {
		return feed.Opened{Handling: source.Handling{Append: true}}
	}
	var key []string
	for _, f := range shape.Fields {
		if config.HasName(s.Key, f.Name) {
			key = append(key, f.Name)
		}
	}
	if key == nil {
		key = slices.Clone(shape.Key)
	}
	return feed.Opened{Handling: source.Handling{Key: key, Append: len(key) == 0}}
}
