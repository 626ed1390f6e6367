package optimize

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
)

// lastKey is the table property that holds the time of our last optimization, in RFC 3339.
const lastKey = "dlc-connect.optimize.last"

func optimizedNow() iceberg.Properties {
	return iceberg.Properties{lastKey: time.Now().UTC().Format(time.RFC3339)}
}

// pass is what the steps of one visit to a table share: its settings, its way to commit, and the count of its work.
type pass struct {
	config    Config
	budget    *budget
	committer *commit.Committer
	cache     *deletes.Cache
	policy    policy
	dryRun    bool
	// upTo is the sequence number beyond which files are left alone, so that a run ends while the ingest goes on.
	upTo int64
	work Work
}

func (p *pass) inventory(ctx context.Context) (*inventory, error) {
	return takeInventory(ctx, p.committer.View(), p.cache)
}

func abandon(format string, args ...any) error {
	return fmt.Errorf("%w: %s", commit.ErrAbandon, fmt.Sprintf(format, args...))
}

// commit applies a plan that adds the given files, which are removed if the plan is never sent.
func (p *pass) commit(ctx context.Context, files []iceberg.DataFile, plan func(context.Context, *inventory) (*commit.Change, error)) error {
	stored := p.committer.Clock()
	// The plan holds up the ingest, so all but the newest delete files are read before it.
	view, err := p.committer.Refresh(ctx)
	if err == nil {
		_, err = takeInventory(ctx, view, p.cache)
	}
	sent := false
	if err == nil {
		err = p.commitPatiently(ctx, func(ctx context.Context, base *commit.View) (*commit.Change, error) {
			now, err := takeInventory(ctx, base, p.cache)
			if err != nil {
				return nil, err
			}
			if len(files) > 0 && (now.data[files[0].FilePath()] != nil || now.deletes[files[0].FilePath()] != nil) {
				return nil, nil // An attempt that was thought lost has landed.
			}
			if len(files) > 0 && p.committer.TooOldToCommit(stored) {
				return nil, abandon("its files have waited so long that they may be taken for orphans")
			}
			c, err := plan(ctx, now)
			if err != nil || c == nil {
				return nil, err
			}
			sent = true
			c.Properties = optimizedNow()
			return c, nil
		})
	}
	if err != nil && !sent {
		discard(ctx, p.committer.View(), files)
	}
	return err
}

// commitPatiently commits, and keeps trying for a long time if it only loses races. The ingest has its turn in between.
func (p *pass) commitPatiently(ctx context.Context, plan commit.Plan) error {
	const patience = 10 * time.Minute
	for start := time.Now(); ; {
		_, err := p.committer.Commit(ctx, fault.Policy{Initial: 5 * time.Millisecond, Max: 200 * time.Millisecond}, plan)
		if !errors.Is(err, fault.ErrConflict) || ctx.Err() != nil || time.Since(start) > patience {
			return err
		}
	}
}

// setProperties commits those of the properties that the table does not have already.
func (p *pass) setProperties(ctx context.Context, properties iceberg.Properties) error {
	return p.commitPatiently(ctx, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		differing := maps.Clone(properties)
		maps.DeleteFunc(differing, func(key, value string) bool { return base.Properties[key] == value })
		if len(differing) == 0 {
			return nil, nil
		}
		return &commit.Change{Properties: differing}, nil
	})
}

func paths(files []iceberg.DataFile) (all []string) {
	for _, f := range files {
		all = append(all, f.FilePath())
	}
	return all
}

// discard removes files that no commit has named, also when the work was stopped.
func discard(ctx context.Context, view *commit.View, files []iceberg.DataFile) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = view.Store.Remove(ctx, paths(files)...) // What is left behind is only an orphan.
}

// safely turns a panic, as a damaged file can cause in its decoder, into an error: the ingest shares the process.
func safely(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}

// Work counts what was done to a table, or in a dry run what would be.
type Work struct {
	// FilesRewritten counts data files that were replaced, and DeleteFilesRewritten delete files that were merged,
	// converted or dropped on their own.
	FilesRewritten       int64 `json:"files_rewritten"`
	DeleteFilesRewritten int64 `json:"delete_files_rewritten"`
	FilesWritten         int64 `json:"files_written"`
	BytesRead            int64 `json:"bytes_read"`
	BytesWritten         int64 `json:"bytes_written"`
	RowsExpired          int64 `json:"rows_expired"`
	SnapshotsExpired     int64 `json:"snapshots_expired"`
	OrphansRemoved       int64 `json:"orphans_removed"`
	OrphanBytes          int64 `json:"orphan_bytes"`
}

// Add counts further work.
func (w *Work) Add(more Work) {
	w.FilesRewritten += more.FilesRewritten
	w.DeleteFilesRewritten += more.DeleteFilesRewritten
	w.FilesWritten += more.FilesWritten
	w.BytesRead += more.BytesRead
	w.BytesWritten += more.BytesWritten
	w.RowsExpired += more.RowsExpired
	w.SnapshotsExpired += more.SnapshotsExpired
	w.OrphansRemoved += more.OrphansRemoved
	w.OrphanBytes += more.OrphanBytes
}

func (w *Work) countRewrites(rewrites []*rewrite) {
	for _, r := range rewrites {
		w.FilesRewritten += int64(len(r.inputs))
		w.BytesRead += sum(r.inputs, func(in input) int64 { return in.Size })
		w.countWritten(r.outputs)
	}
}

func (w *Work) countDeletes(removed []*datafile.File, added []iceberg.DataFile) {
	w.DeleteFilesRewritten += int64(len(removed))
	w.BytesRead += sum(removed, func(f *datafile.File) int64 { return f.Size })
	w.countWritten(added)
}

func (w *Work) countWritten(files []iceberg.DataFile) {
	w.FilesWritten += int64(len(files))
	w.BytesWritten += sum(files, iceberg.DataFile.FileSizeBytes)
}

func (w Work) String() string {
	var parts []string
	for _, part := range []struct {
		label        string
		count, bytes int64
	}{
		{"files rewritten", w.FilesRewritten + w.DeleteFilesRewritten, w.BytesRead}, {"files written", w.FilesWritten, w.BytesWritten},
		{"rows expired", w.RowsExpired, 0}, {"snapshots expired", w.SnapshotsExpired, 0}, {"orphans removed", w.OrphansRemoved, w.OrphanBytes},
	} {
		if text := fmt.Sprint(part.label, ": ", humanize.Comma(part.count)); part.bytes > 0 {
			parts = append(parts, text+" ("+humanize.IBytes(uint64(part.bytes))+")")
		} else if part.count > 0 {
			parts = append(parts, text)
		}
	}
	if len(parts) == 0 {
		return "nothing to do"
	}
	return strings.Join(parts, ", ")
}
