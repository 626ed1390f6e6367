package sync_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const (
	unasked    = "which the configuration does not ask for"
	withShards = "source_column: shard, " + appendEvents
)

func onAll(t *testing.T, test func(t *testing.T, d *database)) {
	onBoth(t, test)
	t.Run("mariadb", func(t *testing.T) {
		t.Parallel()
		test(t, openMySQL(t, mysqltest.MariaDB))
	})
}

func (d *database) respell() { d.DSN = strings.Replace(d.DSN, "127.0.0.1", "localhost", 1) }

// verified waits until the pipeline has stored the events, and has verify compare every table.
func (d *database) verified(p *rig.Pipeline) {
	d.t.Helper()
	want := len(d.Rows("events"))
	p.Until("the events are stored", func() bool {
		got, _ := rig.TryScan(d.t, p.Config, d.Name+".events")
		return len(got) >= want
	})
	out, err := rig.Command(d.t, "verify", p.Config)
	require.NoError(d.t, err, out)
}

// resumes requires that a new process stores one more event and loads nothing.
func (d *database) resumes(s settings, id int) {
	d.t.Helper()
	d.Run(fmt.Sprintf("INSERT INTO events VALUES (%d, 1)", id))
	p := d.start(s)
	d.verified(p)
	p.Stop()
	require.False(d.t, p.Saw(rig.LoadBegan))
}

func (d *database) loadOnce(s settings) {
	d.t.Helper()
	p := d.start(s)
	d.verified(p)
	p.Stop()
}

func TestSourceIsKnownAtAnotherAddress(t *testing.T) {
	onAll(t, func(_ *testing.T, d *database) {
		d.ordersAndEvents()
		config := settings{output: withShards}
		d.loadOnce(config)
		first := d.DSN
		d.respell()
		d.resumes(config, 21)
		d.DSN = first
		d.resumes(config, 22)
	})
}

var identityFields = regexp.MustCompile(`"address":"[^"]*",|"(cluster|instance)":\{[^}]*\},`)

func TestPositionSavedWithNoIdentityIsKnownAtAnotherAddress(t *testing.T) {
	onAll(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		config := settings{output: appendEvents}
		d.loadOnce(config)

		// The first release saved the same state, but for these fields.
		place := progress.InLake{Catalog: laketest.LocalAt(t, d.warehouse), Namespace: progress.DefaultNamespace}
		ids, err := place.List(t.Context(), "")
		require.NoError(t, err)
		place.Pipeline = ids[0]
		claim, err := place.Claim(t.Context())
		require.NoError(t, err)
		require.Regexp(t, identityFields, string(claim.State))
		require.NoError(t, claim.Save(t.Context(), identityFields.ReplaceAll(claim.State, nil)))

		d.respell()
		d.resumes(config, 21)
	})
}

func TestPositionInACacheIsKnownAtAnotherAddress(t *testing.T) {
	d := onMySQL(t)
	d.ordersAndEvents()
	config := settings{
		input: "checkpoint_cache: position", output: appendEvents,
		top: fmt.Sprintf("cache_resources: [{label: position, file: {directory: %q}}]", t.TempDir()),
	}
	for id := range 2 {
		p := d.start(config)
		d.mirrored(p, "events")
		d.Run(fmt.Sprintf("INSERT INTO events VALUES (%d, 1)", 21+id))
		d.mirrored(p, "events")
		p.Stop()
		require.Equal(t, id == 0, p.Saw(rig.LoadBegan))
		d.respell()
	}
}

func TestNewIDForTheSameSourceDoublesNoRow(t *testing.T) {
	onAll(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		d.loadOnce(settings{output: withShards})
		p := d.start(settings{input: "pipeline_id: " + d.Name, output: withShards})
		d.fails(p, "read from the same server", "set pipeline_id")
		require.Len(t, rig.Scan(t, p.Config, d.Name+".events"), 20)
		d.resumes(settings{output: withShards}, 21)
	})
}

func TestPipelineOfOtherTablesIsNotTakenOver(t *testing.T) {
	d := onMySQL(t)
	d.ordersAndEvents()
	first := d.start(settings{input: `exclude: ['.*\.events']`})
	d.mirrored(first, "orders")
	d.respell()
	d.mirrored(d.start(settings{input: `exclude: ['.*\.orders']`}), "events")
	d.Run("DELETE FROM orders WHERE id > 1")
	d.mirrored(first, "orders")
}

// shopOn makes the database shop on a server of the test's own.
func shopOn(t *testing.T, server *mysqltest.Server, warehouse string) *database {
	d := &database{dbtest.MySQL(t, server), t, warehouse}
	d.Name = "shop"
	return d
}

const newShop = "CREATE DATABASE shop; USE shop; CREATE TABLE events (id int PRIMARY KEY, n int)"

func TestPromotedReplicaContinuesAtItsOwnAddress(t *testing.T) {
	t.Parallel()
	warehouse, config := t.TempDir(), settings{output: withShards}
	var servers [2]*database
	for i := range servers {
		// Both have the transactions under the same ids, as after replication.
		servers[i] = shopOn(t, mysqltest.Start(t, mysqltest.MySQL, mysqltest.GTID...), warehouse)
		servers[i].Run("RESET BINARY LOGS AND GTIDS")
		for n, statement := range []string{"CREATE DATABASE shop", "CREATE TABLE shop.events (id int PRIMARY KEY, n int)", "INSERT INTO shop.events VALUES (1, 0)"} {
			servers[i].Run(fmt.Sprintf("SET gtid_next = 'dcdcdcdc-0000-4000-8000-000000000001:%d'", n+1), statement)
		}
		servers[i].Run("SET gtid_next = AUTOMATIC", "USE shop")
	}
	servers[0].loadOnce(config)
	servers[1].resumes(config, 2)
}

