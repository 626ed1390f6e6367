package datafile

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Store encodes and stores one file for each group, several at a time, and returns them in the groups' order.
func (m *Maker) Store(ctx context.Context, store lake.Store, policy fault.Policy, groups []*Group) ([]iceberg.DataFile, error) {
	const uploads = 16
	files := make([]iceberg.DataFile, len(groups))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(uploads)
	for i, group := range groups {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			f, data, err := m.Encode(group)
			if err != nil {
				return err
			}
			files[i] = f
			return policy.Do(ctx, func() error { return store.Put(ctx, f.FilePath(), data) })
		})
	}
	return files, g.Wait()
}

// RollingWriter writes one partition's rows to files of the target size. Partition may change after Close.
type RollingWriter struct {
	Maker     *Maker
	Store     lake.Store
	Partition Partition
	Target    int64

	// Files are those that are finished, and Rows counts their rows.
	Files []iceberg.DataFile
	Rows  int64

	upload lake.Upload
	writer *Writer
	// pending gathers small batches, so that a file's encodings are chosen from a fair sample.
	pending     []Rows
	pendingRows int
}

// enoughRows is about how many rows are written at a time, and so how far a file may go beyond the target.
const enoughRows = 4096

// Write adds rows, which it may keep until the next call.
func (w *RollingWriter) Write(ctx context.Context, rows Rows) error {
	const enoughBatches = 64
	for index := range slices.Chunk(rows.Index, enoughRows) {
		w.pending = append(w.pending, Rows{Batch: rows.Batch, Index: index})
		w.pendingRows += len(index)
		if w.pendingRows < enoughRows && len(w.pending) < enoughBatches && rows.Batch.Size() < 1<<20 {
			continue
		}
		err := w.flush(ctx)
		if err == nil && w.writer.Size() >= w.Target {
			err = w.Close(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *RollingWriter) flush(ctx context.Context) (err error) {
	if len(w.pending) == 0 {
		return nil
	}
	if w.writer == nil {
		path := w.Maker.Path(w.Partition)
		w.upload, err = w.Store.Create(ctx, path)
		if err != nil {
			return err
		}
		w.writer = w.Maker.NewWriter(w.upload, path, w.Partition)
	}
	err = w.writer.Write(w.pending...)
	w.pending, w.pendingRows = nil, 0
	return err
}

// Close ends the current file, if there is one.
func (w *RollingWriter) Close(ctx context.Context) error {
	if err := w.flush(ctx); err != nil || w.writer == nil {
		return err
	}
	f, err := w.writer.Close()
	if err == nil {
		err = w.upload.Close()
	}
	if err == nil {
		w.Files = append(w.Files, f)
		w.Rows += f.Count()
		w.writer = nil
	}
	return err
}

// Abort discards the current file, if there is one.
func (w *RollingWriter) Abort() {
	if w.writer != nil {
		w.upload.Abort()
	}
}
