package optimize

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
)

// rewrite is a group's live rows, copied to new files that are not yet committed.
type rewrite struct {
	inputs  []input
	outputs []iceberg.DataFile
	// places holds, for each row in the order read, its number in the order written. It is nil if they are the same.
	places []uint32
}

type input struct {
	*datafile.File
	// deleted holds the positions that deletes had removed, and dropped all that were not copied.
	deleted, dropped *roaring.Bitmap
}

func (in input) copied() int64 { return in.Rows - int64(in.dropped.GetCardinality()) }

func newRewrite(g group) *rewrite {
	r := &rewrite{}
	for _, f := range g {
		r.inputs = append(r.inputs, input{File: f.File, deleted: f.deleted(), dropped: f.deleted()})
	}
	return r
}

func (r *rewrite) rows() int64 { return sum(r.inputs, input.copied) }

// run writes the outputs. After an error they are those that were finished.
func (r *rewrite) run(ctx context.Context, view *commit.View, b *budget, target int64) error {
	columns := view.Schema.Fields()
	maker, err := datafile.NewMaker(view.Metadata, iceberg.EntryContentData, columns)
	if err != nil {
		return err
	}
	maker.Serial, maker.RowGroupBytes = b.limiter != nil, min(maker.RowGroupBytes, b.memory/4)
	view, pace := b.pacer(ctx, view)
	out := &datafile.RollingWriter{Maker: maker, Store: view.Store, Partition: r.inputs[0].Partition, Target: target}
	defer func() {
		out.Abort()
		r.outputs = out.Files
	}()
	write := func(rows datafile.Rows) error {
		if err := pace(); err != nil {
			return err
		}
		return out.Write(ctx, rows)
	}
	read := r.read
	if !maker.Serial {
		read = r.readAhead
	}
	if order := view.Metadata.SortOrder(); order.IsUnsorted() {
		err = read(ctx, view, write)
	} else {
		maker.SortOrderID = order.OrderID()
		s := &sorter{view: view, order: order, memory: b.memory / 2, pace: pace}
		defer s.close()
		err = read(ctx, view, s.add)
		if err == nil {
			r.places, err = s.drain(ctx, write)
		}
	}
	if err == nil {
		err = out.Close(ctx)
	}
	if err == nil && out.Rows != r.rows() {
		err = fmt.Errorf("%s and the files read with it hold %d live rows, but their manifests say %d", r.inputs[0].Path, out.Rows, r.rows())
	}
	return err
}

func (r *rewrite) read(ctx context.Context, view *commit.View, visit func(datafile.Rows) error) error {
	columns := view.Schema.Fields()
	for _, in := range r.inputs {
		dropped := &deletes.Set{Positions: map[string]*roaring.Bitmap{in.Path: in.dropped}}
		err := scan.File(ctx, view, in.File, dropped, columns, func(b scan.Batch) error {
			if len(b.Index) == 0 {
				return nil
			}
			return visit(b.Rows)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readAhead is read on a goroutine of its own, so that decoding and encoding overlap.
func (r *rewrite) readAhead(ctx context.Context, view *commit.View, visit func(datafile.Rows) error) error {
	batches := make(chan datafile.Rows, 1)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer close(batches)
		return safely(func() error {
			return r.read(ctx, view, func(rows datafile.Rows) error {
				select {
				case batches <- rows:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
		})
	})
	g.Go(func() error {
		return safely(func() error {
			for rows := range batches {
				if err := visit(rows); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return g.Wait()
}

// carry adds to carried the new places of the rows that have been deleted since they were copied.
func (r *rewrite) carry(now *inventory, carried datafile.Positions) error {
	var files []*datafile.File
	var ends []int64 // The number of rows up to the end of each output.
	var total, before int64
	for _, f := range r.outputs {
		total += f.Count()
		files = append(files, datafile.Describe(f, 0))
		ends = append(ends, total)
	}
	for _, in := range r.inputs {
		f := now.data[in.Path]
		switch {
		case f == nil:
			return abandon("another writer removed %s", in.Path)
		case !f.stillDeletes(in.deleted):
			return abandon("a rollback restored rows of %s", in.Path)
		}
		for position := range roaring.Values(roaring.AndNot(f.deleted(), in.dropped)) {
			// The row's number in the order read counts the rows of earlier inputs, and skips those that were dropped.
			place := before + int64(position) - int64(in.dropped.Rank(position))
			if r.places != nil {
				place = int64(r.places[place])
			}
			i, _ := slices.BinarySearch(ends, place+1)
			carried.Add(files[i], uint32(place-ends[i]+files[i].Rows))
		}
		before += in.copied()
	}
	return nil
}
