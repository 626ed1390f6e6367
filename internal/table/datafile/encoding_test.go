package datafile_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

// written appends rows to a new table, checks that they are read back, and opens their file.
func written(t *testing.T, properties iceberg.Properties, rows []string, kinds ...iceberg.Type) (*file.Reader, iceberg.DataFile) {
	def := tabletest.Define(kinds...)
	def.Properties = properties
	tb := tabletest.Create(t, laketest.Local(t), def)
	entry := tb.Append(rows...).Change.Add[0]
	require.True(t, slices.Equal(rows, tb.Rows()), "the rows are read back")
	data, err := tb.View().Store.Get(t.Context(), entry.FilePath())
	require.NoError(t, err)
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	return reader, entry
}

func chunkOf(t *testing.T, r *file.Reader, i int) (*metadata.ColumnChunkMetaData, metadata.TypedStatistics) {
	chunk, err := r.MetaData().RowGroup(0).ColumnChunk(i)
	require.NoError(t, err)
	statistics, err := chunk.Statistics()
	require.NoError(t, err)
	return chunk, statistics
}

func TestRunsAndNullsOfEveryLengthAreReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, distinct := range []int{1, 2, 5, 200, 300, 1 << 30} {
		codec := []string{"zstd", "gzip", "snappy", "brotli", "lz4_raw", "uncompressed"}[i]
		t.Run(fmt.Sprint(distinct, " values in ", codec), func(t *testing.T) {
			var rows []string
			for len(rows) < 45_000 {
				n := random.IntN(distinct)
				row := fmt.Sprintf(`{"a":%d,"b":"v%[1]d","c":%t}`, n, n%2 == 0)
				if random.IntN(9) == 0 {
					row = `{"a":null,"b":null,"c":null}`
				}
				length := 1
				if len(rows)/3000%2 == 0 {
					length += random.IntN(20)
				}
				rows = append(rows, slices.Repeat([]string{row}, length)...)
			}
			written(t, iceberg.Properties{"write.parquet.compression-codec": codec}, rows, types.Int64, types.String, types.Bool)
		})
	}
}

func TestOnlyAColumnThatRepeatsHasADictionary(t *testing.T) {
	rows := make([]string, 70_000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"a":%d,"b":"%d","c":null,"d":%d}`, i, i/2*7, i/4)
	}
	// The second dictionary needs indexes of 16 bits. The last column's short runs of numbers are left to zstd.
	r, _ := written(t, nil, rows, types.Int32, types.String, types.String, types.Int64)
	for i, want := range []bool{false, true, false, false} {
		chunk, _ := chunkOf(t, r, i)
		require.Equal(t, want, chunk.HasDictionaryPage(), "column %d", i)
	}
}

func TestFooterStatesBoundsAndNulls(t *testing.T) {
	rows := []string{
		`{"a":-5,"b":"é","c":"NaN","d":"-1.50","e":"` + strings.Repeat("x", 5000) + `","f":-2.5}`,
		`{"a":7,"b":"","c":0,"d":"2.00","e":"y","f":-0.5}`,
		`{"a":null,"b":"z","c":3.5,"d":null,"e":null,"f":-1.5}`,
	}
	for _, times := range []int{1, 100} {
		r, entry := written(t, nil, slices.Repeat(rows, times), types.Int64, types.String, types.Float64, iceberg.DecimalTypeOf(5, 2), types.String, types.Float32)
		statistics := func(i int) metadata.TypedStatistics {
			_, s := chunkOf(t, r, i)
			return s
		}
		longs, texts := statistics(0).(*metadata.Int64Statistics), statistics(1).(*metadata.ByteArrayStatistics)
		require.Equal(t, []int64{-5, 7, int64(times)}, []int64{longs.Min(), longs.Max(), longs.NullCount()})
		require.Equal(t, []string{"", "é"}, []string{string(texts.Min()), string(texts.Max())})
		doubles, decimals := statistics(2).(*metadata.Float64Statistics), statistics(3).(*metadata.Int32Statistics)
		require.Equal(t, []any{0.0, true, 3.5}, []any{doubles.Min(), math.Signbit(doubles.Min()), doubles.Max()})
		require.EqualValues(t, times, entry.NaNValueCounts()[3])
		require.Equal(t, []int32{-150, 200}, []int32{decimals.Min(), decimals.Max()})
		require.False(t, statistics(4).HasMinMax(), "a long value is left out")
		floats := statistics(5).(*metadata.Float32Statistics)
		require.Equal(t, []float32{-2.5, -0.5}, []float32{floats.Min(), floats.Max()})
	}
}

func TestBloomFiltersHoldEveryValue(t *testing.T) {
	rows := make([]string, 3000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"a":%d,"b":"v%d"}`, i, i%10)
	}
	const prefix = "write.parquet.bloom-filter-enabled.column."
	r, _ := written(t, iceberg.Properties{prefix + "a": "true", prefix + "b": "true"}, rows, types.Int64, types.String)
	filters, err := r.GetBloomFilterReader().RowGroup(0)
	require.NoError(t, err)
	a, err := filters.GetColumnBloomFilter(0)
	require.NoError(t, err)
	b, err := filters.GetColumnBloomFilter(1)
	require.NoError(t, err)
	longs, texts := metadata.TypedBloomFilter[int64]{BloomFilter: a}, metadata.TypedBloomFilter[parquet.ByteArray]{BloomFilter: b}
	strays := 0
	for i := range rows {
		require.True(t, longs.Check(int64(i)) && texts.Check(fmt.Append(nil, "v", i%10)), i)
		if longs.Check(int64(-1 - i)) {
			strays++
		}
	}
	require.Less(t, strays, len(rows)/20)
}

