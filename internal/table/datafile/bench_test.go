package datafile_test

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector/vectortest"
)

const benchRows = 200_000

// An encoder returns a function that writes a file of the same rows as the given one.
type encoder func(b *testing.B, file []byte) func() []byte

var libraries = map[string]encoder{"arrow-go": arrowEncoder(true), "arrow-go-plain": arrowEncoder(false)}

// BenchmarkEncode turns columns that are in memory into a file, on one core and with zstd at level 1.
func BenchmarkEncode(b *testing.B) {
	for _, sample := range vectortest.Samples {
		b.Run(sample.Name, func(b *testing.B) {
			meta, err := table.NewMetadata(iceberg.NewSchema(0, sample.Columns...), iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "file:///t", nil)
			require.NoError(b, err)
			maker, err := datafile.NewMaker(meta, iceberg.EntryContentData, sample.Columns)
			require.NoError(b, err)
			maker.Serial = true
			batch := sample.Batch(b, benchRows)
			group := &datafile.Group{Rows: []datafile.Rows{{Batch: batch, Index: batch.All()}}}
			ours := func() []byte {
				_, file, err := maker.Encode(group)
				require.NoError(b, err)
				return file
			}
			b.Run("ours", func(b *testing.B) { measure(b, ours) })
			for name, library := range libraries {
				b.Run(name, func(b *testing.B) { measure(b, library(b, ours())) })
			}
		})
	}
}

func measure(b *testing.B, encode func() []byte) {
	var file []byte
	for b.Loop() {
		file = encode()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRows), "ns/row")
	b.ReportMetric(float64(len(file))/benchRows, "bytes/row")
}

func arrowEncoder(dictionary bool) encoder {
	return func(b *testing.B, file []byte) func() []byte {
		columns := readArrow(b, file)
		properties := parquet.NewWriterProperties(parquet.WithDictionaryDefault(dictionary), parquet.WithStoreDecimalAsInteger(true),
			parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1))
		return func() []byte {
			var out bytes.Buffer
			require.NoError(b, pqarrow.WriteTable(columns, &out, benchRows, properties, pqarrow.DefaultWriterProps()))
			return out.Bytes()
		}
	}
}

func readArrow(b *testing.B, file []byte) arrow.Table {
	columns, err := pqarrow.ReadTable(b.Context(), bytes.NewReader(file), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(b, err)
	return columns
}
