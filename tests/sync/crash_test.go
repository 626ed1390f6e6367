package sync_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func setting(t *testing.T, name string, otherwise int) int {
	if os.Getenv(name) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(os.Getenv(name))
	require.NoError(t, err, name)
	return n
}

// TestKilledAtRandomMoments has a long form: DLC_KILLS=50, with any DLC_SEED.
func TestKilledAtRandomMoments(t *testing.T) {
	onBoth(t, killRepeatedly)
	if os.Getenv("DLC_KILLS") != "" {
		t.Run("mariadb", func(t *testing.T) { killRepeatedly(t, openMySQL(t, mysqltest.MariaDB)) })
	}
}

func killRepeatedly(t *testing.T, d *database) {
	kills, seed := setting(t, "DLC_KILLS", 6), uint64(setting(t, "DLC_SEED", 1))
	random := rand.New(rand.NewPCG(seed, 0))
	w := dbtest.NewWorkload(d.Database, rand.New(rand.NewPCG(seed, 1)))
	config := func(pack bool) settings {
		return settings{
			input: fmt.Sprint("pack: ", pack),
			output: `batching: {count: 2000, period: 100ms}, schema_changes: {drop_column: apply},
    routes: [{match: '.*\.events', write_mode: append}]`,
		}
	}

	// One kill is sure to leave a load half stored, however fast the machine: later rows are held back.
	held := config(false)
	held.top = fmt.Sprintf(`pipeline: {threads: 1, processors: [{switch: [{check: '@table == "events" && this.id > %d', processors: [{sleep: {duration: 1h}}]}]}]}`, dbtest.LoadedRows/2)
	first := d.start(held)
	first.Until("part of the load is stored", func() bool {
		rows, _ := rig.TryScan(t, first.Config, d.Name+".events")
		return len(rows) > 0
	})
	first.Kill()

	stop, inLoad := w.Start(10*time.Millisecond, 60), 0
	for kill := range kills {
		p := d.start(config(kill%2 == 1))
		p.WaitFor(rig.StartedAfresh, rig.Resumed)
		life := 2500 * time.Millisecond
		if kill <= kills/5 {
			life = 300 * time.Millisecond
		}
		time.Sleep(time.Duration(random.Int64N(int64(life)))) // Picks the moment of the kill.
		require.False(t, p.Exited(), "the pipeline stopped by itself")
		p.Kill()
		if p.Count(rig.LoadBegan) > p.Count(rig.LoadEnded) {
			inLoad++
		}
	}
	stop()
	t.Logf("seed %d: %d kills, %d of them while a table was being read; %d transactions, %d schema changes", seed, kills, inLoad, w.Writes.Load(), w.Changes.Load())

	p := d.start(config(false))
	// Once this row is stored, so is all that could double a row.
	d.Run("CREATE TABLE the_end (id int PRIMARY KEY)", "INSERT INTO the_end VALUES (1)")
	d.mirrored(p, "the_end")
	d.mirrored(p, w.Tables()...)
	out, err := rig.Command(t, "verify", p.Config)
	require.NoError(t, err, out)
	p.Stop()
	reader := engines.LocalPyIceberg(t, d.warehouse)
	for _, table := range w.Tables() {
		rig.RequireRows(t, d.Rows(table), reader.Scan(d.Name+"."+table))
	}
}
