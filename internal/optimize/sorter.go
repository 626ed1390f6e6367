package optimize

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"os"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// numberColumn holds, in a spilled run, each row's number in the order read. Iceberg keeps such ids from tables.
var numberColumn = iceberg.NestedField{ID: math.MaxInt32 - 150, Name: "_number", Type: iceberg.PrimitiveTypes.Int64, Required: true}

// sorter sorts more rows than fit in memory, by spilling sorted runs to temporary files and merging them.
type sorter struct {
	view   *commit.View
	order  table.SortOrder
	memory int64
	pace   func() error

	// count numbers the rows as they are added. buffered holds those since the last spill, and bytes their size.
	count    uint32
	buffered []sortRow
	bytes    int64
	runs     []*os.File
}

type sortRow struct {
	key    []byte
	batch  *vector.Vector
	row    int32
	number uint32
}

func compareRows(a, b sortRow) int {
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.number, b.number))
}

// keyed returns rows with their keys, and the memory that they take.
func (s *sorter) keyed(dst []sortRow, rows datafile.Rows, number func(row int32) uint32) ([]sortRow, int64) {
	const rowOverhead = 96
	key, size := newSortKey(s.order, rows.Batch), rows.Batch.Size()
	var keys []byte
	for _, row := range rows.Index {
		start := len(keys)
		keys = key.append(keys, int(row))
		dst = append(dst, sortRow{key: keys[start:], batch: rows.Batch, row: row, number: number(row)})
	}
	return dst, int64(size + 2*len(keys) + rowOverhead*len(rows.Index))
}

func (s *sorter) add(rows datafile.Rows) error {
	var size int64
	s.buffered, size = s.keyed(s.buffered, rows, func(int32) uint32 { s.count++; return s.count - 1 })
	s.bytes += size
	if s.bytes < s.memory {
		return s.pace()
	}
	return s.spill()
}

func (s *sorter) runColumns() []iceberg.NestedField {
	return append(s.view.Schema.Fields(), numberColumn)
}

// gather copies rows into new batches of runColumns.
func (s *sorter) gather(rows iter.Seq[sortRow], visit func(datafile.Rows) error) error {
	const batchRows = 4096
	columns := s.runColumns()
	last, batch := len(columns)-1, vector.NewBatch(columns)
	for r := range rows {
		for i, to := range batch.Children[:last] {
			to.AppendRange(r.batch.Children[i], int(r.row), int(r.row)+1)
		}
		batch.Children[last].AppendInt(int64(r.number))
		batch.Seal()
		if batch.Len() == batchRows {
			if err := visit(datafile.Rows{Batch: batch, Index: batch.All()}); err != nil {
				return err
			}
			batch = vector.NewBatch(columns)
		}
	}
	if batch.Len() == 0 {
		return nil
	}
	return visit(datafile.Rows{Batch: batch, Index: batch.All()})
}

func (s *sorter) spill() error {
	maker, err := datafile.NewMaker(s.view.Metadata, iceberg.EntryContentData, s.runColumns())
	if err != nil {
		return err
	}
	maker.Serial, maker.RowGroupBytes = true, 1<<20 // The merge holds a row group of every run.
	file, err := os.CreateTemp("", "dlc-connect-sort-*.parquet")
	if err != nil {
		return err
	}
	s.runs = append(s.runs, file)
	w := maker.NewWriter(file, file.Name(), datafile.NewPartition(-1, nil))
	slices.SortFunc(s.buffered, compareRows)
	err = s.gather(slices.Values(s.buffered), func(rows datafile.Rows) error { return errors.Join(s.pace(), w.Write(rows)) })
	if err == nil {
		_, err = w.Close()
	}
	s.buffered, s.bytes = nil, 0
	return err
}

// drain writes all rows in order, and returns the place that each, by its number, took.
func (s *sorter) drain(ctx context.Context, write func(datafile.Rows) error) ([]uint32, error) {
	slices.SortFunc(s.buffered, compareRows)
	errs := make([]error, len(s.runs)+1)
	runs := []iter.Seq[[]sortRow]{slices.Values([][]sortRow{s.buffered})}
	for i, file := range s.runs {
		runs = append(runs, s.readRun(ctx, file, &errs[i]))
	}
	places, next := make([]uint32, s.count), uint32(0)
	errs[len(s.runs)] = s.gather(merge(runs), func(rows datafile.Rows) error {
		numbers := rows.Batch.Column(numberColumn.ID)
		for i := range numbers.Len() {
			places[numbers.Int(i)] = next
			next++
		}
		return write(rows)
	})
	return places, errors.Join(errs...)
}

