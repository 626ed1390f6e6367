package park_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

type database struct {
	site
	*dbtest.Database
}

func onMySQL(t *testing.T) database {
	return withTables(newSite(t), dbtest.MySQL(t, mysqltest.Shared(t, mysqltest.MySQL)))
}

func onPostgres(t *testing.T) database {
	return withTables(newSite(t), dbtest.Postgres(t, pgtest.New(t)))
}

func withTables(s site, db *dbtest.Database) database {
	for _, table := range []string{"orders", "events", "sound"} {
		db.Run("CREATE TABLE " + table + " (id int PRIMARY KEY, n int)")
	}
	return database{s, db}
}

func (d database) input(more string) string {
	return fmt.Sprintf("input: {%s: {dsn: %q, tables: ['%s\\..*'], %s}}\n", d.Input, d.DSN, d.Name, more)
}

func (d database) yaml(output string) string {
	return d.input("") + "output: {dlc_iceberg: " + d.output(output) + "}\n"
}

func (d database) write(edits []edit) {
	for _, e := range edits {
		n := strings.Replace(fmt.Sprint(e.n), "<nil>", "NULL", 1)
		d.Run(map[string]string{
			"insert": fmt.Sprintf("INSERT INTO %s VALUES (%d, %s)", e.table, e.id, n),
			"update": fmt.Sprintf("UPDATE %s SET n = %s WHERE id = %d", e.table, n, e.id),
			"delete": fmt.Sprintf("DELETE FROM %s WHERE id = %d", e.table, e.id),
		}[e.operation])
	}
}

func (d database) mirrored(p *rig.Pipeline, tables ...string) {
	for _, table := range tables {
		p.WaitRows("shop."+table, d.Rows(table))
	}
}

// following starts a pipeline, and returns once it has loaded its tables and stored a change from the log.
func (d database) following(yaml string) *rig.Pipeline {
	p := rig.Start(d.t, yaml)
	p.WaitCount(rig.LoadEnded, 3)
	d.Run("INSERT INTO orders VALUES (1, 1)", "INSERT INTO sound VALUES (1, 1)")
	d.mirrored(p, "orders", "sound")
	return p
}

// TestParkedTablesOfADatabaseCatchUpThroughKills has a long form: DLC_KILLS=30, with any DLC_SEED.
func TestParkedTablesOfADatabaseCatchUpThroughKills(t *testing.T) {
	t.Parallel()
	t.Run("mysql", func(t *testing.T) { parkAndKill(onMySQL(t)) })
	t.Run("postgres", func(t *testing.T) { parkAndKill(onPostgres(t)) })
}

func parkAndKill(d database) {
	t, m := d.t, newModel()
	// Every other process has the changes overtake each other.
	configs := []string{
		d.input("output_label: mirror") + d.withAudit(),
		d.input("output_label: mirror") + d.withAudit() + `pipeline: {threads: 4, processors: [{sleep: {duration: '${! random_int(max: 20) }ms'}}]}`,
	}
	p := rig.Start(t, configs[0])
	p.WaitCount(rig.LoadEnded, 3)
	d.write(m.first())
	m.requireAll(d.site, p)
	good := m.want("orders")

	d.write(m.poison())
	p.WaitCount(rig.Parked, 3)
	for kill := range kills() {
		d.write(m.some(40))
		m.pause()
		old := p
		if kill > 0 {
			old.Kill()
		}
		// The first is taken over while it runs.
		p = rig.Start(t, configs[(kill+1)%2])
		p.WaitFor(rig.Resumed)
	}
	d.write(m.some(40))
	p.WaitRows("shop.sound", m.want("sound"))
	rig.RequireRows(t, good, rig.Scan(t, p.Config, "shop.orders"))
	require.Positive(t, d.segments())

	d.mend("orders", "events", "orders_audit")
	for kill := range kills() {
		p.Kill()
		p = rig.Start(t, configs[kill%2])
		p.WaitFor(rig.Resumed)
		d.write(m.some(10))
		m.pause()
	}
	d.write(m.some(40))
	m.requireAll(d.site, p)
}

