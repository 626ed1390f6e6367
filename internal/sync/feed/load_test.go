package feed

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
)

// replacing is an output that loads every table unseen.
type replacing struct {
	*world
	// pending names the replacement that there is, and swapped the last that was swapped in.
	pending, swapped string
	swaps            atomic.Int64
	refusing, parked atomic.Bool
	damage           atomic.Value
	merged           bool
}

func (r *replacing) BeginReplacement(_ context.Context, stream *change.Stream, _ *change.Shape, _ Past) (bool, error) {
	r.pending = stream.Replacement
	return true, nil
}

func (r *replacing) ResumeReplacement(_ context.Context, stream *change.Stream, _ *change.Shape) (bool, error) {
	return r.pending == stream.Replacement, nil
}

func (r *replacing) FinishReplacement(_ context.Context, stream *change.Stream, _ *change.Shape) (bool, error) {
	if r.refusing.Load() {
		return false, fault.Refuse("not now")
	}
	if r.pending == stream.Replacement {
		r.pending, r.swapped = "", r.pending
		r.swaps.Add(1)
	}
	return r.swapped == stream.Replacement, nil
}

func (r *replacing) Separable(change.Table) bool { return !r.merged }

func (*replacing) Mendable(change.Table) bool { return true }

func (r *replacing) Damage(change.Table) string {
	damage, _ := r.damage.Load().(string)
	return damage
}

func (r *replacing) Parked(change.Table) bool { return r.parked.Load() }

func withUpserts(t *testing.T, test func(t *testing.T, r *replacing)) {
	inBubble(t, func(t *testing.T, w *world) {
		w.opened.Key = orders.Key
		test(t, &replacing{world: w})
	})
}

func block(ids ...int) (b typed.Block) {
	for _, id := range ids {
		b = b.Append(typed.Row{}.Int(int64(id)))
	}
	return b
}

func (p *process) beginLoad(l source.Load) {
	l.Shape = orders
	require.NoError(p.t, p.BeginLoad(p.t.Context(), l))
}

func (p *process) load(w source.Window, ids ...int) {
	require.NoError(p.t, w.Emit(p.t.Context(), orders, block(ids...), len(ids)))
}

// store makes a checkpoint and acknowledges all that is sent. It marks the rows that are bound for a replacement.
func (p *process) store(checkpoint int) (rows []string) {
	p.Checkpoint(at(checkpoint))
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	for batch, err := p.Next(ctx); err == nil; batch, err = p.Next(ctx) {
		for _, run := range batch.Runs {
			for _, row := range describe(&Batch{Runs: []*Run{run}}) {
				if run.Stream.Replacement != "" {
					row = "unseen " + row
				}
				rows = append(rows, row)
			}
		}
		p.Ack(batch, nil)
	}
	synctest.Wait()
	return rows
}

func (p *process) status() status.Source {
	var report status.Report
	p.Report(&report)
	require.Len(p.t, report.Sources, 1)
	return report.Sources[0]
}

func (p *process) request(kind status.Kind, id uint64, keys ...string) error {
	r := status.Request{ID: id, Kind: kind, Sources: []change.Table{orders.Table}}
	for _, key := range keys {
		r.Keys = append(r.Keys, []byte(key))
	}
	return p.Handle(p.t.Context(), r)
}

// follow starts a process whose table has had one change.
func (r *replacing) follow(t *testing.T, configure ...func(*Feed)) *process {
	p, _ := r.start(t, r, configure...)
	p.announce(orders)
	p.emit(orders, change.Insert, 1)
	p.store(1)
	return p
}

