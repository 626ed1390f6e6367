// Package observe tells an operator how an output is doing, through Benthos's metrics and its /ready endpoint.
// metrics.go counts what is written, and health.go knows which tables are blocked.
package observe

import (
	"errors"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// Monitor follows one output. It is safe for concurrent use.
type Monitor struct {
	rows, skipped, bad, bytes, files, retries     *service.MetricCounter
	lastCommit, indexKeys, tableFiles, tableBytes *service.MetricGauge
	commitTime                                    *service.MetricTimer

	health *health
	// parked holds a failure for the name of each parked table.
	parked sync.Map
	// committers holds a *commit.Committer for each lake.Name.
	committers sync.Map
}

// New returns a monitor whose metrics appear as tables are met.
func New(metrics *service.Metrics) *Monitor {
	const table = "table"
	return &Monitor{
		rows:       metrics.NewCounter("dlc_rows_total", table, "operation"),
		skipped:    metrics.NewCounter("dlc_skipped_rows_total", table),
		bad:        metrics.NewCounter("dlc_bad_rows_total", table),
		bytes:      metrics.NewCounter("dlc_written_bytes_total", table),
		files:      metrics.NewCounter("dlc_written_files_total", table),
		retries:    metrics.NewCounter("dlc_retries_total", table, "cause"),
		commitTime: metrics.NewTimer("dlc_commit_duration_ns", table),
		lastCommit: metrics.NewGauge("dlc_last_commit_timestamp_seconds", table),
		indexKeys:  metrics.NewGauge("dlc_index_keys", table),
		tableFiles: metrics.NewGauge("dlc_table_files", table, "content"),
		tableBytes: metrics.NewGauge("dlc_table_bytes", table),
		health:     newHealth(metrics.NewGauge("dlc_table_blocked", table)),
	}
}

// label is a table's name, or empty for rows that have no table.
func label(name lake.Name) string {
	if name == (lake.Name{}) {
		return ""
	}
	return name.String()
}

// Committed is a sink's OnCommit.
func (m *Monitor) Committed(r write.Report) {
	table := label(r.Table)
	for op, n := range r.Rows {
		if n > 0 {
			m.rows.Incr(int64(n), table, change.Op(op).String())
		}
	}
	m.bad.Incr(0, table)
	m.skipped.Incr(0, table)
	m.indexKeys.Set(int64(r.IndexKeys), table)
	m.health.publish(table)
	m.committers.Store(r.Table, r.Committer)
	m.measure(table, r.View)
	if r.Snapshot == nil {
		return
	}
	for _, f := range r.Change.Add {
		m.files.Incr(1, table)
		m.bytes.Incr(f.FileSizeBytes(), table)
	}
	m.commitTime.Timing(r.Took.Nanoseconds(), table)
	m.lastCommit.Set(time.Now().Unix(), table)
}

// measure publishes a table's size, unless its last writer did not record that.
func (m *Monitor) measure(table string, view *commit.View) {
	if n, ok := view.Total("total-data-files"); ok {
		m.tableFiles.Set(n, table, "data")
	}
	if n, ok := view.Total("total-delete-files"); ok {
		m.tableFiles.Set(n, table, "deletes")
	}
	if n, ok := view.Total("total-files-size"); ok {
		m.tableBytes.Set(n, table)
	}
}

// Skipped is a sink's OnSkipped.
func (m *Monitor) Skipped(name lake.Name, rows int) { m.skipped.Incr(int64(rows), label(name)) }

// BadRows is a sink's OnBadRows.
func (m *Monitor) BadRows(name lake.Name, rows int) { m.bad.Incr(int64(rows), label(name)) }

// Retried is a sink's OnRetry.
func (m *Monitor) Retried(name lake.Name, loop *fault.Loop, err error) {
	table := label(name)
	switch {
	case err == nil:
		m.health.clear(loop)
	case errors.Is(err, fault.ErrConflict):
		// Another writer got through, so the catalog works.
		m.retries.Incr(1, table, "conflict")
		m.health.clear(loop)
	case fault.IsRefusal(err):
		m.retries.Incr(1, table, "refusal")
		m.health.fail(loop, table, err)
	default:
		m.retries.Incr(1, table, "fault")
		m.health.fail(loop, table, err)
	}
}
