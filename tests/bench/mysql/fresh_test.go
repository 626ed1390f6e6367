package mysql_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// BenchmarkFreshness updates 10,000 rows a second, in three runs of 20 seconds, and times each transaction from MySQL's
// commit until a reader of the lake has found its last row. The pipeline has default settings, and so commits each second.
func BenchmarkFreshness(b *testing.B) {
	const rows, runs, transactions, every = 500_000, 3, 2000, 10 * time.Millisecond
	s, dir, p := newServer(b, rows), b.TempDir(), pipeline{lake: true}
	p.measure(b, s, dir, rows)
	process := rig.Start(b, p.yaml(s, dir))
	w := &watcher{b: b, catalog: laketest.LocalAt(b, dir), read: map[string]bool{}}
	process.Until("a first update is visible", func() bool {
		s.Exec(b, "UPDATE shop.orders SET quantity = 99 WHERE id = 0")
		return w.latest() == 99
	})
	var slow []float64
	for run := range runs {
		first := 1 + run*transactions
		committed, failure := make(chan time.Time, transactions), make(chan error, 1)
		began := time.Now()
		go func() { failure <- update(s, rows, first, every, committed) }()
		var delays []float64
		for len(delays) < transactions {
			require.False(b, process.Exited() || time.Since(began) > 10*transactions*every, process.Tail(20))
			time.Sleep(20 * time.Millisecond) // The resolution of the measurement.
			visible, now := (w.latest()+1)/transactionRows-first, time.Now()
			for len(delays) < visible {
				delays = append(delays, now.Sub(<-committed).Seconds())
			}
		}
		require.NoError(b, <-failure)
		slices.Sort(delays)
		slow = append(slow, delays[transactions*99/100])
		b.Logf("%.0f changes/s: half within %.2f s, 99%% within %.2f s, all within %.2f s", transactions*transactionRows/time.Since(began).Seconds(),
			delays[transactions/2], slow[run], delays[transactions-1])
	}
	process.Stop()
	out, err := rig.Command(b, "verify", process.Config)
	require.NoError(b, err, out)
	slices.Sort(slow)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slow[runs/2], "p99-s")
}

// update makes as many transactions as committed has room for. They number the rows that they change, in quantity.
func update(s *mysqltest.Server, rows, first int, every time.Duration, committed chan<- time.Time) error {
	began := time.Now()
	for i := range cap(committed) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * every))) // Paces the workload.
		from := (first + i) * 7919 * transactionRows % rows
		_, err := s.DB.Exec(fmt.Sprintf("UPDATE shop.orders SET quantity = %d + id - %d WHERE id >= %[2]d AND id < %d",
			(first+i)*transactionRows, from, from+transactionRows))
		if err != nil {
			return err
		}
		committed <- time.Now()
	}
	return nil
}

// watcher reads each of the table's data files once.
type watcher struct {
	b        *testing.B
	catalog  lake.Catalog
	read     map[string]bool
	snapshot int64
	greatest int
}

// latest returns the greatest quantity that the lake holds.
func (w *watcher) latest() int {
	ctx := w.b.Context()
	view, err := commit.Load(ctx, w.catalog, lake.Name{Namespace: "shop", Table: "orders"})
	require.NoError(w.b, err)
	if view.SnapshotID() == w.snapshot {
		return w.greatest
	}
	files, err := view.Files(ctx)
	require.NoError(w.b, err)
	for _, f := range files {
		if f.IsData() && !w.read[f.Path] {
			w.read[f.Path] = true
			require.NoError(w.b, datafile.Read(ctx, view.Table, f, view.Schema.Fields()[2:3], nil, func(batch *vector.Vector, _ int64) error {
				_, greatest, _ := batch.Children[0].Extremes(batch.All())
				w.greatest = max(w.greatest, int(batch.Children[0].Int(greatest)))
				return nil
			}))
		}
	}
	w.snapshot = view.SnapshotID()
	return w.greatest
}
