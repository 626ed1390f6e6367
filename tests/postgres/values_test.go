package postgres_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

func TestAllTypesAreEqualAfterTheLoadAndAfterChanges(t *testing.T) {
	t.Parallel()
	for _, pack := range []string{"pack: false", "pack: true"} {
		t.Run(pack, func(t *testing.T) {
			m := newMirror(t)
			m.input = pack
			m.AllTypes()
			m.WriteSamples(1)
			m.WriteSamples(2)
			m.Exec("INSERT INTO all_types (id) VALUES (3), (4)")
			m.start()
			full, empty := func(id int) string { return pgtest.SampleRow(id, true) }, func(id int) string { return pgtest.SampleRow(id, false) }
			m.pipeline.WaitRows("public.all_types", rig.Rows(t, full(1)+full(2)+empty(3)+empty(4)))
			m.verified()

			m.WriteSamples(3)
			m.WriteSamples(5)
			m.Exec("DELETE FROM all_types WHERE id = 2; UPDATE all_types SET id = 6 WHERE id = 4; INSERT INTO all_types (id) VALUES (7)")
			want := rig.Rows(t, full(1)+full(3)+full(5)+empty(6)+empty(7))
			m.pipeline.WaitRows("public.all_types", want)
			m.verified()
			t.Run("PyIceberg", func(t *testing.T) {
				rig.RequireRows(t, want, engines.LocalPyIceberg(t, m.warehouse).Scan("public.all_types"))
			})
		})
	}
}

func TestKeysOfAnyType(t *testing.T) {
	m := newMirror(t, `CREATE TABLE keys (d date, t time, ts timestamp, tz timestamptz, n numeric(9,2), u uuid, b bytea, s text, v int,
		PRIMARY KEY (d, t, ts, tz, n, u, b, s))`)
	const insert = `INSERT INTO keys VALUES ('2024-02-29', '13:05:00.500001', '2024-03-10 02:30:00.000001', '2024-03-01 05:30:00.000001+08', -1.5,
		'f79c3e09-677c-4bbd-a479-3f349cb785e7', '\x00ff', '%s', 0);`
	const row = `{"d":"2024-02-29","t":"13:05:00.500001","ts":"2024-03-10T02:30:00.000001","tz":"2024-02-29T21:30:00.000001Z","n":"-1.50",
		"u":"f79c3e09-677c-4bbd-a479-3f349cb785e7","b":"AP8=","s":%q,"v":%d}`
	m.Exec(fmt.Sprintf(insert, ""), fmt.Sprintf(insert, "订单"))
	m.start()
	m.pipeline.WaitRows("public.keys", rig.Rows(t, fmt.Sprintf(row, "", 0)+fmt.Sprintf(row, "订单", 0)))
	m.Exec("UPDATE keys SET v = 1; DELETE FROM keys WHERE s = ''")
	m.pipeline.WaitRows("public.keys", rig.Rows(t, fmt.Sprintf(row, "订单", 1)))
}

func TestValueThatItsColumnCannotHoldIsStoredOnceTheColumnIsText(t *testing.T) {
	m := newMirror(t, `CREATE TABLE offers (id int PRIMARY KEY, until date, grid int[]);
		INSERT INTO offers VALUES (1, 'infinity', '{{1},{2}}'), (2, '2024-02-29', NULL)`)
	m.start()
	m.pipeline.WaitMessage("infinity")
	require.Contains(t, m.pipeline.Log(), "until")
	m.pipeline.Kill()

	m.output = "namespace: text, columns: [{name: until, type: string}, {name: grid, type: string}]"
	m.start()
	m.pipeline.WaitRows("text.offers", rig.Rows(t, `{"id":1,"until":"infinity","grid":"{{1},{2}}"} {"id":2,"until":"2024-02-29","grid":null}`))
	m.verified()
}

func TestPartitionedTableIsOneTable(t *testing.T) {
	m := newMirror(t, `CREATE TABLE sales (id int, region text, v text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
		CREATE TABLE eu PARTITION OF sales FOR VALUES IN ('eu'); CREATE TABLE us PARTITION OF sales FOR VALUES IN ('us');
		INSERT INTO sales VALUES (1, 'eu', 'a'), (2, 'us', 'b'), (3, 'eu', 'c')`)
	m.output = "partition_by: [region]"
	m.start()
	m.mirrored("sales")
	m.Exec("UPDATE sales SET region = 'us' WHERE id = 1",
		"CREATE TABLE cn PARTITION OF sales FOR VALUES IN ('cn'); INSERT INTO sales VALUES (4, 'cn', 'd')")
	m.mirrored("sales")
	m.Exec("DROP TABLE eu")
	m.mirrored("sales")
	m.verified()
}

func TestTableWithFullIdentityIsUpsertedByAnyColumns(t *testing.T) {
	m := newMirror(t, "CREATE TABLE users (email text, v int); ALTER TABLE users REPLICA IDENTITY FULL; INSERT INTO users VALUES ('a', 1), ('b', 2)")
	m.output = "identifier_fields: [email]"
	m.start()
	m.mirrored("users")
	m.Exec("UPDATE users SET email = 'c' WHERE v = 1; UPDATE users SET v = 3 WHERE v = 1; DELETE FROM users WHERE v = 2")
	m.mirrored("users")
}

func TestKeyIsAddedAndDropped(t *testing.T) {
	m := newMirror(t, "CREATE TABLE users (id int, v int); INSERT INTO users VALUES (1, 1), (2, 2)")
	m.start()
	m.mirrored("users")
	m.Exec("DELETE FROM users WHERE id = 2; ALTER TABLE users ADD PRIMARY KEY (id); UPDATE users SET v = 3")
	m.mirrored("users")
	m.Exec("UPDATE users SET v = 4")
	m.mirrored("users")
	m.Exec("ALTER TABLE users DROP CONSTRAINT users_pkey; INSERT INTO users VALUES (1, 5)")
	m.mirrored("users")
	m.pipeline.Until("the server takes deletes again", func() bool {
		_, err := m.Conn.Exec(t.Context(), "DELETE FROM users WHERE id = 0")
		return err == nil
	})
}
