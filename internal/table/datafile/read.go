package datafile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const (
	readRows = 8192
	// A file up to this size is fetched in one request, and a larger one by ranges.
	wholeFile = 1 << 20
	// rangeBytes is how much of each column is in memory at a time.
	rangeBytes = 2 << 20
)

// Read calls visit with each batch of a file's rows and the position of the batch's first row. The columns are
// top-level fields of the table's schema; one that the file lacks is null. If only is not nil, batches that hold
// none of its positions are left out. Each batch is new, so visit may keep it.
func Read(ctx context.Context, t *lake.Table, f *File, columns []iceberg.NestedField, only *roaring.Bitmap,
	visit func(batch *vector.Vector, first int64) error,
) error {
	return withFile(ctx, t, f, func(raw *file.Reader) error {
		r, err := newReader(raw, t, f, columns)
		if err != nil {
			return fmt.Errorf("read %s: %w", f.Path, err)
		}
		var first int64
		for group := range raw.NumRowGroups() {
			end := first + raw.MetaData().RowGroup(group).NumRows()
			if err := r.rowGroup(ctx, group, first, end, only, visit); err != nil {
				return err
			}
			first = end
		}
		return nil
	})
}

func withFile(ctx context.Context, t *lake.Table, f *File, use func(*file.Reader) error) (err error) {
	// The decoder panics on some kinds of damage.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("read %s: panic: %v", f.Path, cause)
		}
	}()
	if f.Format != iceberg.ParquetFile {
		return fault.Refuse("%s has the %s file %s, and only Parquet can be read; set write.format.default=parquet and rewrite the "+
			"table's files with Spark's rewrite_data_files", t.Name, f.Format, f.Path)
	}
	if f.Rows > math.MaxUint32 {
		return fault.Refuse("%s has %d rows, over the limit of %d for one file; split it with Spark's rewrite_data_files", f.Path, f.Rows, math.MaxUint32)
	}
	var source parquet.ReaderAtSeeker
	if f.Size <= wholeFile {
		data, err := t.Store.Get(ctx, f.Path)
		if err != nil {
			return err
		}
		source = bytes.NewReader(data)
	} else {
		ranges, err := t.Store.Open(ctx, f.Path, f.Size)
		if err != nil {
			return err
		}
		defer ranges.Close()
		source = io.NewSectionReader(ranges, 0, f.Size)
	}
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, rangeBytes
	raw, err := file.NewParquetReader(source, file.WithReadProps(properties))
	if err != nil {
		return fmt.Errorf("read %s: %w", f.Path, err)
	}
	// The library's limits on a page, which keep a damaged header from taking all memory, would refuse a very long value.
	properties.MaxCompressedPageSize = max(properties.GetMaxCompressedPageSize(), f.Size)
	for group := range raw.NumRowGroups() {
		properties.MaxUncompressedPageSize = max(properties.GetMaxUncompressedPageSize(), raw.MetaData().RowGroup(group).TotalByteSize())
	}
	return use(raw)
}

type reader struct {
	arrow   *pqarrow.FileReader
	path    string
	columns []iceberg.NestedField
	// arrowIndexes holds each column's index among the fields that Arrow reads. It is -1 for a column that has a reader in
	// texts, and for one that the file lacks, whose value is in constants.
	arrowIndexes []int
	texts        map[int]*textReader
	constants    []any
	leaves       []int
}

// batchRows reads fewer rows at a time from thousands of fields, in each of which even a null takes room.
func batchRows(columns []iceberg.NestedField) int64 {
	const maxCells = 512 * readRows
	fields, _ := iceberg.IndexByID(iceberg.NewSchema(0, columns...))
	return int64(min(readRows, 1+maxCells/(1+len(fields))))
}