func TestMariaDBServersWithOneServerIDAreToldApart(t *testing.T) {
	t.Parallel()
	warehouse := t.TempDir()
	a := shopOn(t, mysqltest.Start(t, mysqltest.MariaDB, "--server-id=1"), warehouse)
	b := shopOn(t, mysqltest.Start(t, mysqltest.MariaDB, "--server-id=1"), warehouse)
	a.Run(newShop, "INSERT INTO events VALUES (1, 0)")
	b.Run(newShop, "INSERT INTO events VALUES (1, 1), (2, 1)", "INSERT INTO events VALUES (3, 1)")

	a.loadOnce(settings{})
	b.fails(b.start(settings{}), unasked)
	b.fails(b.start(settings{input: fmt.Sprintf("pipeline_id: 'mysql:%s'", regexp.MustCompile(`127[\d.:]+`).FindString(a.DSN))}),
		"another with the same server_id")
	a.resumes(settings{}, 2)
}

func TestDatabasesShareATableOnlyIfThatIsAskedFor(t *testing.T) {
	t.Parallel()
	a := openPostgres(t)
	b := &database{dbtest.Postgres(t, pgtest.New(t)), t, a.warehouse}
	a.Run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
	b.Run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2), (2, 2)")
	first := a.start(settings{})
	a.mirrored(first, "t")
	second := b.start(settings{})
	b.fails(second, unasked, "source_column")
	out, err := rig.Command(t, "check", second.Config)
	require.Error(t, err)
	require.Contains(t, out, unasked)
	a.respell()
	out, err = rig.Command(t, "check", rig.Config(t, a.yaml(settings{})))
	require.NoError(t, err, out)
	require.Contains(t, out, `pipeline "postgres:127.0.0.1:`)

	a.Run("INSERT INTO t VALUES (3, 1)")
	a.mirrored(first, "t")

	b.Run("DELETE FROM t WHERE id = 1")
	b.holds(b.start(settings{output: "merge_sources: true"}), "t", `{"id":1,"n":1} {"id":2,"n":2} {"id":3,"n":1}`)
}

func TestOneNamespaceMergesNoTables(t *testing.T) {
	t.Parallel()
	d := openPostgres(t)
	d.Run("CREATE SCHEMA a; CREATE TABLE a.t (id int PRIMARY KEY); INSERT INTO a.t VALUES (1)")
	d.Name = "[ab]"
	p := d.start(settings{output: "namespace: ods"})
	p.WaitRows("ods.t", rig.Rows(t, `{"id":1}`))

	// A table that moves to another schema is still one source.
	d.Run("CREATE SCHEMA b; ALTER TABLE a.t SET SCHEMA b; INSERT INTO b.t VALUES (2)")
	p.WaitRows("ods.t", rig.Rows(t, `{"id":1} {"id":2}`))

	d.Run("CREATE TABLE a.t (id int PRIMARY KEY); INSERT INTO a.t VALUES (3)")
	d.parks(p, unasked)
	rig.RequireRows(t, rig.Rows(t, `{"id":1} {"id":2}`), rig.Scan(t, p.Config, "ods.t"))
	out, err := rig.Command(t, "check", p.Config)
	require.Error(t, err)
	require.Contains(t, out, unasked)
}

const inDoubt = "at a new address, or a copy of it"

var pipelineInDoubt = regexp.MustCompile(`may be that of pipeline \\?"([^"\\]+)`)

func TestMariaDBReplicaContinuesOnceThePipelineIsNamed(t *testing.T) {
	t.Parallel()
	warehouse, config := t.TempDir(), settings{output: withShards}
	var servers [2]*database
	for i := range servers {
		servers[i] = shopOn(t, mysqltest.Start(t, mysqltest.MariaDB, fmt.Sprint("--server-id=", 101+i)), warehouse)
		// Both have the first one's transactions, as after replication.
		servers[i].Run("RESET MASTER; SET server_id = 101", newShop, "INSERT INTO events VALUES (1, 0)", "SET server_id = DEFAULT")
	}
	servers[0].loadOnce(config)
	p := servers[1].start(config)
	servers[1].fails(p, inDoubt)
	config.input = fmt.Sprintf("pipeline_id: %q", pipelineInDoubt.FindStringSubmatch(p.Log())[1])
	servers[1].resumes(config, 2)
}

func TestClusterThatLacksTheSlotIsNotTakenForANewSource(t *testing.T) {
	t.Parallel()
	d := openPostgres(t)
	d.ordersAndEvents()
	config := settings{output: withShards}
	d.loadOnce(config)
	const own = " FROM pg_replication_slots WHERE database = current_database()"
	require.Eventually(t, func() bool { return len(d.Rows("(SELECT 1"+own+" AND active) s")) == 0 }, rig.Patience, 20*time.Millisecond)
	d.Run("SELECT pg_drop_replication_slot(slot_name)" + own)
	d.respell()
	d.fails(d.start(config), inDoubt)
}
