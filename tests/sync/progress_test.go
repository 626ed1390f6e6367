package sync_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const appendEvents = `routes: [{match: '.*\.events', write_mode: append}]`

func (d *database) ordersAndEvents() {
	d.Run("CREATE TABLE orders (id int PRIMARY KEY, n int)", "CREATE TABLE events (id int PRIMARY KEY, n int)")
	d.Fill("orders", 20, "(%d, 0)")
	d.Fill("events", 20, "(%d, 0)")
}

func TestQuietSourceIsNotLoadedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		p := d.start(settings{output: appendEvents})
		d.mirrored(p, "orders", "events")
		p.Stop()

		d.Run("INSERT INTO events VALUES (21, 1)", "DELETE FROM orders WHERE id = 1")
		p = d.start(settings{output: appendEvents})
		d.mirrored(p, "orders", "events")
		require.True(t, p.Saw(rig.Resumed))
		require.False(t, p.Saw(rig.LoadBegan))
	})
}

func TestNewerProcessTakesOver(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		older := d.start(settings{output: appendEvents})
		d.mirrored(older, "orders", "events")
		newer := d.start(settings{output: appendEvents})
		id := 100
		newer.Until("the older process stops", func() bool {
			for range 20 {
				id++
				d.Run(fmt.Sprintf("INSERT INTO events VALUES (%d, 0); UPDATE orders SET n = %[1]d WHERE id = 1", id))
			}
			return older.Exited()
		})
		d.fails(older, "a newer process has taken over")
		d.Run("INSERT INTO events VALUES (0, 0)")
		d.mirrored(newer, "orders", "events")
	})
}

// shuffle holds each batch back for a while of its own, so that later ones overtake it.
const shuffle = `
pipeline:
  threads: 4
  processors:
    - sleep: {duration: '${! if batch_index() == 0 { random_int(max: 300) } else { 0 } }ms'}
    - mapping: 'root = if @table == "events" && this.id % 3 == 0 { deleted() } else { this }'
`

func withoutDropped(rows []rig.Row) []rig.Row {
	return slices.DeleteFunc(rows, func(row rig.Row) bool {
		var id int
		_, _ = fmt.Sscan(fmt.Sprint(row["id"]), &id)
		return id%3 == 0
	})
}

func TestSourceOrderWinsOverAThreadedMapping(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		config := settings{output: appendEvents, top: shuffle}
		p := d.start(config)
		d.mirrored(p, "orders")
		for round := range 3 {
			// Each transaction fills most of a batch, and changes every key of orders.
			for i := range 12 {
				first := 1000 * (1 + 12*round + i)
				d.Run("BEGIN", "UPDATE orders SET n = n + 1",
					fmt.Sprintf("DELETE FROM orders WHERE id = %d", 21+i%2), fmt.Sprintf("INSERT INTO orders VALUES (%d, 0)", 22-i%2))
				d.Fill("events", 900, fmt.Sprintf("(%d + %%d, 0)", first))
				d.Run("COMMIT")
			}
			if round == 1 {
				p.Until("some of the round is stored", func() bool { return len(rig.Scan(t, p.Config, d.Name+".events")) > 9000 })
				p.Kill()
				p = d.start(config)
			}
		}
		p.WaitRows(d.Name+".events", withoutDropped(d.Rows("events")))
		p.Stop()
		rig.RequireRows(t, d.Rows("orders"), rig.Scan(t, p.Config, d.Name+".orders"))
	})
}

func TestProgressWaitsForABatchThatIsHeldBack(t *testing.T) {
	d := onMySQL(t)
	d.ordersAndEvents()
	// The two held rows may come in a batch each, so a third thread is needed for the later ones.
	const hold = `
pipeline:
  threads: 3
  processors:
    - switch: [{check: 'this.n == 1 && @operation != "update_before"', processors: [{log: {message: holding}}, {sleep: {duration: 1h}}]}]
`
	p := d.start(settings{output: appendEvents, top: hold})
	d.mirrored(p, "orders", "events")
	d.Run("INSERT INTO events VALUES (21, 1); UPDATE orders SET n = 1 WHERE id = 1")
	p.WaitMessage("msg=holding")
	// Later changes land, one after another, for longer than it takes to save a position.
	for id := 22; id < 30; id++ {
		d.Run(fmt.Sprintf("INSERT INTO events VALUES (%d, 2); UPDATE orders SET n = %[1]d WHERE id = 1", id))
		p.Until("a later row is stored", func() bool { return len(rig.Scan(t, p.Config, d.Name+".events")) == id-1 })
	}
	p.Kill()

	p = d.start(settings{output: appendEvents})
	d.Run("INSERT INTO events VALUES (30, 2)")
	d.mirrored(p, "events", "orders")
}

func TestDroppedMessagesDoNotHoldProgress(t *testing.T) {
	d := onMySQL(t)
	d.ordersAndEvents()
	const dropAll = `pipeline: {processors: [{mapping: 'root = if this.n == 1 { deleted() } else { this }'}]}`
	p := d.start(settings{output: appendEvents, top: dropAll})
	d.mirrored(p, "orders", "events")
	d.Run("INSERT INTO events VALUES (21, 1)", "INSERT INTO orders VALUES (21, 0)")
	d.mirrored(p, "orders")
	p.Stop()

	p = d.start(settings{output: appendEvents})
	d.Run("INSERT INTO events VALUES (22, 0)")
	p.WaitRows(d.Name+".events", slices.Delete(d.Rows("events"), 20, 21))
}

func TestEachStreamFindsItsOwnOutput(t *testing.T) {
	databases := []*database{onMySQL(t), openPostgres(t)}
	args := []string{"streams", "--no-api", "-o", rig.Config(t, "")}
	for _, d := range databases {
		d.ordersAndEvents()
		args = append(args, rig.WriteFile(t, d.Input+".yaml", strings.Replace(d.yaml(settings{}), "logger: {level: debug}", "", 1)))
	}
	streams, err := rig.Spawn(exec.Command(rig.Binary(t), args...))
	require.NoError(t, err)
	defer streams.Kill()
	for _, d := range databases {
		config, want := rig.Config(t, d.yaml(settings{})), d.Rows("orders")
		require.Eventually(t, func() bool {
			got, _ := rig.TryScan(t, config, d.Name+".orders")
			return rig.Diff(want, got) == "" || streams.Exited()
		}, rig.Patience, 200*time.Millisecond)
		require.False(t, streams.Exited(), streams.Log())
	}
}