func TestAParkedTableIsShownAndItsBadRowCanBeSkipped(t *testing.T) {
	t.Parallel()
	for position, open := range map[string]func(*testing.T) database{`[-0-9a-f]{36}:\d+|\S+\.\d{6}:\d+`: onMySQL, `[0-9A-F]+/[0-9A-F]+`: onPostgres} {
		t.Run("", func(t *testing.T) {
			d, address := open(t), fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t))
			p := d.following(d.yaml("") + fmt.Sprintf("http: {address: %q}", address))
			d.Run("INSERT INTO orders VALUES (7, NULL)", "INSERT INTO orders VALUES (8, 8)", "INSERT INTO sound VALUES (2, 2)")
			d.mirrored(p, "sound")
			d.awaitReady(p, address, http.StatusServiceUnavailable, "table shop.orders is parked: bad row")
			parked := d.awaitParked(p, "orders", "bad row")
			require.Regexp(t, `with the key id=7 at (`+position+`), in column "n"`, parked.Reason)
			require.Contains(t, parked.Mend, "skip")
			require.Contains(t, p.Log(), "dlc-connect table skip CONFIG shop.orders")
			require.Contains(t, parked.Reason, "`table reload`")
			require.Contains(t, p.Log(), "dlc-connect table reload CONFIG shop.orders")
			require.Equal(t, 1, p.Count(rig.Parked))

			d.command("table", "skip", p.Config, "shop.orders")
			p.WaitRows("shop.orders", rig.Rows(t, `{"id":1,"n":1} {"id":8,"n":8}`))
			letters := rig.Scan(t, p.Config, "dlc_connect.dead_letters")
			require.Len(t, letters, 1)
			require.Regexp(t, `^(`+position+`)$`, letters[0]["position"])
			d.awaitReady(p, address, http.StatusOK, "")
			require.Zero(t, d.segments())
		})
	}
}

func TestSchemaChangesWaitInTheSpoolAndMayThenNeedAReload(t *testing.T) {
	d := onMySQL(t)
	p := d.following(d.yaml(""))
	d.Run("INSERT INTO orders VALUES (2, NULL)")
	p.WaitFor(rig.Parked)
	d.Run("ALTER TABLE orders ADD a int", "INSERT INTO orders VALUES (3, 3, 3)", "ALTER TABLE orders RENAME COLUMN a TO b", "UPDATE orders SET b = 4 WHERE id = 1",
		"ALTER TABLE orders ADD c int AS (id * 2) STORED", "INSERT INTO orders (id, n) VALUES (5, 5)", "INSERT INTO sound VALUES (2, 2)")
	d.mirrored(p, "sound")
	rig.RequireRows(t, rig.Rows(t, `{"id":1,"n":1}`), rig.Scan(t, p.Config, "shop.orders"))
	d.mend("orders")
	d.mirrored(p, "orders")
	d.awaitNoSpool(p)
}

func TestAReloadOrADropMakesTheSpoolNeedless(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"reload", "drop"} {
		t.Run(command, func(t *testing.T) {
			d := onMySQL(t)
			p := d.following(d.yaml(""))
			d.Run("INSERT INTO orders VALUES (2, NULL)")
			d.awaitParked(p, "orders", "bad row")
			d.Run("UPDATE orders SET n = 2 WHERE id = 2", "INSERT INTO sound VALUES (2, 2)")
			d.mirrored(p, "sound")
			d.command("table", command, p.Config, "shop.orders")
			d.mirrored(p, "orders")
			d.Run("INSERT INTO orders VALUES (3, 3)")
			d.mirrored(p, "orders")
			d.awaitNoSpool(p)
		})
	}
}

func TestParkingCanBeTurnedOffOnlyOnceTheTableHasCaughtUp(t *testing.T) {
	d := onMySQL(t)
	on, off := d.yaml(""), d.yaml(`spool_namespace: ""`)
	p := d.following(on)
	d.Run("INSERT INTO orders VALUES (2, NULL)", "INSERT INTO sound VALUES (2, 2)")
	d.awaitParked(p, "orders", "bad row")
	p.Stop()
	d.mend("orders")
	d.Run("INSERT INTO orders VALUES (3, 3)")

	p = rig.Start(t, off)
	p.Until("the log names the remedy", func() bool { return strings.Contains(p.Log(), "put back `spool_namespace: dlc_connect`") })
	p.Kill()
	rig.RequireRows(t, rig.Rows(t, `{"id":1,"n":1}`), rig.Scan(t, p.Config, "shop.orders"))

	p = rig.Start(t, on)
	d.mirrored(p, "orders")
	d.awaitNoSpool(p)
	p.Stop()
	d.Run("INSERT INTO orders VALUES (4, 4)")
	d.mirrored(rig.Start(t, off), "orders")
}

