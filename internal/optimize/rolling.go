package optimize

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// rollingWriter writes one partition's rows to files of the target size.
type rollingWriter struct {
	maker     *datafile.Maker
	store     lake.Store
	partition datafile.Partition
	target    int64

	files []iceberg.DataFile
	rows  int64

	upload lake.Upload
	writer *datafile.Writer
	// pending gathers small batches, so that a file's encodings are chosen from a fair sample.
	pending     []datafile.Rows
	pendingRows int
}

// enoughRows is about how many rows are written at a time, and so how far a file may go beyond the target.
const enoughRows = 4096

func (w *rollingWriter) write(ctx context.Context, rows datafile.Rows) error {
	const enoughBatches = 64
	for index := range slices.Chunk(rows.Index, enoughRows) {
		w.pending = append(w.pending, datafile.Rows{Batch: rows.Batch, Index: index})
		w.pendingRows += len(index)
		if w.pendingRows < enoughRows && len(w.pending) < enoughBatches && rows.Batch.Size() < 1<<20 {
			continue
		}
		err := w.flush(ctx)
		if err == nil && w.writer.Size() >= w.target {
			err = w.close(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *rollingWriter) flush(ctx context.Context) (err error) {
	if len(w.pending) == 0 {
		return nil
	}
	if w.writer == nil {
		path := w.maker.Path(w.partition)
		w.upload, err = w.store.Create(ctx, path)
		if err != nil {
			return err
		}
		w.writer = w.maker.NewWriter(w.upload, path, w.partition)
	}
	err = w.writer.Write(w.pending...)
	w.pending, w.pendingRows = nil, 0
	return err
}

// close ends the current file, if there is one.
func (w *rollingWriter) close(ctx context.Context) error {
	if err := w.flush(ctx); err != nil || w.writer == nil {
		return err
	}
	f, err := w.writer.Close()
	if err == nil {
		err = w.upload.Close()
	}
	if err == nil {
		w.files = append(w.files, f)
		w.rows += f.Count()
		w.writer = nil
	}
	return err
}

func (w *rollingWriter) abort() {
	if w.writer != nil {
		w.upload.Abort()
	}
}
