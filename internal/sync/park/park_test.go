package park

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var (
	orders = &change.Shape{Table: change.Table{Server: "p", Database: "shop", Name: "orders"}, Key: []string{"id"}, Fields: []change.Field{
		{Name: "id", Type: iceberg.DecimalTypeOf(20, 0), SourceType: "bigint"},
		{Name: "tags", Type: &iceberg.ListType{ElementID: 2, Element: iceberg.PrimitiveTypes.String}},
		{Name: "untyped"},
	}}
	numbering = &change.Stream{Pipeline: "p", Name: "shop.orders", Generation: "g", Replacement: "r", Epoch: 7}
)

func roundTrip(t *testing.T, s *segment) *segment {
	data, err := s.encode()
	require.NoError(t, err)
	read, err := decodeSegment(data)
	require.NoError(t, err)
	_, err = decodeSegment(data[:len(data)-1])
	require.ErrorIs(t, err, errDamaged)
	return read
}

func TestMessagesAndCallsComeBackAsTheyWere(t *testing.T) {
	origin := &change.Origin{Stream: numbering, Shape: orders, Seq: 5, Count: 2, Watermark: 3,
		Ops: []change.Op{change.Insert, change.Delete}, Marks: []change.Mark{{Seq: 5, Position: "0/1"}}}
	message := Message{Origin: origin, Body: []byte("\xff\n\x00"), Metadata: map[string]any{"table": "orders"}, Binary: map[string][]byte{"kafka_key": {0xfe}}}
	s := &segment{}
	for range 2 {
		s.addMessage(message, 2, []*write.Part{{Changes: make([]change.Change, 2), Watermark: 3}})
	}
	s = roundTrip(t, s)
	require.Equal(t, message, newObjects().message(s, &s.Messages[1]))

	c := mirror.Call{Step: mirror.StepAlter, Alteration: change.Alteration{Stream: numbering, Seq: 9, CanReload: true, Lost: true, SchemaChange: change.SchemaChange{
		Old: orders, New: orders, Renamed: map[string]string{"a": "b"}, Filled: []string{"c"}, Constants: map[string]string{"c": "1"},
		Lossless: []string{"d"}, Rewritten: true, Truncated: true,
	}}}
	c.TakenOver = true
	s = &segment{}
	s.setCall(c)
	require.Equal(t, c, newObjects().call(roundTrip(t, s)))
}

func TestVersionOneIsReadAndALaterOneRefused(t *testing.T) {
	const stored = `{"version":%d,"namespace":"shop","table":"orders","streams":[{"pipeline":"k","name":"t/0","generation":"g","epoch":2,"movable":true}],` +
		`"messages":[{"size":8,"stream":1,"seq":4,"count":1,"ops":"AgME","marks":[{"Seq":4,"Position":"0/1"}],"changes":1,"runs":[{"first":0,"count":1}]}]}` + "\n" + `{"id":1}`
	s, err := decodeSegment(compressor().EncodeAll(fmt.Appendf(nil, stored, 1), nil))
	require.NoError(t, err)
	require.Equal(t, Message{Body: []byte(`{"id":1}`), Origin: &change.Origin{
		Stream: &change.Stream{Pipeline: "k", Name: "t/0", Generation: "g", Epoch: 2, Movable: true}, Seq: 4, Count: 1,
		Ops: []change.Op{change.Insert, change.Update, change.Delete}, Marks: []change.Mark{{Seq: 4, Position: "0/1"}},
	}}, newObjects().message(s, &s.Messages[0]))
	_, err = decodeSegment(compressor().EncodeAll(fmt.Appendf(nil, stored, 2), nil))
	require.ErrorContains(t, err, "run a newer release")
}

func TestOnlyTheTablesOwnRowsOfAMessageAreReplayed(t *testing.T) {
	e := &entry{Changes: 6, Runs: []run{{First: 1, Count: 2, Piece: 11}, {First: 4, Count: 1, Piece: 14}}, DeadLettered: []int{2}}
	require.False(t, e.restore(&write.Part{Changes: make([]change.Change, 1)}))
	// A seventh row has appeared with another format.
	p := &write.Part{First: 1, Changes: make([]change.Change, 6)}
	require.True(t, e.restore(p))
	require.Equal(t, 11, p.First)
	require.Equal(t, map[int32]bool{1: true, 2: true, 4: true}, p.DeadLettered)
}

// missing is a store whose first listing overlooks a file, as if that had been added just after the listing passed it.
type missing struct {
	lake.Store
	uri string
}

func (m *missing) List(ctx context.Context, dir string, visit func(lake.Object) error) error {
	defer func() { m.uri = "" }()
	return m.Store.List(ctx, dir, func(o lake.Object) error {
		if o.URI == m.uri {
			return nil
		}
		return visit(o)
	})
}

func spoolOf(t *testing.T, segments int) (lake.Catalog, folder, []file) {
	catalog := laketest.Local(t)
	home, err := catalog.Create(t.Context(), homeName("dlc_connect", "p"), register.Definition("p", ""))
	require.NoError(t, err)
	f := folderOf(home, "p", "", lake.Name{Namespace: "shop", Table: "orders"})
	for clock := range segments {
		require.NoError(t, f.put(t.Context(), segmentName(uint64(clock), "00000000-0000-0000-0000-000000000000"), &segment{}))
	}
	files, whole, err := listInOrder(t.Context(), []folder{f})
	require.NoError(t, err)
	require.True(t, whole)
	require.Len(t, files, segments)
	return catalog, f, files
}

func TestNoSegmentIsListedAheadOfOneThatAListingMissed(t *testing.T) {
	_, f, all := spoolOf(t, 3)
	f.home.Store = &missing{f.home.Store, all[1].uri}
	files, whole, err := listInOrder(t.Context(), []folder{f})
	require.NoError(t, err)
	require.False(t, whole)
	require.Equal(t, all[:1], files)
}

func TestASegmentThatAnotherProcessHasRemovedChangesNoTable(t *testing.T) {
	catalog, f, files := spoolOf(t, 1)
	guarded := &guardedCatalog{Catalog: catalog}
	guarded.segment.Store(&files[0])
	base, err := register.Write(t.Context(), guarded, f.home, iceberg.Properties{"n": "1"})
	require.NoError(t, err)
	require.NoError(t, removeFiles(t.Context(), files))
	_, err = register.Write(t.Context(), guarded, base, iceberg.Properties{"n": "2"})
	require.ErrorIs(t, err, errOvertaken)
	require.ErrorIs(t, guarded.Drop(t.Context(), base.Name), errOvertaken)
}