func (s *sorter) readRun(ctx context.Context, file *os.File, failed *error) iter.Seq[[]sortRow] {
	stopped := errors.New("stopped")
	return func(yield func([]sortRow) bool) {
		info, err := file.Stat()
		if err == nil {
			local := &lake.Table{Name: s.view.Name, Metadata: s.view.Metadata, Store: disk.Store{}}
			run := &datafile.File{Path: file.Name(), Format: iceberg.ParquetFile, Size: info.Size()}
			err = datafile.Read(ctx, local, run, s.runColumns(), nil, func(batch *vector.Vector, _ int64) error {
				numbers := batch.Column(numberColumn.ID)
				rows, _ := s.keyed(nil, datafile.Rows{Batch: batch, Index: batch.All()}, func(row int32) uint32 { return uint32(numbers.Int(int(row))) })
				if !yield(rows) {
					return stopped
				}
				return nil
			})
		}
		if !errors.Is(err, stopped) {
			*failed = err
		}
	}
}

func (s *sorter) close() {
	for _, file := range s.runs {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}

// cursor is what is left of a run.
type cursor struct {
	rows []sortRow
	next func() ([]sortRow, bool)
}

// merge yields the rows of sorted runs in order. Each run yields its rows a batch at a time.
func merge(runs []iter.Seq[[]sortRow]) iter.Seq[sortRow] {
	return func(yield func(sortRow) bool) {
		// open is sorted by each run's next row, with the least at the end.
		var open []*cursor
		insert := func(c *cursor) {
			if len(c.rows) == 0 {
				c.rows, _ = c.next()
			}
			if len(c.rows) > 0 {
				at, _ := slices.BinarySearchFunc(open, c, func(a, b *cursor) int { return compareRows(b.rows[0], a.rows[0]) })
				open = slices.Insert(open, at, c)
			}
		}
		for _, run := range runs {
			next, stop := iter.Pull(run)
			defer stop()
			insert(&cursor{next: next})
		}
		for len(open) > 0 {
			least := open[len(open)-1]
			if !yield(least.rows[0]) {
				return
			}
			open = open[:len(open)-1]
			least.rows = least.rows[1:]
			insert(least)
		}
	}
}

// sortKey encodes a batch's rows so that their bytes compare as the table's sort order says.
type sortKey []sortColumn

type sortColumn struct {
	table.SortField
	values *vector.Vector
}

func newSortKey(order table.SortOrder, batch *vector.Vector) (key sortKey) {
	for _, field := range order.Fields() {
		if values := batch.Column(field.SourceID()); values != nil {
			key = append(key, sortColumn{field, transformed(field.Transform, values)})
		}
	}
	return key
}

func transformed(transform iceberg.Transform, from *vector.Vector) *vector.Vector {
	if transform.Equals(iceberg.IdentityTransform{}) {
		return from
	}
	to := vector.NewVector(iceberg.NestedField{Type: transform.ResultType(from.Field.Type)})
	for i := range from.Len() {
		if result := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: from.Literal(i), Valid: !from.IsNull(i)}); result.Valid {
			to.AppendConstant(result.Val.Any(), 1)
		} else {
			to.AppendNull()
		}
	}
	return to
}

func (k sortKey) append(dst []byte, row int) []byte {
	const nullFirst, present, nullLast = 0, 1, 2
	for _, c := range k {
		switch {
		case !c.values.IsNull(row):
			start := len(dst) + 1
			dst = appendOrdered(append(dst, present), c.values, row)
			for i := start; c.Direction == table.SortDESC && i < len(dst); i++ {
				dst[i] = ^dst[i]
			}
		case c.NullOrder == table.NullsFirst:
			dst = append(dst, nullFirst)
		default:
			dst = append(dst, nullLast)
		}
	}
	return dst
}

// appendOrdered adds a value in bytes that compare as the values do. A string ends with two zero bytes, and a zero within
// it is escaped, so that a string sorts before those that start with it.
func appendOrdered(dst []byte, v *vector.Vector, row int) []byte {
	const sign = 1 << 63
	switch v.Kind {
	case vector.String, vector.Binary, vector.Fixed, vector.UUID:
		for _, b := range v.Bytes(row) {
			dst = append(dst, b)
			if b == 0 {
				dst = append(dst, 0xff)
			}
		}
		return append(dst, 0, 0)
	case vector.Decimal:
		b := v.Bytes(row)
		return append(append(dst, b[0]^0x80), b[1:]...)
	case vector.Float, vector.Double:
		f := v.Float(row)
		switch {
		case math.IsNaN(f):
			return binary.BigEndian.AppendUint64(dst, math.MaxUint64)
		case math.Signbit(f):
			return binary.BigEndian.AppendUint64(dst, ^math.Float64bits(f))
		}
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)|sign)
	default:
		return binary.BigEndian.AppendUint64(dst, uint64(v.Int(row))^sign)
	}
}
