package write_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// spool is a parking that keeps one table's jobs in memory.
type spool struct {
	mu   sync.Mutex
	jobs [][]write.Part
}

func (*spool) Admit(context.Context, []write.Part) error             { return nil }
func (*spool) CanPark(context.Context, lake.Name, change.Table) bool { return true }

func (s *spool) Holds(lake.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.jobs != nil
}

func (s *spool) Spool(_ context.Context, _ lake.Name, parts []*write.Part, _ error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var job []write.Part
	for _, p := range parts {
		job = append(job, write.Part{Changes: p.Changes, Origin: p.Origin})
	}
	s.jobs = append(s.jobs, job)
	return nil
}

// with gives a writer a sink that has other options.
func (w *writer) with(options write.Options) *writer {
	other := w.another()
	other.Close(w.t.Context())
	options.Catalog, options.DeadLetters = w.catalog, deadLetters
	other.Sink = write.New(options)
	return other
}

func TestALateChangeDoesNotReplaceOneThatWentTheOtherWayRoundASpool(t *testing.T) {
	parking, stream := &spool{}, &change.Stream{Pipeline: "p", Name: "s", Epoch: 1}
	w := newWriter(t, upsertBy("id")).with(write.Options{Parking: parking})
	w.write(numbered(put(`{"id":1,"v":"new"}`), stream, 1, 0))
	w.write(numbered(put(`{"id":null}`), stream, 2, 0))
	w.write(numbered(put(`{"id":1,"v":"old"}`), stream, 0, 0))
	w.write(numbered(put(`{"id":2,"v":"new"}`), stream, 4, 0))
	require.Len(t, parking.jobs, 3)
	w.requireRows(`{"id":1,"v":"new"}`)

	_, err := w.with(write.Options{Replay: &write.Replay{}}).Write(t.Context(), w.batch(parking.jobs[0]))
	require.ErrorContains(t, err, "bad row")
	require.NoError(t, w.Rejoin(t.Context(), []lake.Name{orders}, func() error {
		// Each job is replayed by a process that knows nothing of the others.
		for _, job := range parking.jobs {
			w.with(write.Options{Replay: &write.Replay{Skip: true}}).write(job...)
		}
		parking.jobs = nil
		return nil
	}))
	w.write(numbered(put(`{"id":2,"v":"old"}`), stream, 3, 0))
	w.requireRows(`{"id":1,"v":"new"}`, `{"id":2,"v":"new"}`)
	require.Len(t, w.rowsOf(deadLetters), 1)
}