func newReader(raw *file.Reader, t *lake.Table, f *File, columns []iceberg.NestedField) (r *reader, err error) {
	r = &reader{path: f.Path, columns: columns, texts: map[int]*textReader{}}
	r.arrow, err = pqarrow.NewFileReader(raw, pqarrow.ArrowReadProperties{BatchSize: batchRows(columns)}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	for _, c := range columns {
		r.arrowIndexes = append(r.arrowIndexes, -1)
		r.constants = append(r.constants, identityValue(t, f, c.ID))
	}
	root, arrowIndex := raw.MetaData().Schema.Root(), 0
	for at := range root.NumFields() {
		id := int(root.Field(at).FieldID())
		if id <= 0 {
			id = mappedID(t, root.Field(at).Name())
		}
		switch i := slices.IndexFunc(columns, func(c iceberg.NestedField) bool { return c.ID == id }); {
		case i < 0:
		case isText(columns[i], root.Field(at)):
			r.texts[i] = &textReader{leaf: r.arrow.Manifest.Fields[at].ColIndex}
		default:
			r.arrowIndexes[i] = arrowIndex
			r.leaves = appendLeaves(r.leaves, r.arrow.Manifest.Fields[at])
			arrowIndex++
		}
	}
	return r, nil
}

// mappedID finds the id of a column in a file that has none, as those of a migrated Hive table.
func mappedID(t *lake.Table, name string) int {
	for _, field := range t.Metadata.NameMapping() {
		if field.FieldID != nil && slices.Contains(field.Names, name) {
			return *field.FieldID
		}
	}
	field, _ := t.Metadata.CurrentSchema().FindFieldByNameCaseInsensitive(name)
	return field.ID
}

// identityValue returns a column's value in the file's partition, since Hive's files leave such columns out.
func identityValue(t *lake.Table, f *File, id int) any {
	if spec := t.Metadata.PartitionSpecByID(f.Partition.SpecID); spec != nil {
		for _, field := range spec.FieldsBySourceID(id) {
			if field.Transform.Equals(iceberg.IdentityTransform{}) {
				return f.Partition.Values[field.FieldID]
			}
		}
	}
	return nil
}

func appendLeaves(leaves []int, field pqarrow.SchemaField) []int {
	if field.IsLeaf() {
		return append(leaves, field.ColIndex)
	}
	for _, child := range field.Children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}

func (r *reader) rowGroup(ctx context.Context, group int, first, end int64, only *roaring.Bitmap, visit func(*vector.Vector, int64) error) error {
	wanted := func(from, to int64) bool { return only == nil || only.IntersectsWithInterval(uint64(from), uint64(to)) }
	if first == end || !wanted(first, end) {
		return nil
	}
	for _, text := range r.texts {
		if err := text.open(r.arrow.ParquetReader().RowGroup(group)); err != nil {
			return fmt.Errorf("read %s: %w", r.path, err)
		}
		defer text.chunk.Close()
	}
	var records pqarrow.RecordReader
	if len(r.leaves) > 0 {
		var err error
		records, err = r.arrow.GetRecordReader(ctx, r.leaves, []int{group})
		if err != nil {
			return fmt.Errorf("read %s: %w", r.path, err)
		}
		defer records.Release()
	}
	for first < end && wanted(first, end) {
		if err := ctx.Err(); err != nil {
			return err
		}
		count := min(end-first, r.arrow.Props.BatchSize)
		var record arrow.RecordBatch
		if records != nil {
			if !records.Next() {
				return fmt.Errorf("read %s: %w", r.path, errors.Join(io.ErrUnexpectedEOF, records.Err()))
			}
			record = records.RecordBatch()
			count = record.NumRows()
		}
		batch := vector.NewBatch(r.columns)
		for i, text := range r.texts {
			if err := text.read(batch.Children[i], int(count)); err != nil {
				return fmt.Errorf("read %s: %w", r.path, err)
			}
		}
		if wanted(first, first+count) {
			if err := r.complete(batch, record, int(count)); err != nil {
				return fault.Refuse("read %s: %w", r.path, err)
			}
			if err := visit(batch, first); err != nil {
				return err
			}
		}
		first += count
	}
	return nil
}

// complete fills in all of a batch but its texts.
func (r *reader) complete(batch *vector.Vector, record arrow.RecordBatch, count int) error {
	for i, v := range batch.Children {
		if r.arrowIndexes[i] < 0 {
			v.AppendConstant(r.constants[i], count-v.Len())
			continue
		}
		sample := min(count, 64)
		from := record.Column(r.arrowIndexes[i])
		if err := v.AppendArrow(from, 0, sample); err != nil {
			return err
		}
		v.Reserve(1.1 * float64(count) / float64(max(sample, 1)))
		if err := v.AppendArrow(from, sample, count); err != nil {
			return err
		}
	}
	for range count {
		batch.Seal()
	}
	return nil
}
