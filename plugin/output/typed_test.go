package output_test

import (
	"context"
	"encoding/base64"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// typedMessage packs rows of an id and a name as a database input does.
func typedMessage(names ...string) *service.Message {
	origin := &change.Origin{
		Shape: &change.Shape{Table: change.Table{Database: "shop", Name: "orders"}, Fields: []change.Field{
			{Name: "id", Type: iceberg.PrimitiveTypes.Int64}, {Name: "name", Type: iceberg.PrimitiveTypes.String},
		}},
		Stream: &change.Stream{Pipeline: "p", Name: "shop.orders", Epoch: 1}, Count: uint64(len(names)),
	}
	for i, name := range names {
		origin.Block = typed.Block(origin.Block).Append(typed.Row{}.Int(int64(i)).Text([]byte(name)))
		origin.Ops = append(origin.Ops, change.Insert)
	}
	return shim.WithOrigin(service.NewMessage(origin.Block), origin)
}

// send writes one message, and returns once it is acknowledged.
func (s *site) send(msg *service.Message, fields string) {
	b := service.NewStreamBuilder()
	require.NoError(s.t, b.AddOutputYAML(s.iceberg(fields+", batching: {count: 1}")))
	b.SetLogger(slog.New(slog.NewTextHandler(s, nil)))
	produce, err := b.AddProducerFunc()
	require.NoError(s.t, err)
	stream, err := b.Build()
	require.NoError(s.t, err)
	go func() { _ = stream.Run(context.Background()) }()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	require.NoError(s.t, produce(ctx, msg))
	require.NoError(s.t, stream.Stop(s.t.Context()))
}

func TestATypedRowIsSetAsideAsJSON(t *testing.T) {
	s := newSite(t)
	s.send(typedMessage("7", "x"), intoOrders+"on_bad_row: dead_letter, columns: [{name: name, type: INT}]")
	s.requireRows("shop.orders", `{"id":0,"name":7}`)
	letters := tabletest.Rows(t, s.view("dlc_connect.dead_letters"))
	require.Len(t, letters, 1)
	require.Contains(t, letters[0], `cannot hold \"x\"`)
	require.Contains(t, letters[0], base64.StdEncoding.EncodeToString([]byte(`{"id":1,"name":"x"}`)))
}

func TestOrderByReadsATypedRowAsJSON(t *testing.T) {
	s := newSite(t)
	// This row's length is the byte that JSON starts with.
	name := strings.Repeat("n", '{'-len(typed.Row{}.Int(0).Text(nil)))
	s.send(typedMessage(name), intoOrders+`write_mode: upsert, identifier_fields: [id], order_by: '${! this.name }'`)
	s.requireRows("shop.orders", `{"id":0,"name":"`+name+`"}`)
}

func TestAnAuditTableTakesTypedRows(t *testing.T) {
	s := newSite(t)
	s.send(typedMessage("a"), intoOrders+"format_options: {audit: true}")
	require.Contains(t, tabletest.Rows(t, s.view("shop.orders"))[0], `{"id":0,"name":"a",`)
}

func TestAMessagesOwnBytesAreNeverTypedRows(t *testing.T) {
	s := newSite(t)
	body, err := typedMessage("a").AsBytes()
	require.NoError(t, err)
	msg := service.NewMessage(body)
	msg.MetaSetMut(change.OriginKey, body)
	s.send(msg, intoOrders+"on_bad_row: dead_letter, columns: [{name: id, type: INT}]")
	require.Contains(t, tabletest.Rows(t, s.view("dlc_connect.dead_letters"))[0], "a row must be a JSON object")
}
