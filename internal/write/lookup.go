package write

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
)

// IndexHeld returns the index of one of the rows whose key an upsert table holds, or -1. It waits for the table's
// queued batches. A row whose key cannot be read counts as stored, since nothing shows that it is not.
func (s *Sink) IndexHeld(ctx context.Context, target *route.Target, shape *change.Shape, rows [][]byte) (held int, err error) {
	if err := s.enlist(ctx); err != nil {
		return -1, err
	}
	defer s.workers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err = s.Control(ctx, target, func(h Handle) (err error) {
		held, err = indexOfStored(ctx, h.table, shape, rows)
		return err
	})
	return held, err
}

// enlist counts the caller among the workers, so that Close leaves the key indexes open until it is done.
func (s *Sink) enlist(ctx context.Context) error {
	if err := s.turn.acquire(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	if s.stopped {
		return ErrStopped
	}
	s.workers.Add(1)
	return nil
}

func indexOfStored(ctx context.Context, t *table, shape *change.Shape, rows [][]byte) (int, error) {
	// Another output may write the table too, so the version last seen will not do.
	view, err := t.load(ctx, true)
	if view == nil || err != nil {
		return -1, err
	}
	st := &convert.Table{View: view, Settings: t.settings}
	shapes := []*change.Shape{shape}
	t.keyFrom(shapes)
	st.Layout, err = t.layout(view)
	if err != nil {
		return -1, err
	}
	st.Aliases, err = owners.Aliases(view.Metadata, shapes)
	if err != nil {
		return -1, err
	}
	keys := st.Keys(shape, rows)
	if len(keys) < len(rows) {
		return len(keys), nil
	}
	if err := t.deletes.index.Sync(ctx, view, st.Layout.Key); err != nil {
		return -1, err
	}
	held := -1
	err = t.deletes.index.Find(keys, func(i int, _ *datafile.File, _ uint32) { held = i })
	return held, err
}
