package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const (
	orders = `CREATE TABLE o (id int PRIMARY KEY, state text);
		INSERT INTO o VALUES (1, 'open'), (2, 'open'), (3, 'private')`
	full     = "ALTER TABLE o REPLICA IDENTITY FULL"
	onlyOpen = `pipeline: {processors: [{mapping: 'root = if this.state == "open" { this } else { deleted() }'}]}`
)

func (m *mirror) filtered(where string) {
	m.t.Helper()
	m.pipeline.WaitRows("public.o", m.rows("(SELECT * FROM o WHERE "+where+")"))
}

func (m *mirror) stops(text string) {
	m.t.Helper()
	require.EqualError(m.t, m.pipeline.Await(rig.Patience), "exit status 1")
	require.Contains(m.t, m.pipeline.Log(), text)
}

func TestAFilterOnAnyColumnHoldsUnderFullIdentity(t *testing.T) {
	m := newMirror(t, orders, full)
	m.top = onlyOpen
	m.start()
	for _, statement := range []string{
		"", "UPDATE o SET id = 20 WHERE id = 2", "UPDATE o SET state = CASE id WHEN 1 THEN 'private' ELSE 'open' END", "DELETE FROM o WHERE id = 20",
	} {
		m.Exec(statement)
		m.filtered("state = 'open'")
	}
}

func TestAFilterThatLacksTheOldRowStopsUntilTheLogHasIt(t *testing.T) {
	t.Parallel()
	for _, statement := range []string{"DELETE FROM o WHERE id = 1", "UPDATE o SET id = 20 WHERE id = 2", "UPDATE o SET state = 'private' WHERE id = 1"} {
		t.Run(statement, func(t *testing.T) {
			m := newMirror(t, orders)
			m.top = onlyOpen
			m.start()
			m.filtered("state = 'open'")
			m.Exec(statement)
			m.stops("REPLICA IDENTITY FULL")

			m.Exec(full)
			m.start()
			m.filtered("state = 'open'")
			m.Exec("DELETE FROM o WHERE id IN (2, 20); UPDATE o SET state = 'open' WHERE id = 3")
			m.filtered("state = 'open'")
		})
	}
}

func TestAFilterOnTheKeyCanDoWithoutOldRows(t *testing.T) {
	m := newMirror(t, orders)
	m.top = `pipeline: {processors: [{mapping: 'root = if this.id == 3 { deleted() }'}]}`
	m.start()
	m.filtered("id <> 3")
	m.Exec("UPDATE o SET state = 'paid'", "DELETE FROM o WHERE id > 1")
	m.filtered("id <> 3")
	m.Exec("INSERT INTO o VALUES (4, 'open')")
	m.filtered("id <> 3")
}

func TestDeletesCanBeDroppedOnPurpose(t *testing.T) {
	m := newMirror(t, orders)
	m.input, m.top = "on_dropped_change: ignore", `pipeline: {processors: [{mapping: 'root = if @operation == "delete" { deleted() }'}]}`
	m.start()
	m.mirrored("o")
	want := append(m.rows("o"), rig.Rows(t, `{"id":4,"state":"open"}`)...)
	m.Exec("DELETE FROM o", "INSERT INTO o VALUES (4, 'open')")
	m.pipeline.WaitRows("public.o", want)
}

func TestAnAuditTableHasOldRowsAndTheEndOfEachKey(t *testing.T) {
	m := newMirror(t, orders)
	m.input, m.output = "snapshot: false", "format_options: {audit: true, audit_old_rows: true}"
	config := strings.Replace(m.yaml(), "append_then_upsert", "append", 1)
	m.pipeline = rig.Start(t, config)
	m.stops("REPLICA IDENTITY FULL")

	m.Exec(full)
	m.pipeline = rig.Start(t, config)
	m.reading()
	m.Exec("UPDATE o SET state = 'paid' WHERE id = 1", "UPDATE o SET id = 20 WHERE id = 2")
	want := rig.Rows(t, `{"id":1,"state":"open","_operation":"update_before"} {"id":1,"state":"paid","_operation":"update"}
		{"id":2,"state":"open","_operation":"delete"} {"id":20,"state":"open","_operation":"insert"}`)
	m.pipeline.Until("the history is stored", func() bool {
		got, _ := rig.TryScan(t, m.pipeline.Config, "public.o")
		for i, row := range got {
			got[i] = rig.Row{"id": row["id"], "state": row["state"], "_operation": row["_operation"]}
		}
		return rig.Diff(want, got) == ""
	})
}
