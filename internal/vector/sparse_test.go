package vector

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// wideColumns are a key, and width fields at the top, in a struct, in a list's elements and in a map's values.
func wideColumns(width int) []iceberg.NestedField {
	lastID := 1
	next := func() int { lastID++; return lastID }
	wide := func() *iceberg.StructType {
		s := &iceberg.StructType{}
		for i := range width {
			s.FieldList = append(s.FieldList, iceberg.NestedField{ID: next(), Name: fmt.Sprint("k", i), Type: []iceberg.Type{types.Int64, types.String}[i%2]})
		}
		return s
	}
	return append(wide().FieldList,
		iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64},
		iceberg.NestedField{ID: next(), Name: "s", Type: wide()},
		iceberg.NestedField{ID: next(), Name: "l", Type: &iceberg.ListType{ElementID: next(), Element: wide()}},
		iceberg.NestedField{ID: next(), Name: "m", Type: &iceberg.MapType{KeyID: next(), KeyType: types.String, ValueID: next(), ValueType: wide()}})
}

func TestSparseBatchEqualsADenseOne(t *testing.T) {
	const width = 100
	r := rand.New(rand.NewPCG(2, 6))
	// Some members are refused: an object for a number, a name given twice, and one that has no column.
	member := func() string {
		return fmt.Sprintf(`"k%d":%s`, r.IntN(width+1), []string{"1", "22", `"333"`, "null", `""`, "4", "5", "6", "{}"}[r.IntN(9)])
	}
	object := func() string {
		return []string{"null", "{}", "{" + member() + "}", "{" + member() + "," + member() + "}"}[r.IntN(4)]
	}
	columns := wideColumns(width)
	dense, sparse := NewConverter(columns, Options{}), NewConverter(columns, Options{Sparse: true, Key: []int{1}})
	for id := range 3000 {
		members := []string{member(), member(), `"s":` + object(), `"l":[` + object() + "," + object() + "]", `"m":{"a":` + object() + "}"}
		r.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		row := fmt.Appendf(nil, `{"id":%d,%s}`, id, strings.Join(members[r.IntN(len(members)):], ","))
		absent := Absent(r.IntN(10) == 0)
		wantKept, wantErr := dense.Append(row, noShape, absent)
		kept, err := sparse.Append(row, noShape, absent)
		require.Equal(t, wantErr, err, "%s", row)
		require.Equal(t, fmt.Sprint(wantKept), fmt.Sprint(kept), "%s", row)
	}
	require.True(t, sparse.Batch.Children[0].Sparse())
	require.False(t, sparse.Batch.Column(1).Sparse())
	require.Greater(t, dense.Batch.Len(), 2000)
	want := rowsOf(dense.Batch)
	require.Equal(t, want, rowsOf(sparse.Batch))

	copied := NewBatch(columns)
	copied.AppendRange(sparse.Batch, 5, 1005)
	require.Equal(t, want[5:1005], rowsOf(copied))
}

func TestBatchIsNoLargerThanItsRowsWarrant(t *testing.T) {
	const width = 1000
	columns := wideColumns(width)
	for _, form := range []string{`{"k%d":1}`, `{"s":{"k%d":1}}`, `{"l":[{},{"k%d":1},null]}`, `{"m":{"a":{"k%d":1}}}`} {
		c, size := NewConverter(columns, Options{Sparse: true}), 0
		for i := range 10_000 {
			row := fmt.Appendf(nil, form, i%width)
			_, err := c.Append(row, noShape, AbsentIsNull)
			require.NoError(t, err)
			size += len(row)
		}
		assert.Less(t, c.Batch.Size(), 4*size, form)
	}
}

func TestRowWhoseListsLeaveTooManyNullsIsRefused(t *testing.T) {
	const width = 1000
	c := NewConverter(wideColumns(width), Options{Sparse: true})
	list := func(n int) []byte { return []byte(`{"l":[` + strings.Repeat("{},", n) + "{}]}") }
	_, err := c.Append(list(2*MaxRowNulls/width), noShape, AbsentIsNull)
	require.ErrorContains(t, err, "the limit for a row")
	_, err = c.Append(list(MaxRowNulls/width/2), noShape, AbsentIsNull)
	require.NoError(t, err)
	assert.Equal(t, 1, c.Batch.Len())
}
