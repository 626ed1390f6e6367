package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

const (
	reportPeriod = 10 * time.Second
	// lagReports is how many periods pass between lines about the lag while it is shorter than one.
	lagReports = 6
)

// reporter logs the progress of loads and what is decided about tables, and works out the lag.
type reporter struct {
	*shared
	tables *tables
	window *window

	// following says that there is a lag to report: the reader has told one, or has begun a load after a failure.
	following bool
	// behind is the lag that the reader last told, and heard is when.
	behind time.Duration
	heard  time.Time
	// lost is when the reader failed, if it has read nothing since.
	lost time.Time
	// changes counts those read from the log since reported.
	changes  int64
	reported time.Time
}

func (r *reporter) readLog(behind time.Duration) {
	r.following = true
	r.behind = max(behind, 0)
	r.heard = time.Now()
	r.lost = time.Time{}
}

// readsLog reports whether the reader's current run has come to the log, and so has announced all its tables.
func (r *reporter) readsLog() bool { return !r.heard.IsZero() && r.lost.IsZero() }

func (r *reporter) lostReader() {
	if r.lost.IsZero() {
		r.lost = time.Now()
	}
}

func (r *reporter) beganLoad(t *table, resumed bool) {
	r.following = r.following || !r.lost.IsZero()
	r.lost = time.Time{}
	r.Log.Debug("Loading a table", "table", t.name.Qualified(), "resumed", resumed)
}

func (r *reporter) decided(t *table, d tablestate.Decision) {
	name := t.name.Qualified()
	if d.Reason.Missed() {
		r.Log.Info("The target is new or has missed changes", "table", name)
	}
	if d.Event == tablestate.ReloadNeeded {
		r.Log.Info("The table will be loaded again", "table", name, "reason", string(d.Reason))
	} else if d.Reason != "" {
		r.Log.Warn("The table is not loaded again, since its target holds rows that the source has lost. "+
			"To load it afresh, drop the target or route the table to a new name", "table", name)
	}
}

func (r *reporter) keepReporting(ctx context.Context) {
	r.reported = time.Now()
	for n := 0; fault.Sleep(ctx, reportPeriod) == nil; n++ {
		r.mu.Lock()
		r.reportLoads()
		r.reportLag(n%lagReports == 0)
		r.mu.Unlock()
	}
}

func (r *reporter) reportLoads() {
	for name, t := range r.tables.all {
		progress := t.progress()
		if progress == nil || progress.Rows == 0 {
			continue
		}
		attrs := []any{"table", name.Qualified(), "rows", progress.Rows, "rows_per_second", progress.Rate}
		if left, known := progress.Left(); known {
			attrs = append(attrs, "estimated_rows", progress.Estimate, "time_left", left)
		}
		r.Log.Info("Loading a table", attrs...)
	}
}

// lag returns how far the stored rows trail the source, if that is known.
func (r *reporter) lag() (lag time.Duration, known bool) {
	if !r.following && r.lost.IsZero() {
		return 0, false
	}
	lag = r.behind
	if len(r.window.batches) > 0 {
		lag += time.Since(r.window.batches[0].began)
	}
	// The source may be written while its log is not read: after a failure, or behind a blocked output.
	if since := cmp.Or(r.heard, r.lost); !since.IsZero() && time.Since(since) >= reportPeriod {
		lag = max(lag, r.behind+time.Since(since))
	}
	return lag, true
}

// reportLag tells OnLag the lag. It also logs it if it is long, or if a line is due and there were changes.
func (r *reporter) reportLag(due bool) {
	lag, known := r.lag()
	if !known {
		return
	}
	if r.OnLag != nil {
		r.OnLag(lag)
	}
	if r.lost.IsZero() && (lag >= reportPeriod || due && r.changes > 0) {
		rate := int64(float64(r.changes) / time.Since(r.reported).Seconds())
		r.Log.Info("Following changes", "lag", lag.Round(time.Millisecond), "changes", r.changes, "changes_per_second", rate)
		r.changes = 0
		r.reported = time.Now()
	}
}