func TestReloadKeepsTheOldRowsCurrentUntilItsEndIsDurable(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t)
		p.beginLoad(source.Load{Unbroken: true, Rows: 10})
		w := p.OpenWindow(orders.Table)
		p.emit(orders, change.Delete, 2)
		p.load(w, 1, 2)
		require.EqualValues(t, 1, p.status().Load.Rows, "only the row that the log has overtaken counts before any is stored")
		require.ElementsMatch(t, []string{
			`orders 1 delete {"id":2}`, `unseen orders 0 delete {"id":2}`, `unseen orders 1 read {"id":1}`,
		}, p.store(2))
		require.Equal(t, status.Reloading, p.status().State)
		require.Equal(t, status.Load{Rows: 2, Estimate: 10}, *p.status().Load)

		p.EndLoad(orders.Table)
		r.world.refusing.Store(true)
		p.emit(orders, change.Insert, 3)
		require.Equal(t, []string{`unseen orders 2 insert {"id":3}`}, p.store(3))
		require.Zero(t, r.swaps.Load())

		p.emit(orders, change.Insert, 4)
		r.world.refusing.Store(false)
		elapse(time.Minute)
		require.Zero(t, r.swaps.Load(), "a transaction is open")
		p.store(4)
		require.EqualValues(t, 1, r.swaps.Load())
		require.Equal(t, status.Following, p.status().State)
		p.emit(orders, change.Insert, 5)
		require.Equal(t, []string{`orders 4 insert {"id":5}`}, p.store(5))
		p.shutDown()
	})
}

func TestSwapThatIsOnlySpooledIsNotLoggedAsDone(t *testing.T) {
	for _, parked := range []bool{false, true} {
		withUpserts(t, func(t *testing.T, r *replacing) {
			var log strings.Builder
			p := r.follow(t, func(f *Feed) { f.Log = slog.New(slog.NewTextHandler(&log, nil)) })
			r.parked.Store(parked)
			p.beginLoad(source.Load{})
			p.EndLoad(orders.Table)
			p.store(2)
			p.shutDown()
			require.Equal(t, parked, strings.Contains(log.String(), "wait in its spool"))
			require.Equal(t, !parked, strings.Contains(log.String(), "have replaced the old"))
		})
	}
}

func TestRestartAtEachStepOfAReloadSwapsOnce(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t)
		restart := func() (reload bool) {
			p.shutDown()
			p, _ = r.start(t, r)
			return p.announce(orders).Reload
		}
		require.NoError(t, p.request(status.Reload, 7))
		require.Equal(t, []change.Table{orders.Table}, p.Reloads())
		require.Empty(t, p.Reloads())
		require.True(t, restart())

		p.beginLoad(source.Load{Unbroken: true})
		p.store(2)
		r.pending = "lost"
		require.True(t, restart())

		p.beginLoad(source.Load{Unbroken: true})
		p.store(2)
		require.False(t, restart())
		require.NoError(t, p.request(status.Reload, 7))
		require.Empty(t, p.Reloads(), "the request has been taken before")
		p.emit(orders, change.Insert, 2)
		require.Equal(t, []string{`orders 1 insert {"id":2}`, `unseen orders 0 insert {"id":2}`}, p.store(3))

		p.beginLoad(source.Load{Resume: true})
		p.EndLoad(orders.Table)
		r.refusing.Store(true)
		p.store(4)
		require.False(t, restart())
		require.Equal(t, status.Reloading, p.status().State)
		r.refusing.Store(false)
		elapse(time.Minute)
		require.EqualValues(t, 1, r.swaps.Load())

		require.False(t, restart(), "no checkpoint has recorded the swap")
		p.emit(orders, change.Insert, 3)
		require.Equal(t, []string{`orders 0 insert {"id":3}`}, p.store(5))
		require.EqualValues(t, 1, r.swaps.Load())
		p.shutDown()
	})
}

func TestSchemaChangeBeginsAReloadAgainAndStaleRowsGetNoChanges(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t)
		p.beginLoad(source.Load{Unbroken: true})
		w := p.OpenWindow(orders.Table)
		for i, rewritten := range []bool{false, true} {
			handling, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders, Rewritten: rewritten})
			require.NoError(t, err)
			require.True(t, handling.Reload)
			p.emit(orders, change.Insert, 2)
			require.Len(t, p.store(2), 1-i)
		}
		require.ErrorIs(t, w.Emit(t.Context(), orders, block(1), 1), source.ErrStaleWindow)
		p.EndLoad(orders.Table)
		p.store(3)
		require.Zero(t, r.swaps.Load())
		p.shutDown()
	})
}

