package formats

import (
	"fmt"
	"testing"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

func TestAuditKeepsEveryChangeAsARow(t *testing.T) {
	t.Parallel()
	event := func(offset, op, images string) record {
		return record{
			map[string]string{"kafka_key": `{"id":1}`, "kafka_offset": offset},
			`{` + images + `,"source":{"db":"db","table":"t","ts_ms":1709211900000,"lsn":10` + offset + `},"op":"` + op + `"}`,
		}
	}
	w := newWarehouse(t)
	w.run(w.records(
		event("1", "c", `"after":{"id":1,"total":"AIA=","doc":"long"}`),
		event("2", "u", `"before":{"id":1,"total":"AIA=","doc":"long"},"after":{"id":1,"total":"/w==","doc":"__debezium_unavailable_value"}`),
		event("3", "d", `"before":null`),
		record{map[string]string{"kafka_key": `{"id":1}`}, ""},
		event("5", "t", `"before":null`),
	), `format: debezium, format_options: {audit: true, audit_old_rows: true}, columns: [{name: total, type: "decimal(6,2)"}]`)
	const at = `"_source_time":"2024-02-29T13:05:00Z"`
	w.holds("db.t", `
		{"id":1,"total":"1.28","doc":"long","_operation":"insert",`+at+`,"_position":"101","_offset":1}
		{"id":1,"total":"1.28","doc":"long","_operation":"update_before",`+at+`,"_position":"102","_offset":2}
		{"id":1,"total":"-0.01","doc":null,"_operation":"update",`+at+`,"_position":"102","_offset":2}
		{"id":1,"total":null,"doc":null,"_operation":"delete",`+at+`,"_position":"103","_offset":3}
		{"id":null,"total":null,"doc":null,"_operation":"truncate",`+at+`,"_position":"105","_offset":5}`)
}

func TestAuditOfADatabaseInputIsNotReplacedByAReload(t *testing.T) {
	t.Parallel()
	db := pgtest.New(t)
	db.Exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
	w := newWarehouse(t)
	p := rig.Start(t, w.config(fmt.Sprintf(`{dlc_postgres_cdc: {dsn: %q, tables: [public.t], pack: true}}`, db.DSN), "format_options: {audit: true}"))
	await := func(history string) {
		var diff string
		defer func() { t.Log(diff) }()
		p.Until("the history is stored", func() bool {
			rows, _ := rig.TryScan(t, p.Config, "public.t")
			for i, row := range rows {
				rows[i] = rig.Row{"id": row["id"], "n": row["n"], "op": row["_operation"]}
			}
			diff = rig.Diff(rig.Rows(t, history), rows)
			return diff == ""
		})
	}
	history := `{"id":1,"n":1,"op":"read"} {"id":2,"n":2,"op":"read"}`
	await(history)
	db.Exec("UPDATE t SET n = 3 WHERE id = 1; DELETE FROM t WHERE id = 2")
	history += `{"id":1,"n":3,"op":"update"} {"id":2,"n":null,"op":"delete"}`
	await(history)
	db.Exec("ALTER TABLE t ADD filled serial", "INSERT INTO t VALUES (3, 3)")
	p.WaitFor(rig.ReloadWithheld)
	await(history + `{"id":3,"n":3,"op":"insert"}`)
}
