package mirror_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
)

// follow makes a schema change that must need no load. It is made twice, as in a replay.
func (s *stream) follow(c change.SchemaChange) {
	s.t.Helper()
	s.seq++
	c.Old, s.shape = s.shape, c.New
	for range 2 {
		opened, err := s.m.Alter(s.t.Context(), change.Alteration{SchemaChange: c, Stream: s.Stream, Seq: s.seq})
		require.NoError(s.t, err)
		require.Empty(s.t, opened.Stale)
	}
}

func (s *stream) addConstant(columns, name, value string) {
	s.t.Helper()
	s.follow(change.SchemaChange{New: shape(s.shape.Table.Name, columns), Filled: []string{name}, Constants: map[string]string{name: value}})
}

// cast gives the column with the index i a new type.
func (s *stream) cast(i int, to iceberg.Type) {
	s.t.Helper()
	next := *s.shape
	next.Fields = append([]change.Field(nil), next.Fields...)
	next.Fields[i].Type = to
	names := []string{next.Fields[i].Name}
	s.follow(change.SchemaChange{New: &next, Filled: names, Lossless: names})
}

func TestConstantsAndCastsComeFromTheTablesOwnFiles(t *testing.T) {
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		t.Run(string(encoding), func(t *testing.T) {
			s := upserts()
			s.Encoding = encoding
			m := newMirror(t, laketest.Local(t), s, "")
			one := open(t, m, shape("t", "*id a"), 1)
			one.write(one.insert(`{"id":1,"a":0}`), one.insert(`{"id":2}`))
			one.put(`{"id":1,"a":-5}`)
			one.addConstant("*id a b", "b", "7")
			one.cast(1, iceberg.DecimalTypeOf(12, 2))
			one.cast(1, iceberg.DecimalTypeOf(12, 3))
			one.cast(0, iceberg.PrimitiveTypes.String)
			one.cast(1, iceberg.PrimitiveTypes.String)
			one.put(`{"id":"2","a":"x","b":8}`)
			require.Equal(t, []string{
				`{"id":1,"a":-5} {"id":2,"a":null}`,
				`{"id":1,"a":-5,"b":7} {"id":2,"a":null,"b":7}`,
				`{"id":1,"a":"-5.00","b":7} {"id":2,"a":null,"b":7}`,
				`{"id":1,"a":"-5.000","b":7} {"id":2,"a":null,"b":7}`,
				`{"id":"1","a":"-5.000","b":7} {"id":"2","a":null,"b":7}`,
				`{"id":"1","a":"-5.000","b":7} {"id":"2","a":"x","b":8}`,
			}, history(t, m.Catalog)[1:])
		})
	}
}

func TestEachShardFillsItsOwnRows(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		t.Run("format version "+version, func(t *testing.T) {
			s := config.Defaults()
			by, err := config.ParsePartitionField("id")
			require.NoError(t, err)
			s.SourceColumn, s.PartitionBy, s.Properties = "s", []config.PartitionField{by}, map[string]string{"format-version": version}
			m := newMirror(t, laketest.Local(t), s, "t")
			one, two := open(t, m, shape("t1", "id"), 1), open(t, m, shape("t2", "id"), 1)
			one.write(one.insert(`{"id":1}`), two.insert(`{"id":1}`), one.insert(`{"id":2}`))
			rows := func(first, second string) []string {
				const row = `{"id":%d,"s":"p/shop.t%d","b":%s}`
				return []string{fmt.Sprintf(row, 1, 1, first), fmt.Sprintf(row, 2, 1, first), fmt.Sprintf(row, 1, 2, second)}
			}
			one.addConstant("id b", "b", "7")
			requireRows(t, m.Catalog, "t", rows("7", "null")...)
			two.addConstant("id b", "b", "8")
			requireRows(t, m.Catalog, "t", rows("7", "8")...)
			one.cast(1, iceberg.PrimitiveTypes.String)
			two.put(`{"id":3,"b":9}`)
			two.cast(1, iceberg.PrimitiveTypes.String)
			requireRows(t, m.Catalog, "t", append(rows(`"7"`, `"8"`), `{"id":3,"s":"p/shop.t2","b":"9"}`)...)
		})
	}
}

func TestCastOutdatesAnotherShardsReplacement(t *testing.T) {
	s := upserts()
	s.SourceColumn = "s"
	m := newMirror(t, laketest.Local(t), s, "t")
	one, two := open(t, m, shape("t1", "*id a"), 1), open(t, m, shape("t2", "*id a"), 1)
	one.put(`{"id":1,"a":1}`)
	load := one.reload("r")
	load.put(`{"id":1,"a":2}`)
	two.cast(1, iceberg.PrimitiveTypes.String)
	require.False(t, load.finish())
	requireRows(t, m.Catalog, "t", `{"id":1,"a":"1","s":"p/shop.t1"}`)
}
