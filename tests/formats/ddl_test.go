package formats

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

func canalInsert(key, row string) string {
	return fmt.Sprintf(`{"data":[%s],"database":"db","isDdl":false,"pkNames":[%q],"table":"t","type":"INSERT"}`, row, key)
}

func canalDDL(sql string) string {
	return fmt.Sprintf(`{"data":null,"database":"db","isDdl":true,"sql":%q,"table":"t","type":"ALTER"}`, sql)
}

var renaming = []string{
	canalInsert("id", `{"id":"1","note":"before"}`),
	canalDDL("ALTER TABLE t CHANGE note remark text, RENAME COLUMN id TO nr"),
	canalInsert("nr", `{"nr":"2","remark":"after"}`),
}

const renamed = `{"nr":"1","remark":"before"} {"nr":"2","remark":"after"}`

func TestRenamedColumnKeepsItsValues(t *testing.T) {
	for _, mode := range []string{"append", "upsert"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			w := newWarehouse(t)
			w.run(w.lines(renaming...), "format: canal, write_mode: "+mode)
			w.holds("db.t", renamed)
		})
	}
}

func TestConstantDefaultAndLosslessCastReachTheStoredRows(t *testing.T) {
	for name, settings := range map[string]string{
		"append": "write_mode: append", "upsert": "write_mode: upsert", "audit": "format_options: {audit: true}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWarehouse(t)
			w.run(w.lines(
				`{"database":"db","table":"t","type":"insert","ts":1,"primary_key_columns":["id"],"data":{"id":1,"n":10}}`,
				`{"database":"db","table":"t","type":"table-alter","sql":"ALTER TABLE t ADD c varchar(9) NOT NULL DEFAULT 'it''s', MODIFY n text"}`,
				`{"database":"db","table":"t","type":"insert","ts":2,"primary_key_columns":["id"],"data":{"id":2,"n":"ten","c":"new"}}`,
				`{"database":"db","table":"t","type":"insert","ts":1,"primary_key_columns":["id"],"data":{"id":3,"n":30}}`,
			), "format: maxwell, "+settings)
			var got []string
			for _, row := range w.rows("db.t") {
				got = append(got, fmt.Sprintf("%v %#v %v", row["id"], row["n"], row["c"]))
			}
			assert.ElementsMatch(t, []string{`1 "10" it's`, `2 "ten" new`, `3 "30" it's`}, got)
		})
	}
}

func TestKafkaReplayDoesNotBringAnOldNameBack(t *testing.T) {
	t.Parallel()
	cluster, _ := kafkatest.Fake(t, nil)
	cluster.CreateTopic("canal", 1)
	// The last record holds the batch, so no offset is committed although the rename is.
	cluster.Send("canal", 0, append(renaming, "not JSON")...)
	w := newWarehouse(t)
	input := fmt.Sprintf("{dlc_kafka: {seed_brokers: [%q], topics: [canal], consumer_group: lake, session_timeout: 6s}}", cluster.Addr)
	w.refuse(input, "format: canal, write_mode: upsert", "must be a JSON object")

	p := rig.Start(t, w.config(input, "format: canal, write_mode: upsert, on_bad_row: dead_letter"))
	p.WaitRows("db.t", rig.Rows(t, renamed))
	assert.Len(t, w.rows("dlc_connect.dead_letters"), 1)
}

func TestDDLThatCannotBeFollowed(t *testing.T) {
	const settings = "format: canal, write_mode: upsert"
	first, second := canalInsert("id", `{"id":"1","a":"x","b":"y"}`), canalInsert("id", `{"id":"2","c":"z"}`)
	for sql, reason := range map[string]string{
		"ALTER TABLE t ADD c int DEFAULT (id + 5)": "with a value in existing rows",
		"ALTER TABLE t RENAME COLUMN a TO b":       "the table has both",
		"ALTER TABLE t DROP PARTITION p0":          "added or removed rows",
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			w := newWarehouse(t)
			input := w.lines(first, canalDDL(sql), second)
			w.refuse(input, settings, reason)
			w.holds("db.t", `{"id":"1","a":"x","b":"y"}`)

			w.run(input, settings+", format_options: {ignore_ddl: true}")
			w.holds("db.t", `{"id":"1","a":"x","b":"y","c":null} {"id":"2","a":null,"b":null,"c":"z"}`)
		})
	}
}

func TestDroppedTableAndColumnStayInTheLake(t *testing.T) {
	t.Parallel()
	w := newWarehouse(t)
	log := w.run(w.lines(
		`{"database":"db","table":"t","type":"insert","ts":1,"data":{"id":1,"note":"kept"}}`,
		`{"database":"db","table":"t","type":"table-alter","sql":"ALTER TABLE t DROP note"}`,
		`{"database":"db","table":"t","type":"table-drop","sql":"DROP TABLE t, other"}`,
	), "format: maxwell").Log()
	assert.Contains(t, log, "schema_changes.drop_column is log")
	assert.Contains(t, log, "schema_changes.drop_table is log")
	w.holds("db.t", `{"id":1,"note":"kept"}`)
}
