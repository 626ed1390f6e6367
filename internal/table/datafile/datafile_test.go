package datafile_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

var types = iceberg.PrimitiveTypes

// samples holds values of each primitive type, least first.
var samples = []struct {
	kind   iceberg.Type
	values []string
}{
	{types.Bool, []string{`false`, `true`}},
	{types.Int32, []string{`-2147483648`, `0`, `2147483647`}},
	{types.Int64, []string{`-9223372036854775808`, `9007199254740993`}},
	{types.Float32, []string{`-1.5`, `0.25`}},
	{types.Float64, []string{`-0.1`, `2.5`}},
	{iceberg.DecimalTypeOf(9, 2), []string{`"-9999999.99"`, `"0.00"`, `"1.28"`}},
	{iceberg.DecimalTypeOf(18, 0), []string{`"-999999999999999999"`, `"999999999999999999"`}},
	{iceberg.DecimalTypeOf(20, 0), []string{`"-99999999999999999999"`, `"-1"`, `"18446744073709551615"`}},
	{iceberg.DecimalTypeOf(38, 10), []string{`"-9999999999999999999999999999.9999999999"`, `"9999999999999999999999999999.9999999999"`}},
	{types.Date, []string{`"1969-12-31"`, `"2024-02-29"`}},
	{types.Time, []string{`"00:00:00.000001"`, `"23:59:59.999999"`}},
	{types.Timestamp, []string{`"1969-12-31T23:59:59.999999"`, `"2024-02-29T13:05:00.000001"`}},
	{types.TimestampTz, []string{`"1969-12-31T23:59:59.999999Z"`, `"2024-02-29T13:05:00.000001Z"`}},
	{types.UUID, []string{`"079c3e09-677c-4bbd-a479-3f349cb785e7"`, `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`}},
	{iceberg.FixedTypeOf(3), []string{`"AAAA"`, `"////"`}},
	{types.String, []string{`""`, `"a/b#c"`, `"null"`, `"订单"`}},
	{types.Binary, []string{`""`, `"AP8="`}},
}

func rowsOf(values []string) (rows []string) {
	for _, value := range append(slices.Clip(values), "null") {
		rows = append(rows, `{"a":`+value+`}`)
	}
	return rows
}

func TestEachTypeIsReadBackWithItsBounds(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample.kind.String(), func(t *testing.T) {
			tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(sample.kind))
			// Plain and dictionary encoding.
			rows, repeated := rowsOf(sample.values), slices.Repeat(rowsOf(sample.values), 50)
			entry := tb.Append(rows...).Change.Add[0]
			tb.Append(repeated...)
			require.Equal(t, slices.Concat(rows, repeated), tb.Rows())

			require.Equal(t, map[int]int64{1: 1}, entry.NullValueCounts())
			require.Equal(t, map[int]int64{1: int64(len(rows))}, entry.ValueCounts())
			if sample.kind == types.UUID {
				require.Empty(t, entry.LowerBoundValues())
				return
			}
			values := tabletest.Batch(t, tb.View().Schema.Fields(), rows...).Batch.Children[0]
			for at, bound := range map[int][]byte{0: entry.LowerBoundValues()[1], len(sample.values) - 1: entry.UpperBoundValues()[1]} {
				got, err := iceberg.LiteralFromBytes(sample.kind, bound)
				require.NoError(t, err)
				require.True(t, values.Literal(at).Equals(got), "bound %v, want %v", got, values.Literal(at))
			}
		})
	}
}

func TestPartitionsSurviveManifests(t *testing.T) {
	transforms := []iceberg.Transform{
		iceberg.IdentityTransform{}, iceberg.BucketTransform{NumBuckets: 16}, iceberg.TruncateTransform{Width: 2},
		iceberg.DayTransform{}, iceberg.HourTransform{}, iceberg.MonthTransform{},
	}
	for _, sample := range samples {
		for _, transform := range transforms {
			if !transform.CanTransform(sample.kind) {
				continue
			}
			t.Run(fmt.Sprint(transform, " ", sample.kind), func(t *testing.T) {
				def := tabletest.Define(sample.kind)
				def.Spec = tabletest.PartitionBy(1, transform)
				tb := tabletest.Create(t, laketest.Local(t), def)
				rows := rowsOf(sample.values)
				written := map[string]string{}
				for _, f := range tb.Append(rows...).Change.Add {
					written[f.FilePath()] = datafile.Describe(f, 0).Partition.Key
				}
				// A delete's partition comes from the data file's manifest.
				other := tabletest.Open(t, tb.Catalog)
				other.Upsert(iceberg.EntryContentPosDeletes, nil, rows[1:]...)
				data, _ := other.Files()
				for _, f := range data {
					require.Equal(t, written[f.Path], f.Partition.Key)
					require.False(t, f.Partition.Global())
				}
				if transform == transforms[0] {
					require.Len(t, data, len(rows))
				}
				require.Equal(t, rows[:1], tb.Rows())
			})
		}
	}
}

