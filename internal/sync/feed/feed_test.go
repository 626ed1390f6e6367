package feed

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld()) })
}

func TestProgressNeverSkipsAGap(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		var batches []*Batch
		var durable atomic.Int64
		for n := 1; n <= 3; n++ {
			p.emit(orders, change.Insert, n)
			c := at(n)
			c.Durable = func() { durable.Store(int64(n)) }
			p.Checkpoint(c)
			batches = append(batches, p.next())
		}
		p.Ack(batches[0], nil)
		p.Ack(batches[2], nil)
		elapse(time.Minute)
		require.EqualValues(t, 1, durable.Load())
		p.emit(orders, change.Insert, 4)
		require.EqualValues(t, 1, p.next().Runs[0].Watermark)
		p.shutDown()

		p, state := w.start(t, w)
		require.Equal(t, "1", state)
		p.announce(orders)
		p.emit(orders, change.Insert, 2, 3)
		replay := p.next()
		require.Equal(t, []string{`orders 1 insert {"id":2}`, `orders 2 insert {"id":3}`}, describe(replay))
		before, after := batches[0].Runs[0].Stream, replay.Runs[0].Stream
		require.Equal(t, before.Generation, after.Generation)
		require.Greater(t, after.Epoch, before.Epoch)
		p.shutDown()
	})
}

func TestReconnectInMidTransactionSendsItWholeAndOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		p.Checkpoint(at(1))
		p.emit(orders, change.Insert, 2)
		p.fail <- io.ErrUnexpectedEOF
		batch := p.nextWhole()
		require.Equal(t, []string{`orders 0 insert {"id":1}`}, describe(batch))
		p.Ack(batch, nil)

		require.Equal(t, "1", <-p.runs)
		p.announce(orders)
		p.emit(orders, change.Insert, 2, 3)
		require.Equal(t, []string{`orders 1 insert {"id":2}`, `orders 2 insert {"id":3}`}, describe(p.next()))
		p.shutDown()
	})
}

func TestFailedBatchComesAgainAndHoldsProgress(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		p.Checkpoint(at(1))
		batch := p.next()
		p.Ack(batch, errors.New("rejected"))
		require.Same(t, batch, p.next())
		elapse(time.Minute)
		p.shutDown()

		p, state := w.start(t, w)
		require.Empty(t, state)
		p.shutDown()
	})
}

func TestReaderWaitsWhileTheBudgetIsSpent(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w, func(f *Feed) { f.window.budget = 1000 })
		p.announce(orders)
		big := change.Change{Shape: orders, Op: change.Insert, Row: []byte(`{"id":"` + strings.Repeat("x", 5000) + `"}`)}
		require.NoError(t, p.Emit(t.Context(), big), "a row above the budget still passes")
		var emitted atomic.Bool
		go func() { emitted.Store(p.Emit(t.Context(), big) == nil) }()
		batch := p.next()
		elapse(time.Minute)
		require.False(t, emitted.Load())
		p.Ack(batch, nil)
		synctest.Wait()
		require.True(t, emitted.Load())
		p.shutDown()
	})
}

func TestSingleRowsKeepTheirOrderAcrossTables(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w, func(f *Feed) { f.Pack = false })
		items := shape("items")
		p.announce(orders)
		p.announce(items)
		p.emit(orders, change.Insert, 1)
		p.emit(items, change.Insert, 1)
		p.emit(orders, change.Delete, 1)
		require.Equal(t, []string{`orders 0 insert {"id":1}`, `items 0 insert {"id":1}`, `orders 1 delete {"id":1}`}, describe(p.next()))
		p.shutDown()
	})
}

