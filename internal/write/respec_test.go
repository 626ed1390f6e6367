package write_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

func TestUpsertsOutlastAChangeToAPartitionColumn(t *testing.T) {
	setSpec := func(fields ...iceberg.PartitionField) []table.Update {
		spec := iceberg.NewPartitionSpecID(1, fields...)
		return []table.Update{table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(1)}
	}
	setColumns := func(fields []iceberg.NestedField) []table.Update {
		return []table.Update{table.NewAddSchemaUpdate(iceberg.NewSchema(1, fields...)), table.NewSetCurrentSchemaUpdate(1)}
	}
	retype := func(to iceberg.Type) func([]iceberg.NestedField) []table.Update {
		return func(fields []iceberg.NestedField) []table.Update {
			fields[2].Type = to
			return setColumns(fields)
		}
	}
	for name, c := range map[string]struct {
		kind, partition, value string
		alter                  func([]iceberg.NestedField) []table.Update
		dropped                bool
	}{
		"widened":               {kind: "INT", partition: "p", value: "-7", alter: retype(iceberg.PrimitiveTypes.Int64)},
		"truncated and widened": {kind: "INT", partition: "truncate(5, p)", value: "-7", alter: retype(iceberg.PrimitiveTypes.Int64)},
		"more digits":           {kind: "DECIMAL(4,2)", partition: "p", value: `"-7.50"`, alter: retype(iceberg.DecimalTypeOf(20, 2))},
		"another spec": {kind: "DATE", partition: "month(p)", value: `"2025-03-01"`, alter: func([]iceberg.NestedField) []table.Update {
			return setSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1001, Name: "b", Transform: iceberg.BucketTransform{NumBuckets: 4}})
		}},
		"void": {kind: "STRING", partition: "p", value: `"eu"`, alter: func([]iceberg.NestedField) []table.Update {
			return setSpec(iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1001, Name: "gone", Transform: iceberg.VoidTransform{}})
		}},
		"dropped": {kind: "STRING", partition: "p", value: `"eu"`, dropped: true, alter: func(fields []iceberg.NestedField) []table.Update {
			return append(setSpec(), setColumns(fields[:2])...)
		}},
	} {
		for _, encoding := range []config.Encoding{config.Position, config.Equality} {
			t.Run(name+"/"+string(encoding), func(t *testing.T) {
				s := upsertBy("id", "p")
				s.Encoding, s.Columns, s.PartitionBy = encoding, pins(t, "id", "BIGINT", "n", "BIGINT", "p", c.kind), partitions(t, c.partition)
				w, rest := newWriter(t, s), `,"p":`+c.value
				row := func(id, n int) string { return fmt.Sprintf(`{"id":%d,"n":%d%s}`, id, n, rest) }
				for id := range 5 {
					w.write(put(row(id, 0)))
				}
				w.write(put(row(0, 1)))
				w.outsider().Update(c.alter(w.view().Schema.Fields())...)
				if s.Columns, s.PartitionBy = nil, nil; c.dropped {
					s.Key, rest = []string{"id"}, ""
				}
				w = writerOn(t, w.catalog, s, "")
				var want []string
				for id := range 10 { // Enough for manifests from before and after to be merged.
					w.write(put(row(id, 2)))
					want = append(want, row(id, 2))
				}
				w.requireRows(want...)
				w.write(truncate())
				require.Empty(t, w.rowsOf(orders))
			})
		}
	}
}
