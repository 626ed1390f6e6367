package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

const (
	reportPeriod = 10 * time.Second
	// lagReports is how many periods pass between lines about the lag while it is shorter than one.
	lagReports = 6
)

// activity is what the reader has told of the log.
type activity struct {
	behind   time.Duration
	tailing  bool
	changes  int64
	reported time.Time
	// heard is when the reader last told its lag, and lost is when it failed, if it has read nothing since.
	heard, lost time.Time
}

// load is a table's load in progress.
type load struct {
	source.Load
	began time.Time
	rows  int64
}

func (l *load) rate() int64 { return int64(float64(l.rows) / max(time.Since(l.began).Seconds(), 1e-3)) }

// Lag implements source.Feed.
func (f *Feed) Lag(behind time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.behind, f.tailing, f.heard, f.lost = max(behind, 0), true, time.Now(), time.Time{}
}

// lose notes that the reader has failed.
func (f *Feed) lose() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lost.IsZero() {
		f.lost = time.Now()
	}
}

func (f *Feed) keepReporting(ctx context.Context) {
	f.reported = time.Now()
	for n := 0; pause(ctx, reportPeriod); n++ {
		f.report(n%lagReports == 0)
	}
}

// report logs each running load, and the lag if that is long, or is due and there were changes.
func (f *Feed) report(due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, t := range f.tables {
		l := t.load
		if l == nil || l.rows == 0 {
			continue
		}
		rate := l.rate()
		attrs := []any{"table", name.Qualified(), "rows", l.rows, "rows_per_second", rate}
		if left := l.Rows - l.rows; left > 0 && rate > 0 {
			attrs = append(attrs, "estimated_rows", l.Rows, "time_left", time.Duration(left/rate)*time.Second)
		}
		f.Log.Info("Loading a table", attrs...)
	}
	if !f.tailing && f.lost.IsZero() {
		return
	}
	lag := f.behind
	if len(f.unacked) > 0 {
		lag += time.Since(f.unacked[0].began)
	}
	// The source may be written while its log is not read: after a failure, during a load, or behind a blocked output.
	if since := cmp.Or(f.heard, f.lost); !since.IsZero() && time.Since(since) >= reportPeriod {
		lag = max(lag, f.behind+time.Since(since))
	}
	if f.OnLag != nil {
		f.OnLag(lag)
	}
	if f.lost.IsZero() && (lag >= reportPeriod || due && f.changes > 0) {
		rate := int64(float64(f.changes) / time.Since(f.reported).Seconds())
		f.Log.Info("Following changes", "lag", lag.Round(time.Millisecond), "changes", f.changes, "changes_per_second", rate)
		f.changes, f.reported = 0, time.Now()
	}
}