func TestEachLoadHasItsOwnNumbering(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		generations := map[string]bool{}
		for _, resume := range []bool{false, true, false} {
			p, _ := w.start(t, w)
			p.announce(orders)
			require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: orders, Resume: resume}))
			p.load(p.OpenWindow(orders.Table), 1)
			p.Checkpoint(at(1))
			batch := p.next()
			generations[batch.Runs[0].Stream.Generation] = true
			p.Ack(batch, nil)
			p.shutDown()
		}
		require.Len(t, generations, 3)
		require.Equal(t, []string{"clear", "clear"}, w.calls)
	})
}

func TestSchemaChangeWaitsForEarlierRows(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		altered := make(chan error)
		go func() {
			_, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: shape("orders")})
			altered <- err
		}()
		batch := p.next()
		elapse(time.Minute)
		require.Empty(t, w.calls)
		p.Ack(batch, nil)
		require.NoError(t, <-altered)
		require.Equal(t, []string{"alter 1"}, w.calls)
		p.shutDown()

		w.opened.Settled = 2
		p, _ = w.start(t, w)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		_, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders})
		require.NoError(t, err)
		p.emit(orders, change.Insert, 2)
		require.Equal(t, []string{`orders 2 insert {"id":2}`}, describe(p.next()), "rows of the old schema are not replayed")
		p.shutDown()
	})
}

func TestRenameIsNumberedUnderBothNames(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		p.Ack(p.next(), nil)
		_, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: shape("sales")})
		require.NoError(t, err)
		require.Equal(t, []string{"leave shop.orders 1", "alter 0"}, w.calls)
		p.shutDown()
	})
}

func TestReloadSparesTheHistoryInAnAppendTable(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		w.opened.Append, w.opened.Keeps = true, true
		reloadsAfter := func(op change.Op) bool {
			p, _ := w.start(t, w)
			defer p.shutDown()
			p.announce(orders)
			p.emit(orders, op, 1)
			p.Ack(p.next(), nil)
			require.NoError(t, p.Save(t.Context(), at(1)))
			target, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders, Rewritten: true})
			require.NoError(t, err)
			return target.Reload
		}
		require.True(t, reloadsAfter(change.Insert))
		require.False(t, reloadsAfter(change.Delete))
		require.False(t, reloadsAfter(change.Insert), "it is remembered across a restart")
	})
}

func TestReloadIsRefusedWithoutSnapshots(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w, func(f *Feed) { f.Snapshot = false })
		p.announce(orders)
		_, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders, Rewritten: true})
		require.True(t, fault.IsRefusal(err))
		require.ErrorContains(t, err, "snapshot: true")
		p.shutDown()
	})
}

func TestTableThatMissedChangesIsReloaded(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		run := func(load bool, configure ...func(*Feed)) (reload bool) {
			p, _ := w.start(t, w, configure...)
			defer p.shutDown()
			if p.Tables.Has(orders.Table) {
				reload = p.announce(orders).Reload
			}
			if load {
				require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: orders}))
				p.EndLoad(orders.Table)
			}
			require.NoError(t, p.Save(t.Context(), at(1)))
			return reload
		}
		require.False(t, run(true))
		require.False(t, run(false))

		w.opened.ID = "made again"
		require.True(t, run(false))
		require.True(t, run(true), "the reload is owed until it begins")
		require.False(t, run(false))

		run(false, func(f *Feed) { f.Tables, _ = source.Select(nil, []string{`shop\.orders`}) })
		require.True(t, run(true))
	})
}

func TestTargetThatIsReplacedIsReloadedWhileTheReaderRuns(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.announce(orders)
		p.Checkpoint(at(1))
		w.mu.Lock()
		w.replacement, w.opened.ID = "second", "second"
		w.mu.Unlock()
		elapse(time.Minute)
		require.Equal(t, []change.Table{orders.Table}, p.Reloads())
		require.Empty(t, p.runs)
		p.shutDown()
	})
}

