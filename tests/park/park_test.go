// Package park_test runs whole pipelines in which some tables cannot go on.
package park_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the pipeline's timers.
	_ = flag.Set("test.parallel", "4")
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

// site is a lake whose tables are in the namespace shop. Their column n takes no null until it is mended.
type site struct {
	t         *testing.T
	warehouse string
}

func newSite(t *testing.T) site {
	t.Parallel()
	return site{t, t.TempDir()}
}

// output returns the fields of one that upserts, but for the table events.
func (s site) output(more string) string {
	return fmt.Sprintf(`{catalog: {warehouse: %q}, namespace: shop, batching: {period: 50ms}, columns: [{name: n, type: INT NOT NULL}],
      write_mode: upsert, identifier_fields: [id], routes: [{match: '.*\.events', write_mode: append}], %s}`, s.warehouse, more)
}

// withAudit returns an output section that also keeps each change to orders, in orders_audit.
func (s site) withAudit() string {
	return fmt.Sprintf(`
output:
  broker:
    pattern: fan_out
    outputs:
      - label: mirror
        dlc_iceberg: %s
      - dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, batching: {period: 50ms}, columns: [{name: n, type: INT NOT NULL}],
          table_suffix: _audit, format_options: {audit: true}, routes: [{match: '.*\.(events|sound)', skip: true}]}
`, s.output(""), s.warehouse)
}

// mend lets the column n of some tables be null, as another engine would.
func (s site) mend(tables ...string) {
	ctx, catalog := s.t.Context(), laketest.LocalAt(s.t, s.warehouse)
	for _, table := range tables {
		view, err := commit.Load(ctx, catalog, lake.Name{Namespace: "shop", Table: table})
		require.NoError(s.t, err)
		_, err = commit.NewCommitter(ctx, catalog, view).Commit(ctx, fault.Policy{}, func(_ context.Context, base *commit.View) (*commit.Change, error) {
			fields := base.Schema.Fields()
			for i := range fields {
				fields[i].Required = fields[i].Required && fields[i].Name != "n"
			}
			return schema.Replace(base.Metadata, fields, base.Schema.IdentifierFieldIDs), nil
		})
		require.NoError(s.t, err)
	}
}

// segments counts the files of all spools.
func (s site) segments() (n int) {
	_ = filepath.WalkDir(s.warehouse, func(path string, _ fs.DirEntry, _ error) error { // Files come and go meanwhile.
		if strings.HasSuffix(path, ".spool") {
			n++
		}
		return nil
	})
	return n
}

func (s site) awaitNoSpool(p *rig.Pipeline) {
	p.Until("the spools are gone", func() bool { return s.segments() == 0 })
}

type standing struct{ Table, State, Reason, Mend string }

// awaitParked waits until `status` shows a table as parked for a reason, and returns what it says.
func (s site) awaitParked(p *rig.Pipeline, table, reason string) (found standing) {
	p.Until(table+" is parked", func() bool {
		out, _ := rig.Command(s.t, "status", "--json", p.Config)
		var all struct{ Tables []standing }
		_ = json.Unmarshal([]byte(out), &all) // It may have nothing to say yet.
		for _, found = range all.Tables {
			if found.Table == table && found.State == "parked" && strings.Contains(found.Reason, reason) {
				return true
			}
		}
		return false
	})
	return found
}

func (s site) command(args ...string) {
	out, err := rig.Command(s.t, args...)
	require.NoError(s.t, err, out)
}

func (s site) awaitReady(p *rig.Pipeline, address string, status int, text string) {
	p.Until(fmt.Sprintf("/ready answers %d with %q", status, text), func() bool {
		reply, err := http.Get("http://" + address + "/ready")
		require.NoError(s.t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		return err == nil && reply.StatusCode == status && strings.Contains(string(body), text)
	})
}

// edit is one change to a source table. A nil n is a null.
type edit struct {
	table, operation string
	id               int
	n                any
}

// model makes random changes, and knows what the lake must then hold.
type model struct {
	random *rand.Rand
	// rows holds each table's n by id.
	rows  map[string]map[int]any
	audit []rig.Row
	next  int
}

func newModel() *model {
	seed, _ := strconv.ParseUint(os.Getenv("DLC_SEED"), 10, 64)
	return &model{random: rand.New(rand.NewPCG(seed, 1)), rows: map[string]map[int]any{"orders": {}, "events": {}, "sound": {}}}
}

func number(n any) any {
	if n == nil {
		return nil
	}
	return json.Number(fmt.Sprint(n))
}

func (m *model) apply(table, operation string, id int, n any) edit {
	m.rows[table][id] = n
	if operation == "delete" {
		delete(m.rows[table], id)
	}
	if table == "orders" {
		m.audit = append(m.audit, auditRow(operation, number(id), number(n)))
	}
	return edit{table, operation, id, n}
}

// auditRow leaves out the n of a delete, which not every source sends.
func auditRow(operation, id, n any) rig.Row {
	if operation == "delete" {
		n = nil
	}
	return rig.Row{"operation": operation, "id": id, "n": n}
}

// first puts a row in each table, and poison a bad one in all but sound.
func (m *model) first() []edit {
	return []edit{m.apply("orders", "insert", 0, 0), m.apply("events", "insert", 0, 0), m.apply("sound", "insert", 0, 0)}
}

func (m *model) poison() []edit {
	return []edit{m.apply("orders", "insert", -1, nil), m.apply("events", "insert", -1, nil)}
}

func (m *model) some(n int) (edits []edit) {
	for range n {
		m.next++
		table, id := []string{"orders", "orders", "events", "sound"}[m.random.IntN(4)], m.random.IntN(12)
		_, exists := m.rows[table][id]
		operation := "insert"
		switch {
		case table == "events":
			id = m.next
		case exists && m.random.IntN(4) == 0:
			operation = "delete"
		case exists:
			operation = "update"
		}
		edits = append(edits, m.apply(table, operation, id, m.next))
	}
	return edits
}

func (m *model) want(table string) (rows []rig.Row) {
	for id, n := range m.rows[table] {
		rows = append(rows, rig.Row{"id": number(id), "n": number(n)})
	}
	return rows
}

// pause picks the moment of a kill.
func (m *model) pause() { time.Sleep(time.Duration(m.random.Int64N(int64(250 * time.Millisecond)))) }

// requireAll waits until each table equals the model, and the spools are gone.
func (m *model) requireAll(s site, p *rig.Pipeline) {
	for table := range m.rows {
		p.WaitRows("shop."+table, m.want(table))
	}
	p.Until("the audit table is whole", func() bool {
		rows, _ := rig.TryScan(s.t, p.Config, "shop.orders_audit")
		return len(rows) >= len(m.audit)
	})
	s.awaitNoSpool(p)
	var audit []rig.Row
	for _, row := range rig.Scan(s.t, p.Config, "shop.orders_audit") {
		audit = append(audit, auditRow(row["_operation"], row["id"], row["n"]))
	}
	rig.RequireRows(s.t, m.audit, audit)
	rig.RequireRows(s.t, m.want("events"), rig.Scan(s.t, p.Config, "shop.events"))
}

// kills is how often a test kills its pipeline while tables are parked, and again once they are mended.
func kills() int {
	n, _ := strconv.Atoi(os.Getenv("DLC_KILLS"))
	return max(n, 2)
}
