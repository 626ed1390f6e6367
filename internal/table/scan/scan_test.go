package scan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

const position, equality = iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes

func TestBothKindsOfDeleteApply(t *testing.T) {
	for _, partitioned := range []bool{false, true} {
		tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(partitioned))
		random, model := rand.New(rand.NewPCG(1, 2)), map[int]string{}
		for n := range 20 {
			var rows, deleted []string
			for i, id := range random.Perm(40)[:10] {
				row := fmt.Sprintf(`{"id":%d,"region":%s,"n":%d}`, id, []string{`null`, `"null"`, `""`}[id%3], n)
				if model[id] = row; i < 7 {
					rows = append(rows, row)
				} else {
					deleted = append(deleted, row)
					delete(model, id)
				}
			}
			tb.Upsert([]iceberg.ManifestEntryContent{position, equality}[random.IntN(2)], rows, deleted...)
			require.ElementsMatch(t, slices.Collect(maps.Values(model)), tb.Rows())
		}
	}
}

func TestEqualityDeleteKeepsToItsPartition(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(true))
	tb.Append(`{"id":1,"region":"eu"}`, `{"id":1,"region":null}`)
	tb.Upsert(equality, nil, `{"id":1,"region":null}`)
	require.Equal(t, []string{`{"id":1,"region":"eu","n":null}`}, tb.Rows())

	unpartitioned := iceberg.NewPartitionSpecID(1)
	tb.Update(table.NewAddPartitionSpecUpdate(&unpartitioned, false), table.NewSetDefaultSpecUpdate(-1))
	tb.Upsert(equality, nil, `{"id":1}`)
	require.Empty(t, tb.Rows(), "one without a partition reaches all")
}

func TestEqualityDeleteOutlastsChangesToItsColumn(t *testing.T) {
	types := iceberg.PrimitiveTypes
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(types.Int32, types.String))
	evolve := func(id int, fields ...iceberg.NestedField) {
		tb.Update(table.NewAddSchemaUpdate(iceberg.NewSchema(id, fields...)), table.NewSetCurrentSchemaUpdate(-1))
	}
	tb.Append(`{"a":1,"b":"one"}`, `{"a":null,"b":"none"}`, `{"a":3,"b":"three"}`)
	tb.Upsert(equality, nil, `{"a":null}`)
	b := tb.View().Schema.Field(1)
	evolve(1, iceberg.NestedField{ID: 1, Name: "a", Type: types.Int64}, b)
	tb.Upsert(equality, nil, `{"a":1}`)
	require.Equal(t, []string{`{"a":3,"b":"three"}`}, tb.Rows())
	evolve(2, b)
	require.Equal(t, []string{`{"b":"three"}`}, tb.Rows())
}