func TestATableThatCannotBeCreatedIsLoadedThroughItsSpool(t *testing.T) {
	d := onPostgres(t)
	d.Fill("orders", 3000, "(%d, 1)")
	d.Fill("sound", 3, "(%d, 1)")
	forbidding := strings.Replace(d.yaml(""), "routes: [", `routes: [{match: '.*\.orders', create_table: false}, `, 1)
	p := rig.Start(t, forbidding)
	d.mirrored(p, "sound")
	d.awaitParked(p, "orders", "does not exist")
	p.WaitCount(rig.LoadEnded, 3)
	d.Run("DELETE FROM orders WHERE id < 100", "INSERT INTO sound VALUES (4, 4)")
	d.mirrored(p, "sound")
	p.Stop()

	p = rig.Start(t, d.yaml(""))
	d.mirrored(p, "orders")
	d.awaitNoSpool(p)
}

func TestATableWhoseStorageFailsDoesNotHoldUpTheOthers(t *testing.T) {
	d := onMySQL(t)
	p := d.following(d.yaml(""))
	location, err := rig.MetadataLocation(t, p.Config, "shop.orders")
	require.NoError(t, err)
	// No file can be made in a folder that is a file.
	data := filepath.Join(filepath.Dir(filepath.Dir(strings.TrimPrefix(location, "file://"))), "data")
	require.NoError(t, os.Rename(data, data+".away"))
	require.NoError(t, os.WriteFile(data, nil, 0o600))
	for id := 2; id < 6; id++ {
		d.Run(fmt.Sprintf("INSERT INTO orders VALUES (%d, 0); INSERT INTO sound VALUES (%[1]d, 0)", id))
		d.mirrored(p, "sound")
	}
	p.WaitFor(rig.Parked)
	require.NoError(t, os.Remove(data))
	require.NoError(t, os.Rename(data+".away", data))
	d.mirrored(p, "orders")
	d.awaitNoSpool(p)
}

func TestAnInputThatStopsBesideAnotherFailsReady(t *testing.T) {
	d, address := onMySQL(t), fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t))
	p := rig.Start(t, fmt.Sprintf(`
http: {address: %q}
input: {broker: {inputs: [{dlc_mysql_cdc: {dsn: %q}}, {stdin: {}}]}}
output: {dlc_iceberg: %s}`, address, d.DSN+d.Name, d.output("")))
	p.WaitCount(rig.LoadEnded, 3)
	d.awaitReady(p, address, http.StatusOK, "")
	d.Run("SET binlog_format = 'STATEMENT'", "INSERT INTO orders VALUES (1, 1)")
	d.awaitReady(p, address, http.StatusServiceUnavailable, "an input has stopped")
}

func TestATableThatWasParkedFromTheStartIsLoadedOnceItIsDropped(t *testing.T) {
	d := onMySQL(t)
	d.Fill("orders", 100, "(%d, 1)")
	rig.Run(t, fmt.Sprintf(`
input: {generate: {count: 1, mapping: 'root.id = 0'}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, table: orders}}`, d.warehouse))
	p := rig.Start(t, d.yaml(""))
	d.awaitParked(p, "orders", "write.upsert.enabled")
	p.WaitCount(rig.LoadEnded, 3)
	d.command("table", "drop", p.Config, "shop.orders")
	d.mirrored(p, "orders")
	d.awaitNoSpool(p)
}

func TestAParkedTableOfASecondOutputFollowsTruncatesAndReloads(t *testing.T) {
	d := onMySQL(t)
	yaml := func(second string) string {
		return d.input("output_label: first") + fmt.Sprintf(`
output: {broker: {pattern: fan_out, outputs: [{label: first, dlc_iceberg: %s}, {dlc_iceberg: %s}]}}`, d.output(""), d.output("table_suffix: _copy, "+second))
	}
	p := d.following(yaml("create_table: false"))
	p.WaitCount(rig.Parked, 2)
	d.Run("TRUNCATE sound", "INSERT INTO sound VALUES (2, 2)", "INSERT INTO orders VALUES (2, 2)")
	d.mirrored(p, "orders", "sound")
	d.command("table", "reload", p.Config, "shop.orders")
	p.WaitCount(rig.LoadEnded, 4)
	d.Run("INSERT INTO orders VALUES (3, 3)")
	d.mirrored(p, "orders")
	p.Stop()

	p = rig.Start(t, yaml(""))
	p.WaitRows("shop.orders_copy", d.Rows("orders"))
	p.WaitRows("shop.sound_copy", d.Rows("sound"))
	d.awaitNoSpool(p)
}