func TestSchemaChangeDuringAFirstLoadHasTheSameNumberInAReplay(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.opened.Key = orders.Key
		for run := range 2 {
			p, _ := w.start(t, w)
			p.announce(orders)
			p.beginLoad(source.Load{Resume: run > 0})
			p.load(p.OpenWindow(orders.Table), slices.Repeat([]int{1}, 1+run)...)
			p.store(1)
			p.emit(orders, change.Insert, 2)
			if run == 0 {
				p.Ack(p.next(), nil)
			} else {
				require.Nil(t, p.batcher.open, "the target has columns that came after this row")
			}
			handling, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders})
			require.NoError(t, err)
			require.False(t, handling.Reload)
			p.shutDown()
			w.opened.Settled = 1
		}
		require.Equal(t, []string{"clear", "alter 0", "alter 0"}, w.calls)
	})
}

func TestChangesOfAnAppendTableFollowItsLoadedRows(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.opened.Append = true
		p, _ := w.start(t, w)
		p.announce(orders)
		p.beginLoad(source.Load{})
		window := p.OpenWindow(orders.Table)
		p.emit(orders, change.Insert, 1)
		p.load(window, 1)
		require.Equal(t, []string{`orders 0 read {"id":1}`}, p.store(1))
		p.EndLoad(orders.Table)
		require.Equal(t, []string{`orders 1 insert {"id":1}`}, p.store(2))
		p.shutDown()
	})
}

func TestLoadLeavesRoomForTheLog(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w, func(f *Feed) { f.Typed, f.window.budget = true, 4*batchCost })
		items := shape("items")
		p.announce(orders)
		p.announce(items)
		p.beginLoad(source.Load{})
		var blocks atomic.Int64
		go func() {
			for window := p.OpenWindow(orders.Table); window.Emit(t.Context(), orders, slices.Grow(block(1), batchCost), 1) == nil; {
				blocks.Add(1)
			}
		}()
		elapse(time.Minute)
		require.EqualValues(t, 2, blocks.Load())
		for n, ahead := range []int{2, 0} {
			p.emit(items, change.Insert, n)
			p.Checkpoint(at(n))
			elapse(time.Minute)
			for range ahead {
				require.Equal(t, orders, p.nextWhole().Runs[0].Shape)
			}
			require.Equal(t, items, p.nextWhole().Runs[0].Shape)
			for synctest.Wait(); n == 0 && p.window.loadQueued > 0; synctest.Wait() {
				p.nextWhole()
			}
		}
		require.EqualValues(t, 4, blocks.Load(), "nothing was acknowledged")
		p.shutDown()
	})
}

func TestBatchEndsBetweenTransactionsUnlessOneIsTooLarge(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w, func(f *Feed) { f.window.budget = 16 * batchCost })
		p.announce(orders)
		large := change.Change{Shape: orders, Op: change.Insert, Row: []byte(`"` + strings.Repeat("x", batchCost) + `"`)}
		for _, rows := range []int{3, 9} {
			for range rows {
				require.NoError(t, p.Emit(t.Context(), large))
				elapse(time.Second)
			}
			p.Checkpoint(at(rows))
		}
		for _, rows := range []int{3, 8, 1} {
			require.EqualValues(t, rows, p.nextWhole().Runs[0].Count)
		}
		p.shutDown()
	})
}

func TestParkedTableIsReloadedOnceItIsAnnounced(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t)
		require.NoError(t, p.Park(orders.Table, errors.New("denied")))
		require.Equal(t, "denied", p.status().Trouble.Reason)
		require.True(t, fault.IsRefusal(p.request(status.Reload, 1)))
		p.store(2)
		p.shutDown()

		p, _ = r.start(t, r)
		require.True(t, p.announce(orders).Reload)
		p.beginLoad(source.Load{Unbroken: true})
		p.emit(orders, change.Insert, 2)
		require.Equal(t, []string{`unseen orders 0 insert {"id":2}`}, p.store(3), "the old rows have missed changes")
		p.shutDown()
	})
}

