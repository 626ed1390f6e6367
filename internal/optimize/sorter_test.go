package optimize

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestSortKeysCompareAsTheirValues(t *testing.T) {
	types := iceberg.PrimitiveTypes
	for kind, values := range map[iceberg.Type][]string{
		types.Bool:                   {`false`, `true`},
		types.Int32:                  {`-2147483648`, `-1`, `0`, `256`},
		types.Float64:                {`"-Infinity"`, `-1.5`, `-0.0`, `0`, `1e-300`, `"Infinity"`, `"NaN"`},
		iceberg.DecimalTypeOf(30, 2): {`"-1e25"`, `"-0.01"`, `0`, `"1e25"`},
		types.TimestampTz:            {`"1969-12-31T23:59:59Z"`, `"2024-01-01T00:00:00Z"`},
		types.String:                 {`""`, `"\u0000"`, `"a"`, `"a\u0000"`, `"a\u0000b"`, `"ab"`, `"订"`},
	} {
		// The second column runs against the first, and so decides only if a key runs on into it.
		rows := []string{`{"b":100}`}
		for i, value := range values {
			rows = append(rows, fmt.Sprintf(`{"a":%s,"b":%d}`, value, -i))
		}
		batch := tabletest.Batch(t, tabletest.Define(kind, types.Int64).Schema.Fields(), rows...).Batch
		for want, fields := range map[int][]table.SortField{-1: {ascending(1), ascending(2)}, 1: {descending(1), descending(2)}} {
			order, err := table.NewSortOrder(1, fields)
			require.NoError(t, err)
			key := newSortKey(order, batch)
			for i := 1; i < len(rows); i++ {
				require.Equal(t, want, bytes.Compare(key.append(nil, i-1), key.append(nil, i)), "%s, %s", rows[i-1], rows[i])
			}
		}
	}
}

func TestRewriteFollowsTheSortOrderThroughATransform(t *testing.T) {
	tb, tens := newTable(t, false), descending(3)
	tens.Transform = iceberg.TruncateTransform{Width: 10}
	sortBy(t, tb, tens, ascending(1))
	tb.Append(order(4, 19), `{"id":0,"region":null,"n":null}`, order(1, 5))
	tb.Append(order(3, 10), order(9, 20))
	run(t, tb, Defaults(), Tidy)
	require.Equal(t, []string{order(9, 20), order(3, 10), order(4, 19), order(1, 5), `{"id":0,"region":null,"n":null}`}, tb.Rows())
	require.NoError(t, tb.Fresh().Entries(t.Context(), func(entry iceberg.ManifestEntry) {
		require.Equal(t, 1, *entry.DataFile().SortOrderID())
	}))
}

func TestSortSpillsWhatDoesNotFitInMemory(t *testing.T) {
	const count, each = 30_000, 1000
	tb, temporary := newTable(t, false), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	sortBy(t, tb, ascending(1))
	view, ids := tb.View(), rand.New(rand.NewPCG(1, 2)).Perm(count)
	s := &sorter{view: view, order: view.Metadata.SortOrder(), memory: 1 << 20, pace: t.Context().Err}
	for first := 0; first < count; first += each {
		var rows []string
		for _, id := range ids[first : first+each] {
			rows = append(rows, order(id, -id))
		}
		require.NoError(t, s.add(tabletest.Batch(t, view.Schema.Fields(), rows...)))
	}
	require.Greater(t, len(s.runs), 2)
	next := 0
	places, err := s.drain(t.Context(), func(rows datafile.Rows) error {
		rows.Batch.Children = rows.Batch.Children[:3]
		for _, i := range rows.Index {
			require.Equal(t, order(next, -next), string(rows.Batch.AppendJSON(nil, int(i))))
			next++
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, count, next)
	for number, id := range ids {
		require.EqualValues(t, id, places[number])
	}
	s.close()
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	require.Empty(t, left)
}
