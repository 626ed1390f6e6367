package status

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

var orders = lake.Name{Namespace: "shop", Table: "orders"}

// part reports what it is told to, and keeps the requests that it has handled.
type part struct {
	report  atomic.Pointer[Report]
	reports atomic.Int64
	// handle, if set, decides each request.
	handle func(context.Context, Request) error

	mu      sync.Mutex
	handled []Request
}

func (p *part) Report(r *Report) {
	p.reports.Add(1)
	if own := p.report.Load(); own != nil {
		r.Lag, r.Sources, r.Targets = own.Lag, slices.Clone(own.Sources), slices.Clone(own.Targets)
	}
}

func (p *part) Handle(ctx context.Context, r Request) error {
	if p.handle != nil {
		if err := p.handle(ctx, r); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handled = append(p.handled, r)
	return nil
}

func (p *part) requests() []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.handled)
}

func reporting(r Report) *part {
	p := &part{}
	p.report.Store(&r)
	return p
}

func newPlace(t *testing.T) Place {
	return Place{Catalog: laketest.Local(t), Namespace: "dlc_connect", Pipeline: "shop"}
}

// start runs a board until stop is called or the test ends.
func start(t *testing.T, place Place, epoch uint64, p Part) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	board := Board{Place: place, Epoch: epoch, Parts: []Part{p}, Log: slog.New(slog.DiscardHandler), Period: 5 * time.Millisecond}
	running.Go(func() { board.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, 5*time.Millisecond)
}

func awaitView(t *testing.T, place Place, done func(View) bool) (v View) {
	t.Helper()
	eventually(t, func() bool {
		var err error
		v, err = place.View(t.Context())
		return err == nil && done(v)
	})
	return v
}

func running(n int) func(View) bool { return func(v View) bool { return v.Running == n } }

func ask(t *testing.T, place Place, r Request) uint64 {
	t.Helper()
	id, err := place.Ask(t.Context(), r)
	require.NoError(t, err)
	return id
}

func TestAnIdlePipelineOfManyTablesWritesLittle(t *testing.T) {
	place := newPlace(t)
	report := Report{Lag: new(time.Second)}
	for i := range 2000 {
		report.Sources = append(report.Sources, Source{Database: "shop", Name: fmt.Sprint("table_", i), State: Following})
	}
	p := reporting(report)
	start(t, place, 1, p)
	v := awaitView(t, place, running(1))
	require.Len(t, v.Sources, 2000)
	before, err := place.open(t.Context())
	require.NoError(t, err)
	require.Less(t, len(register.Read(before, versionKey)[documentKey]), 16<<10)

	p.report.Store(&Report{Lag: new(2 * time.Second), Sources: report.Sources})
	until := p.reports.Load() + 10
	eventually(t, func() bool { return p.reports.Load() > until })
	after, err := place.open(t.Context())
	require.NoError(t, err)
	require.Equal(t, before.MetadataLocation, after.MetadataLocation)

	p.report.Store(&Report{Lag: new(time.Minute), Sources: report.Sources})
	awaitView(t, place, func(v View) bool { return *v.Lag == time.Minute })
}

