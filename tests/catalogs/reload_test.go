package catalogs

import (
	"log/slog"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// testReload gives a column another type by a reload, and then adds one from the table's own files.
func testReload(t *testing.T, s site) {
	ctx, cat, name := t.Context(), s.open(t), s.newName()
	dropLater(t, cat, name)
	settings := config.Defaults()
	settings.Mode, settings.Changes = config.Upsert, config.Policies{config.ChangeType: config.Reload}
	target := &route.Target{Name: name, Settings: &settings}
	m := &mirror.Mirror{
		Catalog: cat, Log: slog.New(slog.DiscardHandler), Sink: write.New(write.Options{Catalog: cat}),
		Route: func(change.Table) (*route.Target, error) { return target, nil },
	}
	defer m.Sink.Close(ctx)

	var shape *change.Shape
	var seq uint64
	put := func(stream *change.Stream, row string) {
		seq++
		failed, err := m.Sink.Write(ctx, []write.Part{{
			Target: target, Origin: &change.Origin{Shape: shape, Stream: stream, Seq: seq, Count: 1},
			Changes: []change.Change{{Op: change.Insert, Shape: shape, Row: []byte(row)}},
		}})
		require.NoError(t, err)
		require.Empty(t, failed)
	}
	alter := func(stream *change.Stream, c change.SchemaChange, columns ...change.Field) feed.Opened {
		seq++
		c.Old = shape
		shape = &change.Shape{Table: change.Table{Server: "p", Database: "shop", Name: "t"}, Key: []string{"id"}, Fields: columns}
		c.New = shape
		opened, err := m.Alter(ctx, change.Alteration{SchemaChange: c, Stream: stream, Seq: seq, CanReload: true})
		require.NoError(t, err)
		require.Empty(t, opened.Damage)
		return opened
	}
	holds := func(rows string) { rig.RequireRows(t, rig.Rows(t, rows), readRows(t, cat, name)) }
	number := func(name string) change.Field { return change.Field{Name: name, Type: iceberg.PrimitiveTypes.Int32} }
	text := change.Field{Name: "a", Type: iceberg.PrimitiveTypes.String}

	live := &change.Stream{Pipeline: "p", Name: "shop.t", Generation: "1", Epoch: 1}
	alter(live, change.SchemaChange{}, number("id"), number("a"))
	put(live, `{"id":1,"a":1}`)
	require.NotEmpty(t, alter(live, change.SchemaChange{}, number("id"), text).Stale)

	reload := &change.Stream{Pipeline: "p", Name: "shop.t", Generation: "2", Epoch: 1, Replacement: "r"}
	made, err := m.BeginReplacement(ctx, reload, shape, feed.Past{})
	require.NoError(t, err)
	require.True(t, made)
	put(reload, `{"id":1,"a":"stale"}`)
	put(reload, `{"id":1,"a":"one"}`)
	put(reload, `{"id":2,"a":"two"}`)
	holds(`{"id":1,"a":1}`)
	swapped, err := m.FinishReplacement(ctx, reload, shape)
	require.NoError(t, err)
	require.True(t, swapped)
	holds(`{"id":1,"a":"one"} {"id":2,"a":"two"}`)

	live = &change.Stream{Pipeline: "p", Name: "shop.t", Generation: "2", Epoch: 1}
	constant := change.SchemaChange{Filled: []string{"b"}, Constants: map[string]string{"b": "7"}}
	require.Empty(t, alter(live, constant, number("id"), text, number("b")).Stale)
	holds(`{"id":1,"a":"one","b":7} {"id":2,"a":"two","b":7}`)
}
