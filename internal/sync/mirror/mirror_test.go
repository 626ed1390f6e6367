package mirror_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// stream plays the feed for one source table.
type stream struct {
	*change.Stream
	t     *testing.T
	m     *mirror.Mirror
	shape *change.Shape
	seq   uint64
}

func open(t *testing.T, m *mirror.Mirror, shape *change.Shape, epoch uint64) *stream {
	t.Helper()
	s := &stream{t: t, m: m, shape: shape, Stream: &change.Stream{Pipeline: "p", Name: shape.Table.Qualified(), Generation: "g", Epoch: epoch}}
	_, err := m.Open(t.Context(), s.Stream, 0, shape)
	require.NoError(t, err)
	return s
}

func (s *stream) insert(row string) write.Part {
	s.seq++
	return part(s.m, &change.Origin{Shape: s.shape, Stream: s.Stream, Seq: s.seq, Count: 1, Ops: []change.Op{change.Insert}}, row)
}

func (s *stream) write(parts ...write.Part) {
	s.t.Helper()
	failed, err := s.m.Sink.Write(s.t.Context(), parts)
	require.NoError(s.t, err)
	require.Empty(s.t, failed)
}

func (s *stream) try(c change.SchemaChange) error {
	s.seq++
	c.Old, s.shape = s.shape, c.New
	_, err := s.m.Alter(s.t.Context(), change.Alteration{SchemaChange: c, Stream: s.Stream, Seq: s.seq, CanReload: true})
	return err
}

func (s *stream) alter(columns string, renamed map[string]string) {
	s.t.Helper()
	require.NoError(s.t, s.try(change.SchemaChange{New: shape(s.shape.Table.Name, columns), Renamed: renamed}))
}

func TestNamesThatClashAreRefused(t *testing.T) {
	m := newMirror(t, laketest.Local(t), upserts(), "")
	first := open(t, m, shape("Order Lines", "*id"), 1)
	_, err := m.Open(t.Context(), first.Stream, 0, shape("order_lines", "*id"))
	require.True(t, fault.IsRefusal(err))
	require.ErrorContains(t, err, `"shop.Order Lines" and "shop.order_lines" would both be the table shop.order_lines`)
}

func TestRowsOfShardsThatDisagreeOnNamesShareABatch(t *testing.T) {
	m := newMirror(t, laketest.Local(t), upserts(), "t")
	one, two := open(t, m, shape("t1", "*id a b"), 1), open(t, m, shape("t2", "*id a b"), 1)
	one.alter("*k b a", map[string]string{"id": "k", "a": "b", "b": "a"})
	one.write(one.insert(`{"k":1,"b":1,"a":2}`), two.insert(`{"id":2,"a":1,"b":2,"more":true}`), one.insert(`{"k":3,"a":2,"b":1}`))
	requireRows(t, m.Catalog, "t", `{"k":1,"b":1,"a":2,"more":null}`, `{"k":2,"b":1,"a":2,"more":true}`, `{"k":3,"b":1,"a":2,"more":null}`)
}

func TestIgnoredColumnStaysOutOfTheFieldOfItsName(t *testing.T) {
	s := upserts()
	s.Changes = config.Policies{config.RenameColumn: config.Ignore, config.AddColumn: config.Log}
	m := newMirror(t, laketest.Local(t), s, "")
	one := open(t, m, shape("t", "*id a"), 1)
	one.alter("*id b", map[string]string{"a": "b"})
	one.alter("*id b a", nil)
	one.write(one.insert(`{"id":1,"a":9,"b":1}`))
	requireRows(t, m.Catalog, "t", `{"id":1,"a":1}`)
}

func TestTruncateOfOneShard(t *testing.T) {
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		t.Run(string(encoding), func(t *testing.T) {
			s := upserts()
			s.SourceColumn, s.Encoding = "s", encoding
			m := newMirror(t, laketest.Local(t), s, "t")
			one, two := open(t, m, shape("t1", "*id a"), 1), open(t, m, shape("t2", "*id a"), 1)
			one.write(one.insert(`{"id":1,"a":1}`), two.insert(`{"id":1,"a":1}`), two.insert(`{"id":2,"a":1}`))
			require.NoError(t, one.try(change.SchemaChange{New: one.shape, Truncated: true}))
			one.write(one.insert(`{"id":2,"a":2}`), two.insert(`{"id":2,"a":2}`))
			requireRows(t, m.Catalog, "t", `{"id":1,"a":1,"s":"p/shop.t2"}`, `{"id":2,"a":2,"s":"p/shop.t1"}`, `{"id":2,"a":2,"s":"p/shop.t2"}`)
		})
	}
}

func TestOlderProcessCannotWriteAfterAClear(t *testing.T) {
	catalog, events := laketest.Local(t), shape("events", "id")
	older := open(t, newMirror(t, catalog, config.Defaults(), ""), events, 1)
	newer := open(t, newMirror(t, catalog, config.Defaults(), ""), events, 2)
	require.NoError(t, newer.m.Clear(t.Context(), newer.Stream, events))

	failed, err := older.m.Sink.Write(t.Context(), []write.Part{older.insert(`{"id":1}`)})
	require.NoError(t, err)
	require.ErrorIs(t, failed[0], fault.ErrSuperseded)
	require.ErrorIs(t, older.m.Clear(t.Context(), older.Stream, events), fault.ErrSuperseded)
	requireRows(t, catalog, "events")
}

func TestTableThatBreaksTheRulesIsLeftAsItIs(t *testing.T) {
	catalog, name := laketest.Local(t), lake.Name{Namespace: "shop", Table: "t"}
	one := open(t, newMirror(t, catalog, config.Defaults(), ""), shape("t", "id"), 1)
	before, err := catalog.Load(t.Context(), name)
	require.NoError(t, err)

	_, err = newMirror(t, catalog, upserts(), "").Open(t.Context(), one.Stream, 0, shape("t", "*id a"))
	require.True(t, fault.IsRefusal(err))
	require.ErrorContains(t, err, "upgrade_table")
	after, err := catalog.Load(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, before.MetadataLocation, after.MetadataLocation)
}

func TestPartitionColumnIsRenamedAndKept(t *testing.T) {
	s := config.Defaults()
	by, err := config.ParsePartitionField("a")
	require.NoError(t, err)
	s.PartitionBy, s.Changes = []config.PartitionField{by}, config.Policies{config.DropColumn: config.Apply}
	m := newMirror(t, laketest.Local(t), s, "")
	one := open(t, m, shape("t", "id a"), 1)
	one.write(one.insert(`{"id":1,"a":1}`))
	one.alter("id b", map[string]string{"a": "b"})
	one.write(one.insert(`{"id":2,"b":2}`))
	one.alter("id", nil)
	one.write(one.insert(`{"id":3}`))
	requireRows(t, m.Catalog, "t", `{"id":1,"b":1}`, `{"id":2,"b":2}`, `{"id":3,"b":null}`)
}

func TestTargetWithANarrowerKeyIsRefusedUnlessThatKeyIsNamed(t *testing.T) {
	catalog, named := laketest.Local(t), upserts()
	named.Key = []string{"id"}
	orders := shape("orders", "*shop *id")
	one := open(t, newMirror(t, catalog, named, ""), orders, 1)

	_, err := newMirror(t, catalog, upserts(), "").Open(t.Context(), one.Stream, 0, orders)
	require.True(t, fault.IsRefusal(err))
	require.ErrorContains(t, err, "identifier_fields")
	open(t, newMirror(t, catalog, named, ""), orders, 2)
}
