package optimize

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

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