var uncompressed = iceberg.Properties{"write.parquet.compression-codec": "uncompressed"}

func TestAColumnIsPlainOnceItsDictionaryIsLarge(t *testing.T) {
	rows, filler := make([]string, 9000), strings.Repeat("x", 6000)
	for i := range rows {
		if rows[i] = `{"a":"none","b":1}`; i%3 > 0 {
			rows[i] = fmt.Sprintf(`{"a":"%d%s","b":1}`, i, filler)
		}
	}
	r, _ := written(t, uncompressed, rows, types.String, types.Int32)
	var dictionaries []bool
	for group := range r.NumRowGroups() {
		for i := range 2 {
			chunk, err := r.MetaData().RowGroup(group).ColumnChunk(i)
			require.NoError(t, err)
			dictionaries = append(dictionaries, chunk.HasDictionaryPage())
		}
	}
	require.Equal(t, []bool{true, true, false, true}, dictionaries)
}

func TestAValueOverTheLibrarysPageLimitIsReadBack(t *testing.T) {
	row := `{"a":"` + strings.Repeat("x", int(parquet.DefaultMaxCompressedPageSize)) + `"}`
	r, _ := written(t, uncompressed, []string{row}, types.String)
	chunk, _ := chunkOf(t, r, 0)
	require.Greater(t, chunk.TotalCompressedSize(), parquet.DefaultMaxCompressedPageSize)
}

// Blocks of rows with no null have their levels made in another way than the rest, and share pages with them.
func TestNestedRowsAreReadBackWithAndWithoutNulls(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]string, 9000)
	for i := range rows {
		orNull := func(value string) string {
			if i/3000 == 1 && random.IntN(20) == 0 {
				return "null"
			}
			return value
		}
		var items, entries []string
		for n := range random.IntN(4) {
			items = append(items, orNull(fmt.Sprintf(`{"x":%s}`, orNull(fmt.Sprint(random.IntN(1000))))))
			entries = append(entries, fmt.Sprintf(`"k%d":%d`, n, i))
		}
		list := orNull("[" + strings.Join(items, ",") + "]")
		rows[i] = fmt.Sprintf(`{"a":%s,"b":%s}`, orNull(fmt.Sprintf(`{"id":%d,"items":%s}`, i, list)), orNull("{"+strings.Join(entries, ",")+"}"))
	}
	item := &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 10, Name: "x", Type: types.Int64}}}
	written(t, nil, rows, &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 11, Name: "id", Type: types.Int32, Required: true},
		{ID: 12, Name: "items", Type: &iceberg.ListType{ElementID: 13, Element: item}},
	}}, &iceberg.MapType{KeyID: 14, KeyType: types.String, ValueID: 15, ValueType: types.Int64, ValueRequired: true})
}
