package mirror_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var quiet = slog.New(slog.DiscardHandler)

// shape describes a table of int columns. A star marks a column of the key.
func shape(name, columns string) *change.Shape {
	s := &change.Shape{Table: change.Table{Server: "p", Database: "shop", Name: name}}
	for word := range strings.FieldsSeq(columns) {
		column, key := strings.CutPrefix(word, "*")
		if s.Fields = append(s.Fields, change.Field{Name: column, Type: iceberg.PrimitiveTypes.Int32}); key {
			s.Key = append(s.Key, column)
		}
	}
	return s
}

func upserts() config.Settings {
	s := config.Defaults()
	s.Mode = config.AppendThenUpsert
	return s
}

// newMirror routes every table to the given one or, if that is empty, to its own name made legal.
func newMirror(t testing.TB, catalog lake.Catalog, s config.Settings, table string) *mirror.Mirror {
	router := route.New([]*route.Rule{{Settings: &s, Table: route.Template{Text: table}}}, true)
	m := &mirror.Mirror{
		Catalog: catalog, Log: quiet,
		Sink:  write.New(write.Options{Catalog: catalog, Retry: fault.Policy{Initial: time.Millisecond, Max: 10 * time.Millisecond}}),
		Route: func(source change.Table) (*route.Target, error) { return router.Target(source, nil) },
	}
	t.Cleanup(func() { abandon(m) })
	return m
}

func abandon(m *mirror.Mirror) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	m.Sink.Close(ended)
}

func part(m *mirror.Mirror, origin *change.Origin, rows ...string) write.Part {
	p := write.Part{Origin: origin, PerRow: len(rows) > 1}
	p.Target, _ = m.Route(origin.Shape.Table)
	for i, row := range rows {
		p.Changes = append(p.Changes, change.Change{Op: origin.Ops[i], Shape: origin.Shape, Row: []byte(row)})
	}
	return p
}

func requireRows(t *testing.T, catalog lake.Catalog, table string, want ...string) {
	t.Helper()
	view, err := commit.Load(t.Context(), catalog, lake.Name{Namespace: "shop", Table: table})
	require.NoError(t, err)
	require.ElementsMatch(t, want, tabletest.Rows(t, view))
}