func TestHistoryIsNeverGivenUpUnasked(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		r.opened.Append = true
		p := r.follow(t)
		r.opened.Keeps = true // The target was empty when it was opened.
		p.emit(orders, change.Delete, 1)
		p.store(2)
		require.True(t, fault.IsRefusal(p.Park(orders.Table, io.EOF)))
		require.ErrorContains(t, p.request(status.Reload, 1), "rows that the source has lost")

		r.damage.Store("it was rolled back")
		elapse(time.Second)
		require.Empty(t, p.Reloads())
		require.Equal(t, status.Parked, p.status().State)
		require.NoError(t, p.request(status.Reload, 2))
		require.Len(t, p.Reloads(), 1)
		p.shutDown()
	})
}

func TestDamagedTargetIsFrozenAndReloaded(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t)
		r.damage.Store("it was rolled back")
		elapse(time.Second)
		require.Len(t, p.Reloads(), 1)
		p.emit(orders, change.Insert, 2)
		require.Empty(t, p.store(2))
		p.shutDown()
	})
}

func TestDropReloadsATableWhoseTargetWasNeverKnown(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		r.opened.ID = ""
		p := r.follow(t)
		r.opened.ID = "made again"
		require.NoError(t, p.request(status.Drop, 1))
		require.Len(t, p.Reloads(), 1)
		p.shutDown()

		p, _ = r.start(t, r)
		require.True(t, p.announce(orders).Reload)
		p.shutDown()
	})
}

func TestReloadIsRefusedWhereItCouldNotTellTheRowsApart(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		r.merged = true
		p := r.follow(t)
		require.ErrorContains(t, p.request(status.Reload, 1), "no column tells them apart")
		require.Empty(t, p.Reloads())
		p.shutDown()
	})
}

// rereading finds the rows 1 and 2, in a snapshot that checkpoint 3 has passed.
type rereading struct{ source.Reader }

func (rereading) Reread(_ context.Context, _ *change.Shape, _ [][]byte, visit func([]byte) error) (func([]byte) (bool, error), error) {
	passed := func(state []byte) (bool, error) { return string(state) == "3", nil }
	return passed, errors.Join(visit([]byte(`{"id":1}`)), visit([]byte(`{"id":2}`)))
}

func TestRepairWaitsForTheLogAndLeavesItTheKeysThatChanged(t *testing.T) {
	withUpserts(t, func(t *testing.T, r *replacing) {
		p := r.follow(t, func(f *Feed) { f.Reader = rereading{f.Reader} })
		repaired := make(chan error, 1)
		go func() { repaired <- p.request(status.Repair, 1, `{"id":1}`, `{"id":2}`, `{"id":3}`, `{"id":4}`) }()
		synctest.Wait()
		p.emit(orders, change.Insert, 2, 4)
		require.Len(t, p.store(2), 2)
		require.Empty(t, repaired)
		require.Equal(t, []string{`orders 0 delete {"id":3}`, `orders 1 insert {"id":1}`}, p.store(3))
		require.NoError(t, <-repaired)
		p.emit(orders, change.Insert, 5)
		require.Equal(t, []string{`orders 3 insert {"id":5}`}, p.store(4), "a replay would give it this number")
		p.shutDown()
	})
}

func TestLoadThatTheFirstVersionSavedGoesOnInPlace(t *testing.T) {
	s, err := parseState([]byte(`{"version":1,"tables":{"shop":{"a":{"generation":"1.1","next":9,"loading":true,"target":"x"}}}}`))
	require.NoError(t, err)
	require.Equal(t, position{Generation: "1.1", Loading: true}, s.Loads["shop"]["a"])
	require.Equal(t, position{Generation: "1.1.live", Next: 9, Target: "x", Frozen: true, Unnumbered: true}, s.Tables["shop"]["a"])
}
