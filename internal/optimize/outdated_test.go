package optimize

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

func footerOf(t *testing.T, tb *tabletest.Table, path string) (data []byte, footer *metadata.FileMetaData) {
	data, err := tb.View().Store.Get(t.Context(), path)
	require.NoError(t, err)
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	return data, reader.MetaData()
}

// appendWithoutLegacyAnnotations commits a row in a file whose times have only their logical type.
func appendWithoutLegacyAnnotations(t *testing.T, tb *tabletest.Table, row string) {
	entry := tb.Store(iceberg.EntryContentData, row)[0]
	data, footer := footerOf(t, tb, entry.FilePath())
	for _, element := range footer.FileMetaData.Schema {
		if element.GetType().String() == "INT64" {
			element.ConvertedType = nil
		}
	}
	stripped := bytes.NewBuffer(data[:len(data)-8-footer.Size()])
	length, err := footer.WriteTo(stripped, nil)
	require.NoError(t, err)
	stripped.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), "PAR1"...))

	path := entry.FilePath() + ".old.parquet"
	require.NoError(t, tb.View().Store.Put(t.Context(), path, stripped.Bytes()))
	builder, err := iceberg.NewDataFileBuilder(tb.View().Spec, iceberg.EntryContentData, path, iceberg.ParquetFile,
		entry.Partition(), nil, nil, entry.Count(), int64(stripped.Len()))
	require.NoError(t, err)
	tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Add: []iceberg.DataFile{builder.Build()}} })
}

func TestAFullRunRewritesTimesThatLackTheLegacyAnnotation(t *testing.T) {
	types := iceberg.PrimitiveTypes
	for name, column := range map[string]struct {
		kind  iceberg.Type
		value string
	}{
		"timestamp": {types.Timestamp, `"2024-02-29T13:05:00.000001"`},
		"time":      {types.Time, `"13:05:00.000001"`},
		"nested":    {&iceberg.ListType{ElementID: 9, Element: types.Timestamp}, `["2024-02-29T13:05:00"]`},
	} {
		t.Run(name, func(t *testing.T) {
			def := tabletest.Define(types.Int32, column.kind)
			def.Spec = tabletest.PartitionBy(1, iceberg.IdentityTransform{})
			tb := tabletest.Create(t, laketest.Local(t), def)
			rows := []string{`{"a":1,"b":` + column.value + `}`, `{"a":2,"b":` + column.value + `}`}
			appendWithoutLegacyAnnotations(t, tb, rows[0])
			tb.Append(rows[1])
			require.Equal(t, rows, tb.Rows(), "the old file is readable")
			require.Zero(t, run(t, tb, Defaults(), Tidy).FilesRewritten)

			dry, err := newOptimizer(t, Defaults()).Run(t.Context(), tb.Committer, Options{Effort: Full, DryRun: true})
			require.NoError(t, err)
			require.EqualValues(t, 1, dry.FilesRewritten)
			require.EqualValues(t, 1, run(t, tb, Defaults(), Full).FilesRewritten)
			requireSame(t, rows, tb.Rows())
			data, _ := tb.Files()
			for _, f := range data {
				_, footer := footerOf(t, tb, f.Path)
				elements := footer.FileMetaData.Schema
				require.Contains(t, elements[len(elements)-1].GetConvertedType().String(), "_MICROS")
			}
			require.Zero(t, run(t, tb, Defaults(), Full), "a second run has nothing to do")
		})
	}
}

func TestAFullRunRewritesRawLZ4UnlessTheTableAsksForIt(t *testing.T) {
	const codecKey = "write.parquet.compression-codec"
	tb := newTable(t, false)
	setProperty(tb, codecKey, "lz4_raw")
	tb.Append(order(1, 0))
	require.Zero(t, run(t, tb, Defaults(), Full).FilesRewritten)

	setProperty(tb, codecKey, "lz4")
	require.EqualValues(t, 1, run(t, tb, Defaults(), Full).FilesRewritten)
	require.Equal(t, []string{order(1, 0)}, tb.Rows())
	data, _ := tb.Files()
	_, footer := footerOf(t, tb, data[0].Path)
	chunk, err := footer.RowGroup(0).ColumnChunk(0)
	require.NoError(t, err)
	require.Equal(t, compress.Codecs.Snappy, chunk.Compression())
}

func TestAFullRunDoesNotLeaveOutdatedFilesToAnotherEngine(t *testing.T) {
	types := iceberg.PrimitiveTypes
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(types.Int32, types.Timestamp))
	kept, deleted := `{"a":1,"b":"2024-02-29T13:05:00"}`, `{"a":2,"b":null}`
	appendWithoutLegacyAnnotations(t, tb, kept)
	tb.Append(deleted)
	tb.Upsert(equality, nil, deleted)

	// Nothing listens there, so a call to Spark would fail the run.
	c := Defaults()
	c.Engine, c.Spark.URL = Spark, fmt.Sprint("hive2://127.0.0.1:", rig.FreePort(t))
	require.EqualValues(t, 2, run(t, tb, c, Full).FilesRewritten)
	require.Equal(t, []string{kept}, tb.Rows())
}

func TestAFullRunMendsTheMetadataOfAnEmptyTable(t *testing.T) {
	const field = `,"current-snapshot-id":-1`
	tb := newTable(t, false)
	stored := func() string {
		data, err := tb.View().Store.Get(t.Context(), tb.Fresh().MetadataLocation)
		require.NoError(t, err)
		return string(data)
	}
	path := strings.TrimPrefix(tb.View().MetadataLocation, "file://")
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(stored(), field, "", 1)), 0o600))
	require.NotContains(t, stored(), field)

	run(t, tb, Defaults(), Full)
	mended := stored()
	require.Contains(t, mended, field)
	require.Nil(t, tb.Fresh().Snapshot)
	run(t, tb, Defaults(), Full)
	require.Equal(t, mended, stored(), "a second run has nothing to do")
}

func TestAFullRunDoesNotLeaveOutdatedFilesToDLC(t *testing.T) {
	mock, types := dlctest.Start(t, dlctest.Behaviour{}), iceberg.PrimitiveTypes
	cat, err := catalog.Open(t.Context(), mock.Config())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cat.Close()) })
	tb := tabletest.Create(t, cat, tabletest.Define(types.Int32, types.Timestamp))
	row := `{"a":1,"b":"2024-02-29T13:05:00"}`
	appendWithoutLegacyAnnotations(t, tb, row)

	c := Defaults()
	c.Engine, c.DLC.Name = DLC, dlctest.JobEngine
	o, err := New(c.Unlimited(), mock.Config(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	for _, want := range []int64{1, 0} {
		work, err := o.Run(t.Context(), tb.Committer, Options{Effort: Full})
		require.NoError(t, err)
		require.Equal(t, want, work.FilesRewritten)
	}
	require.Equal(t, []string{row}, tb.Rows())
	require.Equal(t, 1, mock.Calls("SetOptimizerPolicy"))
}
