package datafile

import (
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// textReader reads a top-level string or binary column beneath Arrow, whose builders would double the cost.
type textReader struct {
	// leaf is the column's index in the file.
	leaf   int
	chunk  *file.ByteArrayColumnChunkReader
	values []parquet.ByteArray
	levels []int16
}

func isText(field iceberg.NestedField, node schema.Node) bool {
	stored, ok := node.(*schema.PrimitiveNode)
	if kind := vector.KindOf(field.Type); !ok || kind != vector.String && kind != vector.Binary {
		return false
	}
	return stored.PhysicalType() == parquet.Types.ByteArray && stored.RepetitionType() != parquet.Repetitions.Repeated &&
		stored.ConvertedType() != schema.ConvertedTypes.Decimal
}

// open starts on a row group. The caller closes chunk.
func (r *textReader) open(group *file.RowGroupReader) error {
	chunk, err := group.Column(r.leaf)
	r.chunk, _ = chunk.(*file.ByteArrayColumnChunkReader)
	size := min(group.NumRows(), blockRows)
	r.values, r.levels = make([]parquet.ByteArray, size), make([]int16, size)
	return err
}

// read adds the next count values to v.
func (r *textReader) read(v *vector.Vector, count int) error {
	const sample = 64
	required := r.chunk.Descriptor().MaxDefinitionLevel() == 0
	for reserved := false; v.Len() < count; {
		most := len(r.values)
		if v.Len() < sample {
			most = min(most, sample)
		} else if !reserved {
			v.Reserve(1.1 * float64(count) / float64(v.Len()))
			reserved = true
		}
		rows, _, err := r.chunk.ReadBatchInPage(int64(min(most, count-v.Len())), r.values, r.levels, nil)
		if err != nil || rows == 0 {
			return errors.Join(io.ErrUnexpectedEOF, err, r.chunk.Err())
		}
		values := r.values
		for _, level := range r.levels[:rows] {
			if required || level > 0 {
				v.AppendBytes(values[0])
				values = values[1:]
			} else {
				v.AppendNull()
			}
		}
	}
	return nil
}
