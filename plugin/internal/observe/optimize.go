package observe

import (
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Optimization returns a function that counts each visit of the optimizer to a table.
func (m *Monitor) Optimization(metrics *service.Metrics) func(lake.Name, optimize.Work, error) {
	const table = "table"
	failures := metrics.NewCounter("dlc_optimize_failures_total", table)
	written := metrics.NewCounter("dlc_optimize_written_bytes_total", table)
	removed := metrics.NewCounter("dlc_optimize_removed_total", table, "kind")
	succeeded := metrics.NewGauge("dlc_optimize_last_success_timestamp_seconds", table)
	return func(name lake.Name, work optimize.Work, err error) {
		table := label(name)
		if committer, ok := m.committers.Load(name); ok {
			m.measure(table, committer.(*commit.Committer).View())
		}
		written.Incr(work.BytesWritten, table)
		removed.Incr(work.FilesRewritten, table, "data_files")
		removed.Incr(work.DeleteFilesRewritten, table, "delete_files")
		removed.Incr(work.RowsExpired, table, "rows")
		removed.Incr(work.SnapshotsExpired, table, "snapshots")
		removed.Incr(work.OrphansRemoved, table, "orphans")
		if err != nil {
			failures.Incr(1, table)
			return
		}
		failures.Incr(0, table)
		succeeded.Set(time.Now().Unix(), table)
	}
}
