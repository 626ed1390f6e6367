package commands

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// postgresToLake has the tables orders and users, of the given sizes.
func postgresToLake(t *testing.T, inputFields, outputFields string, orders, users int) (*dbtest.Database, string) {
	t.Parallel()
	db := dbtest.Postgres(t, pgtest.New(t))
	db.Run("CREATE TABLE orders (id int PRIMARY KEY, note text); CREATE TABLE users (id int PRIMARY KEY)")
	db.Fill("orders", orders, "(%d, 'note')")
	db.Fill("users", users, "(%d)")
	db.Run("ANALYZE")
	return db, fmt.Sprintf(`
input: {dlc_postgres_cdc: {dsn: %q, %s}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, write_mode: append_then_upsert, batching: {period: 50ms}, %s}}`,
		db.DSN, inputFields, t.TempDir(), outputFields)
}

func TestReloadAndDropReachThePipelineAlsoAcrossAStop(t *testing.T) {
	const settled = "shop.orders following 3, shop.users following 2"
	db, yaml := postgresToLake(t, "", "", 3, 2)
	p := rig.Start(t, yaml)
	awaitStatus(t, p, settled)
	reloads := func() int { return strings.Count(p.Log(), "The table will be loaded again") }

	require.Contains(t, succeed(t, "table", "reload", p.Config, "shop.orders"), "is being loaded again")
	awaitStatus(t, p, settled)
	require.Equal(t, 1, reloads())
	p.Stop()

	require.Contains(t, succeed(t, "table", "reload", p.Config, "shop.users"), "takes the request when it starts")
	require.Contains(t, succeed(t, "status", p.Config), "to do: reload shop.users")
	p = rig.Start(t, yaml)
	awaitStatus(t, p, settled)
	require.Equal(t, 1, reloads())

	require.Contains(t, succeed(t, "table", "drop", p.Config, "shop.orders"), "loads it afresh")
	awaitStatus(t, p, settled)
	rig.RequireRows(t, db.Rows("orders"), rig.Scan(t, p.Config, "shop.orders"))
	rig.RequireRows(t, db.Rows("users"), rig.Scan(t, p.Config, "shop.users"))
}

func TestALoadsProgressIsShownAndExported(t *testing.T) {
	_, yaml := postgresToLake(t, "snapshot_rows_per_second: 200", "", 100_000, 1)
	address := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
	p := rig.Start(t, yaml+"\nhttp: {address: "+address+"}")
	p.Until("part of the table is stored", func() bool {
		tables := statusOf(t, p.Config).Tables
		return len(tables) > 0 && tables[0].Table == "orders" && tables[0].Load != nil && tables[0].Load.Rows > 0
	})
	require.Regexp(t, `shop\.orders +loading .* \d+% of ~100,000, \w+ left`, succeed(t, "status", p.Config))

	reply, err := http.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	metrics, table := rig.Metrics(page), `table="shop.orders"`
	require.EqualValues(t, 1, metrics.Sum("dlc_table_state", table))
	require.EqualValues(t, 100_000, metrics.Sum("dlc_load_estimated_rows", table))
	require.Positive(t, metrics.Sum("dlc_load_rows", table))
	require.Positive(t, metrics.Sum("dlc_load_seconds_left", table))
}

func TestTheCommandThatStatusGivesGetsAParkedTableGoing(t *testing.T) {
	db, yaml := postgresToLake(t, "", `routes: [{match: 'public\.orders', columns: [{name: note, type: INT}]}]`, 1, 1)
	db.Run("UPDATE orders SET note = '1'")
	p := rig.Start(t, yaml)
	awaitStatus(t, p, "shop.orders following 1, shop.users following 1")
	db.Run("INSERT INTO orders VALUES (2, 'hunter2'), (3, '3'); INSERT INTO users VALUES (2)")
	parked := awaitStatus(t, p, "shop.orders parked 1, shop.users following 2").Tables[0]
	require.Contains(t, parked.Reason, "note")
	require.NotContains(t, parked.Reason, "hunter2")
	out, err := rig.Command(t, "verify", "--table", `shop\.orders`, p.Config)
	require.ErrorContains(t, err, "exit status 2", out)

	succeed(t, strings.Fields(parked.Mend)[1:]...)
	awaitStatus(t, p, "shop.orders following 2, shop.users following 2")
	require.Contains(t, succeed(t, "table", "scan", p.Config, "dlc_connect.dead_letters"), "hunter2")
}