func TestARequestWaitsForThePipelineAndIsTakenOnce(t *testing.T) {
	place := newPlace(t)
	want := Request{
		Pipeline: "shop", Kind: Repair, Target: orders, Keys: [][]byte{[]byte(`{"id":1}`), []byte(`{"id":"a\nb"}`)},
		Sources: []change.Table{{Server: "shop", Database: "a.b", Name: "orders"}},
	}
	want.ID = ask(t, place, want)
	require.ErrorIs(t, place.Await(t.Context(), want.ID), ErrNotRunning)

	// The first process stops with the request in hand.
	begun := make(chan struct{})
	stop := start(t, place, 1, &part{handle: func(ctx context.Context, _ Request) error {
		close(begun)
		<-ctx.Done()
		return ctx.Err()
	}})
	<-begun
	stop()
	require.Len(t, awaitView(t, place, running(0)).Waiting, 1)

	p := &part{}
	stop = start(t, place, 2, p)
	awaitView(t, place, running(1))
	require.NoError(t, place.Await(t.Context(), want.ID))
	stop()
	start(t, place, 3, p)
	awaitView(t, place, running(1))
	next := ask(t, place, Request{Kind: Skip, Target: orders})
	require.NoError(t, place.Await(t.Context(), next))
	require.Equal(t, []Request{want, {ID: next, Pipeline: "shop", Kind: Skip, Target: orders}}, p.requests())
	require.Greater(t, next, want.ID)

	d, err := place.read(t.Context())
	require.NoError(t, err)
	table, err := place.open(t.Context())
	require.NoError(t, err)
	_, err = table.Store.Get(t.Context(), d.Requests[0].KeysFile)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestARefusalIsTheAnswerAndOtherErrorsAreRetried(t *testing.T) {
	place := newPlace(t)
	var calls atomic.Int64
	start(t, place, 1, &part{handle: func(context.Context, Request) error {
		if calls.Add(1) == 1 {
			return errors.New("not yet")
		}
		return fault.Refuse("it would lose history")
	}})
	awaitView(t, place, running(1))
	require.EqualError(t, place.Await(t.Context(), ask(t, place, Request{Kind: Reload, Target: orders})), "it would lose history")
	require.EqualValues(t, 2, calls.Load())
}

func TestEachMemberOfAGroupTakesEachRequestOnceThroughFaults(t *testing.T) {
	place := newPlace(t)
	stormy := place
	stormy.Catalog = laketest.Storm(place.Catalog, 7)
	members := []*part{{}, {}, {}}
	for _, p := range members {
		start(t, stormy, 0, p)
	}
	awaitView(t, place, running(len(members)))
	var want []Request
	for range 8 {
		r := Request{Pipeline: "shop", Kind: Skip, Target: orders}
		r.ID = ask(t, stormy, r)
		want = append(want, r)
	}
	require.NoError(t, place.Await(t.Context(), want[len(want)-1].ID))
	for _, p := range members {
		require.Equal(t, want, p.requests())
	}
}

func TestANewOwnerReplacesTheOldButKeepsItsTablesUntilItHasItsOwn(t *testing.T) {
	place := newPlace(t)
	old := reporting(Report{Sources: []Source{{Name: "old", State: Following}}})
	start(t, place, 1, old)
	first := awaitView(t, place, running(1))
	p := &part{}
	start(t, place, 2, p)
	v := awaitView(t, place, func(v View) bool { return v.Reported.After(first.Reported) })
	require.Equal(t, 1, v.Running)
	require.Equal(t, first.Sources, v.Sources)

	require.NoError(t, place.Await(t.Context(), ask(t, place, Request{Kind: Reload, Target: orders})))
	require.Empty(t, old.requests())
	p.report.Store(&Report{Sources: []Source{{Name: "new", State: Loading}}})
	awaitView(t, place, func(v View) bool { return len(v.Sources) == 1 && v.Sources[0].Name == "new" })
}

func TestASilentProcessIsNotRunningAndItsLagGrows(t *testing.T) {
	now := time.Now()
	targets := []Target{{Namespace: "shop", Table: "orders"}}
	d := &document{Requests: []entry{{ID: 1}}}
	d.put("a", process{Written: now, Report: Report{Lag: new(time.Second), Targets: targets}})
	require.Equal(t, 1, d.view("", now.Add(heartbeat)).Running)
	later := now.Add(time.Hour)
	v := d.view("", later)
	require.Zero(t, v.Running)
	require.Equal(t, time.Hour+time.Second, *v.Lag)

	d.put("b", process{Written: later})
	d.answer("b", map[uint64]string{1: ""}, later)
	v = d.view("", later)
	require.Empty(t, v.Waiting, "nothing waits for the dead")
	require.Equal(t, targets, v.Targets)
	require.Len(t, d.Processes, 1)
}

func TestADroppedStatusTableIsMadeAnew(t *testing.T) {
	place := newPlace(t)
	start(t, place, 1, &part{})
	awaitView(t, place, running(1))
	require.NoError(t, place.Catalog.Drop(t.Context(), place.Name()))
	awaitView(t, place, running(1))
}