func TestNestedValuesAreReadBack(t *testing.T) {
	point := &iceberg.StructType{FieldList: []iceberg.NestedField{
		{ID: 11, Name: "x y", Type: types.Int32, Required: true},
		{ID: 12, Name: "tags", Type: &iceberg.ListType{ElementID: 13, Element: types.String}},
	}}
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(
		point,
		&iceberg.ListType{ElementID: 14, Element: &iceberg.ListType{ElementID: 15, Element: types.Int64}},
		&iceberg.MapType{KeyID: 16, KeyType: types.String, ValueID: 17, ValueType: &iceberg.StructType{
			FieldList: []iceberg.NestedField{{ID: 18, Name: "v", Type: types.Float64}},
		}},
	))
	rows := slices.Repeat([]string{
		`{"a":{"x y":1,"tags":["p",null,""]},"b":[[1,2],[],null,[null]],"c":{"k":{"v":1.5},"l":null,"m":{"v":null}}}`,
		`{"a":null,"b":null,"c":null}`,
		`{"a":{"x y":2,"tags":[]},"b":[],"c":{}}`,
		`{"a":{"x y":3,"tags":null},"b":[[3]],"c":{"":{"v":"NaN"}}}`,
	}, 2500)
	tb.Append(rows...)
	require.Equal(t, rows, tb.Rows())
}

func TestOldFilesAreReadWithTheNewSchema(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(types.Int32, types.Float32, iceberg.DecimalTypeOf(5, 2), types.String))
	tb.Append(`{"a":7,"b":1.5,"c":"-1.25","d":"dropped"}`)
	data, _ := tb.Files()
	columns := []iceberg.NestedField{
		{ID: 9, Name: "d", Type: types.String}, {ID: 3, Name: "c", Type: iceberg.DecimalTypeOf(30, 2)},
		{ID: 2, Name: "b", Type: types.Float64}, {ID: 1, Name: "renamed", Type: types.Int64},
	}
	var got string
	require.NoError(t, datafile.Read(t.Context(), tb.View().Table, data[0], columns, nil, func(batch *vector.Vector, _ int64) error {
		got = string(batch.AppendJSON(nil, 0))
		return nil
	}))
	require.Equal(t, `{"d":null,"c":"-1.25","b":1.5,"renamed":7}`, got)
}

func TestLargeFileHasRowGroupsAndKnowsItsSize(t *testing.T) {
	const batches, each = 40, 5000
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
	view, random := tb.View(), rand.New(rand.NewPCG(1, 1))
	maker, err := datafile.NewMaker(view.Metadata, iceberg.EntryContentData, view.Schema.Fields())
	require.NoError(t, err)
	maker.RowGroupBytes = 1 << 20
	var out bytes.Buffer
	partition := datafile.NewPartition(0, nil)
	w := maker.NewWriter(&out, maker.Path(partition), partition)
	for b := range batches {
		rows := make([]string, each)
		for i := range rows {
			rows[i] = fmt.Sprintf(`{"id":%d,"region":"%x","n":%d}`, b*each+i, random.Uint64(), random.Int64())
		}
		require.NoError(t, w.Write(tabletest.Batch(t, view.Schema.Fields(), rows...)))
	}
	estimate := w.Size()
	entry, err := w.Close()
	require.NoError(t, err)
	require.EqualValues(t, out.Len(), entry.FileSizeBytes())
	require.InEpsilon(t, out.Len(), estimate, 0.15)
	require.Greater(t, len(entry.SplitOffsets()), 2)
	require.NoError(t, view.Store.Put(t.Context(), entry.FilePath(), out.Bytes()))

	count := func(only *roaring.Bitmap) (rows int) {
		err := datafile.Read(t.Context(), view.Table, datafile.Describe(entry, 1), view.Schema.Fields(), only, func(batch *vector.Vector, first int64) error {
			require.Equal(t, first, batch.Children[0].Int(0))
			rows += batch.Len()
			return nil
		})
		require.NoError(t, err)
		return rows
	}
	require.Equal(t, batches*each, count(nil))
	require.InDelta(t, 4097, count(roaring.BitmapOf(150_000)), 4096, "one batch")
}

func TestPositionsAreReadBack(t *testing.T) {
	view := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false)).View()
	positions, want := datafile.Positions{}, map[string]*roaring.Bitmap{}
	for i, count := range []int{1, 0, 300_000, 2049} {
		f := &datafile.File{Path: fmt.Sprint("file:///", strings.Repeat("x", 40), i), Partition: datafile.NewPartition(0, nil)}
		positions[f] = roaring.New()
		for n := range count {
			positions.Add(f, uint32(3*n))
			want[f.Path] = positions[f]
		}
	}
	maker, err := datafile.NewMaker(view.Metadata, iceberg.EntryContentPosDeletes, datafile.PositionColumns)
	require.NoError(t, err)
	files, err := maker.Store(t.Context(), view.Store, fault.Policy{}, positions.Groups())
	require.NoError(t, err)
	require.Len(t, files, 1)
	f := datafile.Describe(files[0], 1)
	require.Equal(t, []string{"x0", "x3"}, []string{f.MinDataPath[47:], f.MaxDataPath[47:]})
	got, err := datafile.ReadPositions(t.Context(), view.Table, f)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for path, deleted := range want {
		require.True(t, deleted.Equals(got[path]), path)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
	tb.Append(`{"id":1}`)
	data, _ := tb.Files()
	_, err := datafile.ReadPositions(t.Context(), tb.View().Table, data[0])
	require.ErrorContains(t, err, data[0].Path)

	err = datafile.Read(t.Context(), tb.View().Table, &datafile.File{Path: "x.orc", Format: iceberg.OrcFile}, nil, nil, nil)
	require.True(t, fault.IsRefusal(err))
	require.ErrorContains(t, err, "rewrite_data_files")
}

func TestALevelThatGzipLacksIsRefused(t *testing.T) {
	properties := iceberg.Properties{"write.parquet.compression-level": "15"}
	_, err := datafile.Codec(properties)
	require.NoError(t, err)
	properties["write.parquet.compression-codec"] = "gzip"
	_, err = datafile.Codec(properties)
	require.ErrorContains(t, err, "0 to 9")
}
