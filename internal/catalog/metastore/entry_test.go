package metastore

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// The wanted values are those of Iceberg's Java library, in HiveSchemaUtil, HiveOperationsBase and HMSTablePropertyHelper.

var types = iceberg.PrimitiveTypes

func TestHiveTypes(t *testing.T) {
	var fields []iceberg.NestedField
	for _, t := range []iceberg.Type{
		types.Bool, types.Int32, types.Int64, types.Float32, types.Float64, types.Date, types.Time, types.Timestamp, types.TimestampTz,
		types.UUID, iceberg.FixedTypeOf(4), &iceberg.ListType{Element: iceberg.DecimalTypeOf(12, 2)},
		&iceberg.MapType{KeyType: types.String, ValueType: types.Binary},
	} {
		fields = append(fields, iceberg.NestedField{Name: string(rune('a' + len(fields))), Type: t})
	}
	require.Equal(t, "struct<a:boolean,b:int,c:bigint,d:float,e:double,f:date,g:string,h:timestamp,i:timestamp,"+
		"j:string,k:binary,l:array<decimal(12,2)>,m:map<string,binary>>", HiveType(&iceberg.StructType{FieldList: fields}))
}

func entryOf(t *testing.T, spec iceberg.PartitionSpec, properties iceberg.Properties) *Entry {
	meta, err := table.NewMetadata(iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64}),
		&spec, table.UnsortedSortOrder, "s3://lake/orders", properties)
	require.NoError(t, err)
	return newEntry(&lake.Table{Metadata: meta})
}

func TestAPlainEntry(t *testing.T) {
	e := entryOf(t, iceberg.NewPartitionSpec(), nil)
	for _, key := range []string{"storage_handler", "external.table.purge", "default-partition-spec"} {
		require.NotContains(t, e.Parameters, key)
	}
	input, output, serDe := e.Formats()
	require.Equal(t, "org.apache.hadoop.mapred.FileInputFormat", input)
	require.Equal(t, "org.apache.hadoop.mapred.FileOutputFormat", output)
	require.Equal(t, "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe", serDe)
}

func TestAnEntryForHiveToQuery(t *testing.T) {
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "id", Transform: iceberg.IdentityTransform{}})
	e := entryOf(t, spec, iceberg.Properties{"engine.hive.enabled": "true", "gc.enabled": "false"})
	require.Equal(t, "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler", e.Parameters["storage_handler"])
	require.Equal(t, "false", e.Parameters["external.table.purge"])
	require.JSONEq(t, `{"spec-id":0,"fields":[{"name":"id","transform":"identity","source-id":1,"field-id":1000}]}`, e.Parameters["default-partition-spec"])
	input, output, serDe := e.Formats()
	require.Equal(t, "org.apache.iceberg.mr.hive.HiveIcebergInputFormat", input)
	require.Equal(t, "org.apache.iceberg.mr.hive.HiveIcebergOutputFormat", output)
	require.Equal(t, "org.apache.iceberg.mr.hive.HiveIcebergSerDe", serDe)
}
