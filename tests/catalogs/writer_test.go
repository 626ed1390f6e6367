package catalogs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/output"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

type fields = map[string]any

// modes are the ways of writing a table.
var modes = map[string]fields{
	"append":   {"write_mode": "append"},
	"position": {"write_mode": "upsert", "identifier_fields": []string{"id"}, "delete_encoding": "position"},
	"equality": {"write_mode": "upsert", "identifier_fields": []string{"id"}, "delete_encoding": "equality"},
}

// event is a change, with Debezium's letter for its operation.
type event struct {
	op    string
	id    int
	value string
}

func (e event) row() rig.Row { return rig.Row{"id": e.id, "value": e.value} }

func upserted(events []event) []rig.Row {
	rows := map[int]rig.Row{}
	for _, e := range events {
		if rows[e.id] = e.row(); e.op == "d" {
			delete(rows, e.id)
		}
	}
	return slices.Collect(maps.Values(rows))
}

// writer is a pipeline in this process.
type writer struct {
	t       *testing.T
	appends bool
	send    service.MessageHandlerFunc
	stop    func()

	mu   sync.Mutex
	log  bytes.Buffer
	sent []event
}

func (s site) start(t *testing.T, name lake.Name, mode fields) *writer {
	t.Helper()
	keys := func(id, secret string) fields { return fields{"id": id, "secret": secret} }
	output := fields{
		"catalog": fields{
			"type": s.Type, "url": s.URL, "warehouse": s.Warehouse, "region": s.Region,
			"properties": s.with().Properties, "credentials": keys(s.Credentials.ID, s.Credentials.Secret),
		},
		"storage": fields{
			"endpoint": s.Storage.Endpoint, "force_path_style_urls": s.Storage.PathStyle,
			"credentials": keys(s.Storage.Credentials.ID, s.Storage.Credentials.Secret),
		},
		"namespace": name.Namespace, "table": name.Table, "format": "debezium", "batching": fields{"count": 1},
	}
	maps.Copy(output, mode)
	config, err := json.Marshal(fields{"dlc_iceberg": output})
	require.NoError(t, err)

	w, builder := &writer{t: t, appends: mode["write_mode"] == "append"}, service.NewStreamBuilder()
	builder.SetLogger(slog.New(slog.NewTextHandler(w, nil)))
	require.NoError(t, builder.AddOutputYAML(string(config)))
	w.send, err = builder.AddProducerFunc()
	require.NoError(t, err)
	stream, err := builder.Build()
	require.NoError(t, err)
	ended := make(chan error, 1)
	go func() { ended <- stream.Run(context.WithoutCancel(t.Context())) }()
	w.stop = sync.OnceFunc(func() {
		defer func() {
			if t.Failed() {
				t.Logf("log of the writer:\n%s", w.logged())
			}
		}()
		require.NoError(t, stream.StopWithin(rig.Patience))
		require.NoError(t, <-ended)
	})
	t.Cleanup(w.stop)
	return w
}

// Write takes the pipeline's log.
func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

func (w *writer) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

// try sends events as one message, and returns once that is acknowledged. For an append table each is an insert.
func (w *writer) try(events ...event) error {
	var lines strings.Builder
	for _, e := range events {
		if w.appends {
			e.op = "c"
		}
		image := map[bool]string{true: "before", false: "after"}[e.op == "d"]
		fmt.Fprintf(&lines, `{"op":%q,%q:{"id":%d,"value":%q}}`+"\n", e.op, image, e.id, e.value)
		w.sent = append(w.sent, e)
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), rig.Patience)
	defer cancel()
	return w.send(ctx, service.NewMessage([]byte(lines.String())))
}

func (w *writer) write(events ...event) {
	w.t.Helper()
	require.NoError(w.t, w.try(events...))
}

// wanted is what a table holds once the writers' events are applied, one writer after the other.
func wanted(writers ...*writer) (rows []rig.Row) {
	var events []event
	for _, w := range writers {
		events = append(events, w.sent...)
	}
	if !writers[0].appends {
		return upserted(events)
	}
	for _, e := range events {
		rows = append(rows, e.row())
	}
	return rows
}

func readRows(t *testing.T, cat lake.Catalog, name lake.Name) []rig.Row {
	t.Helper()
	return scanRows(t, commit.NewView(load(t, cat, name)))
}

func scanRows(t *testing.T, view *commit.View) []rig.Row {
	t.Helper()
	var text []byte
	require.NoError(t, scan.Rows(t.Context(), view, view.Schema.Fields(), func(b scan.Batch) error {
		for _, i := range b.Index {
			text = b.Batch.AppendJSON(text, int(i))
		}
		return nil
	}))
	return rig.Rows(t, string(text))
}
