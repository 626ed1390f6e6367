package write

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// IndexHeld returns the index of one of the rows whose key an upsert table holds, or -1. It waits for the table's
// queued batches. A row whose key cannot be read counts as held, since nothing shows that it is not.
func (s *Sink) IndexHeld(ctx context.Context, target *route.Target, shape *change.Shape, rows [][]byte) (held int, err error) {
	if err := s.enlist(ctx); err != nil {
		return -1, err
	}
	defer s.workers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err = s.Control(ctx, target, func(h Handle) (err error) {
		held, err = h.table.indexHeld(ctx, shape, rows)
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

func (t *table) indexHeld(ctx context.Context, shape *change.Shape, rows [][]byte) (int, error) {
	// Another output may write the table too, so the version last seen will not do.
	view, err := t.load(ctx, true)
	if view == nil || err != nil {
		return -1, err
	}
	st, shapes := &staged{view: view}, []*change.Shape{shape}
	t.keyFrom(shapes)
	if st.layout, err = t.layout(view); err != nil {
		return -1, err
	}
	if st.aliases, err = owners.Aliases(view.Metadata, shapes); err != nil {
		return -1, err
	}
	c := t.newConversion(st, true)
	keys := make([][]byte, len(rows))
	for i, row := range rows {
		if c.readOld(row, shape) != nil || c.pick(-1, true, nil) != "" {
			return i, nil
		}
		keys[i] = c.key(c.appendKey())
	}
	if err := t.index.Sync(ctx, view, st.layout.Key); err != nil {
		return -1, err
	}
	held := -1
	err = t.index.Find(keys, func(i int, _ *datafile.File, _ uint32) { held = i })
	return held, err
}
