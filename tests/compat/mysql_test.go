package compat

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// The processor holds one event back, so that later changes are stored while the position stays before it.
const mysqlYAML = `
http: {enabled: false}
input:
  dlc_mysql_cdc: {dsn: "${DSN:cdc@tcp(localhost:3306)/}", tables: ['shop\..*'], pipeline_id: compat}
pipeline:
  threads: 2
  processors:
    - switch: [{check: '@table == "events" && this.id == ${HELD:0}', processors: [{sleep: {duration: 1h}}]}]
output:
  dlc_iceberg:
    catalog: {type: local, warehouse: ` + placePrefix + `mysql/warehouse}
    write_mode: append_then_upsert
    on_bad_row: dead_letter
    schema_changes: {rename_column: ignore}
    routes: [{match: 'shop\.events', write_mode: append}, {match: 'shop\.carts_.*', table: carts}]
    batching: {period: 50ms}
`

// What the source did before the load, before the saved position, and after it.
var (
	beforeLoad = []string{
		"CREATE DATABASE shop",
		"CREATE TABLE shop.orders (id int PRIMARY KEY, status varchar(10), note varchar(10))",
		"CREATE TABLE shop.events (id int PRIMARY KEY)",
		"CREATE TABLE shop.carts_a (id int PRIMARY KEY)",
		"CREATE TABLE shop.carts_b (id int PRIMARY KEY)",
		"INSERT INTO shop.orders VALUES (1, 'new', 'kept'), (2, 'new', NULL), (3, 'new', NULL)",
		"INSERT INTO shop.events VALUES (1), (2)",
		"INSERT INTO shop.carts_a VALUES (1)",
		"INSERT INTO shop.carts_b VALUES (2)",
	}
	beforePosition = []string{
		"ALTER TABLE shop.orders RENAME COLUMN status TO state",
		"ALTER TABLE shop.orders DROP COLUMN note",
		"UPDATE shop.orders SET state = 'paid' WHERE id = 2",
	}
	heldBack     = []string{"INSERT INTO shop.events VALUES (3)"}
	pastPosition = []string{
		"INSERT INTO shop.events VALUES (4)",
		"DELETE FROM shop.events WHERE id = 1", // A dead letter.
		"DELETE FROM shop.orders WHERE id = 3",
	}
)

// replica gives each statement the GTID that it had when the fixture was made. To the pipeline, the new server
// is then a promoted replica of the old.
type replica struct {
	*mysqltest.Server
	f    *fixture
	last int
}

func newReplica(f *fixture) *replica {
	return &replica{Server: mysqltest.Start(f.t, mysqltest.MySQL, mysqltest.GTID...), f: f}
}

func (r *replica) apply(statements ...string) {
	for _, statement := range statements {
		r.last++
		r.Exec(r.f.t, fmt.Sprintf("SET gtid_next = 'dcdcdcdc-0000-4000-8000-000000000001:%d'", r.last), statement)
	}
}

const (
	deadLetters = "dlc_connect.dead_letters"
	twoOrders   = `{"id":1,"status":"new","note":"kept"} {"id":2,"status":"paid","note":null}`
)

func beginMySQL(f *fixture) {
	r := newReplica(f)
	r.apply(beforeLoad...)
	p := f.start("DSN=" + r.DSN())
	f.holds(p, "shop.events", `{"id":1} {"id":2}`)
	f.holds(p, "shop.carts", `{"id":1} {"id":2}`)
	r.apply(beforePosition...)
	f.holds(p, "shop.orders", twoOrders+`{"id":3,"status":"new","note":null}`)
	p.Stop()

	p = f.start("DSN="+r.DSN(), "HELD=3")
	r.apply(heldBack...)
	time.Sleep(3 * time.Second) // So that it travels in a batch of its own.
	r.apply(pastPosition...)
	f.holds(p, "shop.events", `{"id":1} {"id":2} {"id":4}`)
	f.holds(p, "shop.orders", twoOrders)
	p.Until("there is a dead letter", func() bool {
		letters, _ := rig.TryScan(f.t, p.Config, deadLetters)
		return len(letters) == 1
	})
	p.Kill()
}

func resumeMySQL(f *fixture) {
	r := newReplica(f)
	for _, statements := range [][]string{beforeLoad, beforePosition, heldBack, pastPosition} {
		r.apply(statements...)
	}
	r.apply(
		"INSERT INTO shop.events VALUES (5)",
		"DELETE FROM shop.events WHERE id = 2",
		"UPDATE shop.orders SET state = 'shipped' WHERE id = 2",
		"INSERT INTO shop.carts_a VALUES (3)",
	)
	p := f.start("DSN=" + r.DSN())
	f.holds(p, "shop.carts", `{"id":1} {"id":2} {"id":3}`)
	f.holds(p, "shop.events", `{"id":1} {"id":2} {"id":3} {"id":4} {"id":5}`)

	// The table is still known to hold another source's rows, so one source may not empty it.
	r.apply("TRUNCATE shop.carts_a")
	p.WaitFor(rig.Parked)
	p.Stop()
	require.Contains(f.t, p.Log(), "source_column")
	require.False(f.t, p.Saw(rig.LoadEnded), "a table was loaded again")
	f.stillHolds("shop.carts", `{"id":1} {"id":2} {"id":3}`)
	f.stillHolds("shop.events", `{"id":1} {"id":2} {"id":3} {"id":4} {"id":5}`)
	f.stillHolds("shop.orders", `{"id":1,"status":"new","note":"kept"} {"id":2,"status":"shipped","note":null}`)
	var letters []string
	for _, letter := range f.scan(deadLetters) {
		letters = append(letters, fmt.Sprintf("%s %s", letter["operation"], letter["target"]))
	}
	require.Equal(f.t, []string{"delete shop.events", "delete shop.events"}, letters)
}