func TestAnotherOutputIsToldOfTruncatesInMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, nil)
		p.announce(orders)
		p.emit(orders, change.Insert, 1)
		p.emit(orders, change.Delete, 1)
		go func() {
			_, _ = p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders, Truncated: true})
		}()
		batch := p.next()
		require.Len(t, batch.Runs, 2, "a packed message has one operation")
		p.Ack(batch, nil)
		require.Equal(t, []string{"orders 2 truncate {}"}, describe(p.next()))
		p.shutDown()
	})
}

func TestOlderProcessStops(t *testing.T) {
	for name, provoke := range map[string]func(*process){
		"while idle":          func(*process) {},
		"before reconnecting": func(p *process) { p.fail <- io.EOF },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, w *world) {
				older, _ := w.start(t, w)
				newer, _ := w.start(t, w)
				provoke(older)
				require.ErrorIs(t, <-older.done, fault.ErrSuperseded)
				require.Empty(t, older.runs)
				newer.shutDown()
			})
		})
	}
}

func TestLagGrowsWhileTheSourceIsUnreachable(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var lag atomic.Int64
		p, _ := w.start(t, w, func(f *Feed) { f.OnLag = func(d time.Duration) { lag.Store(int64(d)) } })
		p.Lag(0)
		p.fail <- io.EOF
		<-p.runs
		elapse(time.Minute)
		require.EqualValues(t, time.Minute, lag.Load())
		p.idle(time.Minute)
		require.Zero(t, lag.Load())
		p.shutDown()
	})
}

func TestLagGrowsWhileTheLogIsNotRead(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var lag atomic.Int64
		p, _ := w.start(t, w, func(f *Feed) { f.OnLag = func(d time.Duration) { lag.Store(int64(d)) } })
		p.announce(orders)
		p.Lag(time.Second)
		require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: orders}))
		elapse(time.Hour)
		require.EqualValues(t, time.Hour+time.Second, lag.Load())
		p.EndLoad(orders.Table)
		p.idle(time.Minute)
		require.Zero(t, lag.Load())
		p.shutDown()
	})
}

func TestSaveThatKeepsFailingIsLoggedRarely(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		var log strings.Builder
		p, _ := w.start(t, w, func(f *Feed) { f.Log = slog.New(slog.NewTextHandler(&log, nil)) })
		w.down.Store(true)
		elapse(12 * time.Minute)
		w.down.Store(false)
		elapse(time.Minute)
		p.shutDown()
		require.Equal(t, 3, strings.Count(log.String(), "The position was not saved"))
		require.Equal(t, 1, strings.Count(log.String(), "The position can be saved again"))
	})
}

func TestSaveThatIsRefusedWaitsUntilThatIsMended(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		w.refusing.Store(true)
		saved := make(chan error, 1)
		go func() { saved <- p.Save(t.Context(), at(1)) }()
		elapse(time.Minute)
		require.Greater(t, w.refused.Load(), int64(1))
		require.Empty(t, saved)
		w.refusing.Store(false)
		require.NoError(t, <-saved)
		p.shutDown()
	})
}

func TestReloadThatIsAskedForDuringALoadOutlastsIt(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		reloads := func(rewritten bool) bool {
			handling, err := p.Alter(t.Context(), change.SchemaChange{Old: orders, New: orders, Rewritten: rewritten})
			require.NoError(t, err)
			return handling.Reload
		}
		p.announce(orders)
		require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: orders}))
		require.True(t, reloads(true))
		p.EndLoad(orders.Table)
		require.True(t, reloads(false))
		require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: orders}))
		require.False(t, reloads(false))
		p.shutDown()
	})
}

func TestRefusalEndsTheFeed(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		p, _ := w.start(t, w)
		p.fail <- fault.Refuse("the log was purged")
		require.EqualError(t, <-p.done, "the log was purged")
		_, err := p.Next(t.Context())
		require.EqualError(t, err, "the log was purged")
	})
}

func TestNewerStateIsRefused(t *testing.T) {
	_, err := ReaderState([]byte(`{"version":3,"tables":[]}`))
	require.ErrorContains(t, err, "run a newer release")
}
