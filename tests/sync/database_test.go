// Package sync_test runs whole pipelines from real databases, to test what both database inputs share.
package sync_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the pipeline's timers.
	_ = flag.Set("test.parallel", "6")
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

// database is one test's database, and the lake that mirrors it under the same name.
type database struct {
	*dbtest.Database
	t         *testing.T
	warehouse string
}

func openMySQL(t *testing.T, flavor mysqltest.Flavor) *database {
	return &database{dbtest.MySQL(t, mysqltest.Shared(t, flavor)), t, t.TempDir()}
}

func openPostgres(t *testing.T) *database {
	return &database{dbtest.Postgres(t, pgtest.New(t)), t, t.TempDir()}
}

// onMySQL is for what the output does alike for any source. MySQL logs its DDL, so those tests wait least.
func onMySQL(t *testing.T) *database {
	t.Parallel()
	return openMySQL(t, mysqltest.MySQL)
}

func onBoth(t *testing.T, test func(t *testing.T, d *database)) {
	t.Parallel()
	t.Run("mysql", func(t *testing.T) { test(t, onMySQL(t)) })
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, openPostgres(t))
	})
}

// settings adds to a pipeline. input and output are fields in YAML's flow style, and top is whole sections.
type settings struct{ input, output, top string }

func (d *database) yaml(s settings) string {
	if !strings.Contains(s.output, "batching:") {
		s.output = "batching: {period: 50ms}, " + s.output
	}
	return fmt.Sprintf(`
logger: {level: debug}
input:
  %s: {dsn: %q, tables: ['%s\..*'], %s}
output:
  dlc_iceberg: {catalog: {type: local, warehouse: %q}, write_mode: append_then_upsert, %s}
%s`, d.Input, d.DSN, d.Name, s.input, d.warehouse, s.output, s.top)
}

func (d *database) start(s settings) *rig.Pipeline { return rig.Start(d.t, d.yaml(s)) }

// mirrored waits until each table is the same in the lake as in the source.
func (d *database) mirrored(p *rig.Pipeline, tables ...string) {
	d.t.Helper()
	for _, table := range tables {
		p.WaitRows(d.Name+"."+table, d.Rows(table))
	}
}

// holds waits until a table of the lake has exactly the given JSON objects.
func (d *database) holds(p *rig.Pipeline, table, rows string) {
	d.t.Helper()
	p.WaitRows(d.Name+"."+table, rig.Rows(d.t, rows))
}

// parks requires that the pipeline parks a table, with each of the texts in its log, and then stops it.
func (d *database) parks(p *rig.Pipeline, texts ...string) {
	d.t.Helper()
	p.WaitFor(rig.Parked)
	p.Stop()
	for _, text := range texts {
		require.Contains(d.t, p.Log(), text)
	}
}

// fails requires that the pipeline stops by itself, with a failing status and each of the texts in its log.
func (d *database) fails(p *rig.Pipeline, texts ...string) {
	d.t.Helper()
	require.EqualError(d.t, p.Await(rig.Patience), "exit status 1")
	for _, text := range texts {
		require.Contains(d.t, p.Log(), text)
	}
}
