// Package postgres_test runs whole pipelines from a real PostgreSQL server.
package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const items = "CREATE TABLE items (id int PRIMARY KEY, v text); INSERT INTO items VALUES (1, 'a'), (2, 'b')"

// mirror is a database and the lake that mirrors it.
type mirror struct {
	*pgtest.Database
	t         *testing.T
	warehouse string
	mode      string
	// input and output are further fields in YAML's flow style, and top is whole sections.
	input, output, top string
	pipeline           *rig.Pipeline
}

func newMirror(t *testing.T, scripts ...string) *mirror {
	t.Helper()
	t.Parallel()
	return mirrorOf(t, pgtest.New(t), scripts...)
}

func mirrorOf(t *testing.T, db *pgtest.Database, scripts ...string) *mirror {
	t.Helper()
	db.Exec(scripts...)
	return &mirror{Database: db, t: t, warehouse: t.TempDir(), mode: "append_then_upsert"}
}

func (m *mirror) yaml() string {
	return fmt.Sprintf(`
input:
  dlc_postgres_cdc: {dsn: %q, slot: %s, %s}
output:
  dlc_iceberg: {catalog: {type: local, warehouse: %q}, write_mode: %s, batching: {period: 50ms}, %s}
%s`, m.DSN, m.Name, m.input, m.warehouse, m.mode, m.output, m.top)
}

// start runs the pipeline in a zone that is neither UTC nor the server's.
func (m *mirror) start() {
	m.t.Helper()
	m.pipeline = rig.Start(m.t, m.yaml(), "TZ=America/New_York")
}

// rows is the server's own JSON of a table of integers and text.
func (m *mirror) rows(table string) []rig.Row {
	m.t.Helper()
	return rig.Rows(m.t, strings.Join(m.Strings("SELECT to_json(whole) FROM "+table+" whole"), "\n"))
}

// mirrored waits until a table of integers and text is the same in the lake.
func (m *mirror) mirrored(table string) {
	m.t.Helper()
	m.pipeline.WaitRows("public."+table, m.rows(table))
}

func (m *mirror) verified() {
	m.t.Helper()
	out, err := rig.Command(m.t, "verify", m.pipeline.Config)
	require.NoError(m.t, err, out)
}

// reading waits until the pipeline has its slot, and so misses no later change.
func (m *mirror) reading() {
	m.t.Helper()
	m.pipeline.WaitFor(rig.ReadingWAL)
}
