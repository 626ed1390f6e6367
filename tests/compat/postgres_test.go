package compat

import (
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const postgresYAML = `
http: {enabled: false}
input:
  dlc_postgres_cdc: {dsn: "${DSN:postgres://localhost/shop}", tables: ['public\..*'], pipeline_id: compat, slot: compat}
output:
  dlc_iceberg:
    catalog: {type: local, warehouse: ` + placePrefix + `postgres/warehouse}
    write_mode: append_then_upsert
    routes: [{match: 'public\.events', write_mode: append}]
    batching: {period: 50ms}
`

// shop makes the source on a new server. A saved position holds OIDs and transaction ids, which come out the same
// each time on one major version. The publications are made here so that theirs do too.
func shop(f *fixture) (db *pgtest.Database, major string) {
	db = pgtest.NewAlone(f.t, "autovacuum=off")
	db.Exec(`CREATE TABLE orders (id int PRIMARY KEY, status text); CREATE TABLE events (id int PRIMARY KEY);
		INSERT INTO orders VALUES (1, 'new'), (2, 'new'); INSERT INTO events VALUES (1);
		CREATE PUBLICATION compat FOR TABLE orders, events WITH (publish_via_partition_root);
		CREATE PUBLICATION compat_inserts WITH (publish = 'insert, truncate', publish_via_partition_root)`)
	return db, db.Strings("SELECT current_setting('server_version_num')::int / 10000")[0]
}

// skipLog moves the end of the log on by whole segments.
func skipLog(db *pgtest.Database, segments int) {
	for range segments {
		db.Exec("SELECT pg_logical_emit_message(false, 'filler', '')", "SELECT pg_switch_wal()")
	}
}

func beginPostgres(f *fixture) {
	db, major := shop(f)
	f.write("postgres-version", major)
	skipLog(db, 2)
	p := f.start("DSN=" + db.DSN)
	f.holds(p, "public.events", `{"id":1}`)
	db.Exec("INSERT INTO events VALUES (2)")
	f.holds(p, "public.events", `{"id":1} {"id":2}`)
	p.Stop()
}

// resumePostgres has a slot from before the saved position, a change between the two, and changes after it.
func resumePostgres(f *fixture) {
	db, major := shop(f)
	db.Exec("SELECT pg_create_logical_replication_slot('compat', 'pgoutput')", "INSERT INTO events VALUES (2)")
	skipLog(db, 4)
	db.Exec("UPDATE orders SET status = 'paid' WHERE id = 2; INSERT INTO events VALUES (3)")

	p := f.start("DSN=" + db.DSN)
	f.holds(p, "public.orders", `{"id":1,"status":"new"} {"id":2,"status":"paid"}`)
	f.holds(p, "public.events", `{"id":1} {"id":2} {"id":3}`)
	p.Stop()
	require.True(f.t, p.Saw(rig.Resumed))
	// On another major version the input may take the tables for new ones, and load them.
	if major == f.read("postgres-version") {
		require.False(f.t, p.Saw(rig.LoadEnded), "a table was loaded again")
	}
}
