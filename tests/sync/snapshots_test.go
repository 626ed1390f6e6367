package sync_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const (
	bankRows = 1500
	// A load of one table takes about two seconds at this rate, in which kills can find it.
	bankInput  = "pipeline_id: bank, snapshot_rows_per_second: 700"
	bankOutput = "batching: {period: 300ms}, max_snapshots: 0, schema_changes: {change_type: reload}"
)

// total is a table's row count and the sum of its amounts.
type total struct{ rows, sum int }

// bank writes to an upsert table and to one with no key, and remembers every state that each has had. The amounts are
// random, so that part of a transaction, or one that is applied twice or out of turn, gives a total of its own.
type bank struct {
	*database
	random *rand.Rand

	amounts map[int]int
	nextID  int
	// states lists each table's totals in order.
	states map[string][]total
}

func openBank(d *database, random *rand.Rand) *bank {
	b := &bank{database: d, random: random, amounts: map[int]int{}, nextID: bankRows + 1}
	d.Run("CREATE TABLE accounts (id int PRIMARY KEY, amount int, code varchar(9), branch int, rate bigint)", "CREATE TABLE entries (amount int)")
	d.Fill("accounts", bankRows, "(%d, 1, '007', 3, 4)")
	d.Fill("entries", bankRows, "(%d - %[1]d + 1)")
	for id := 1; id <= bankRows; id++ {
		b.amounts[id] = 1
	}
	b.states = map[string][]total{"accounts": {{bankRows, bankRows}}, "entries": {{bankRows, bankRows}}}
	return b
}

// transaction returns the statements of the next one, and records the states that it leads to.
func (b *bank) transaction() string {
	statements := []string{"BEGIN"}
	add := func(format string, args ...any) { statements = append(statements, fmt.Sprintf(format, args...)) }
	entries := b.states["entries"][len(b.states["entries"])-1]
	for range 4 {
		id, amount := 1+b.random.IntN(bankRows), 1+b.random.IntN(1e6)
		old, exists := b.amounts[id]
		switch kind := b.random.IntN(6); {
		case !exists:
			add("INSERT INTO accounts (id, amount) VALUES (%d, %d)", id, amount)
			b.amounts[id] = amount
		case kind == 0:
			add("DELETE FROM accounts WHERE id = %d", id)
			delete(b.amounts, id)
		case kind == 1:
			add("UPDATE accounts SET id = %d, amount = amount + 1 WHERE id = %d", b.nextID, id)
			delete(b.amounts, id)
			b.amounts[b.nextID] = old + 1
			b.nextID++
		default:
			add("UPDATE accounts SET amount = %d WHERE id = %d", amount, id)
			b.amounts[id] = amount
		}
		if b.random.IntN(3) == 0 {
			add("INSERT INTO entries (amount) VALUES (%d)", amount)
			entries = total{entries.rows + 1, entries.sum + amount}
		}
	}
	accounts := total{rows: len(b.amounts)}
	for _, amount := range b.amounts {
		accounts.sum += amount
	}
	b.states["accounts"] = append(b.states["accounts"], accounts)
	b.states["entries"] = append(b.states["entries"], entries)
	return strings.Join(append(statements, "COMMIT"), ";")
}

// write runs transactions until stop is called.
func (b *bank) write() (stop func()) {
	quit := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-quit:
				return
			case <-time.After(25 * time.Millisecond):
				b.Run(b.transaction())
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(quit)
		writer.Wait()
	})
	b.t.Cleanup(stop)
	return stop
}

func (b *bank) retype(column, to string) {
	statement := "ALTER TABLE accounts " + fmt.Sprintf(b.Retype, column, to)
	if b.Input == "dlc_postgres_cdc" && to == "int" {
		statement += " USING " + column + "::int"
	}
	b.Run(statement)
}

func (b *bank) view(name string) *commit.View {
	view, err := commit.Load(b.t.Context(), laketest.LocalAt(b.t, b.warehouse), lake.Name{Namespace: b.Name, Table: name})
	require.NoError(b.t, err)
	return view
}

// requireTrueSnapshots requires that each of a table's snapshots from the given one on is a state that its source has had,
// and no earlier one than the snapshot before. It returns how many there are.
func (b *bank) requireTrueSnapshots(name string, from *table.Snapshot) int {
	view, states := b.view(name), b.states[name]
	snapshots := slices.DeleteFunc(slices.Clone(view.Metadata.Snapshots()), func(s table.Snapshot) bool { return s.SequenceNumber < from.SequenceNumber })
	slices.SortFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	reached := 0
	for i, snapshot := range snapshots {
		var found total
		for _, row := range tabletest.Rows(b.t, view.At(&snapshot)) {
			var values struct{ Amount int }
			require.NoError(b.t, json.Unmarshal([]byte(row), &values))
			found = total{found.rows + 1, found.sum + values.Amount}
		}
		step := slices.Index(states[reached:], found)
		require.GreaterOrEqual(b.t, step, 0, "snapshot %d of %s has %+v, which is state %d of its source, after state %d: %v",
			i, name, found, slices.Index(states, found), reached, snapshot.Summary)
		reached += step
	}
	require.Equal(b.t, states[len(states)-1], states[reached])
	return len(snapshots)
}

// TestEverySnapshotIsAStateOfTheSource has a long form: DLC_KILLS=50, with any DLC_SEED.
func TestEverySnapshotIsAStateOfTheSource(t *testing.T) { onBoth(t, checkEverySnapshot) }

func checkEverySnapshot(t *testing.T, d *database) {
	kills, seed := setting(t, "DLC_KILLS", 5), uint64(setting(t, "DLC_SEED", 1))
	random := rand.New(rand.NewPCG(seed, 0))
	b := openBank(d, rand.New(rand.NewPCG(seed, 1)))
	config := settings{input: bankInput, output: bankOutput}
	if d.Input == "dlc_mysql_cdc" {
		config.input += ", snapshot_chunk_rows: 200"
	}
	p := d.start(config)
	d.mirrored(p, "accounts", "entries")
	loaded := map[string]*table.Snapshot{"accounts": b.view("accounts").Snapshot, "entries": b.view("entries").Snapshot}

	board := status.Place{Catalog: laketest.LocalAt(t, d.warehouse), Namespace: progress.DefaultNamespace, Pipeline: "bank"}
	ask := func(kind status.Kind, name string, keys ...[]byte) uint64 {
		id, err := board.Ask(t.Context(), status.Request{
			Kind: kind, Target: lake.Name{Namespace: d.Name, Table: name}, Sources: []change.Table{{Database: d.Name, Name: name}}, Keys: keys,
		})
		require.NoError(t, err)
		return id
	}
	// settle waits until the running process has followed all DDL so far, and says that no table is loading.
	settle := func(round int) {
		d.Run(fmt.Sprintf("CREATE TABLE round%d (id int PRIMARY KEY)", round))
		p.Until("every table is following", func() bool {
			time.Sleep(200 * time.Millisecond) // The status changes only every two seconds.
			view, err := board.View(t.Context())
			require.NoError(t, err)
			busy := slices.ContainsFunc(view.Sources, func(s status.Source) bool { return s.State != status.Following })
			return len(view.Sources) == 3+round && len(view.Waiting) == 0 && !busy
		})
	}
	// Each step reports whether it starts a load.
	steps := []func(round int) bool{
		func(int) bool {
			ask(status.Reload, "accounts")
			return true
		},
		func(round int) bool {
			d.Run(fmt.Sprintf("ALTER TABLE accounts ADD COLUMN c%d int DEFAULT 5", round), fmt.Sprintf("ALTER TABLE entries ADD COLUMN c%d int DEFAULT 5", round))
			return false
		},
		func(round int) bool {
			// The first cast loses nothing, the second loses the zeros of '007', and the third needs another column.
			b.retype("branch", "varchar(20)")
			b.retype("code", "int")
			b.retype("rate", []string{"double precision", "bigint"}[round%2])
			return round == 2
		},
		func(int) bool {
			// Writers change these keys all the while, and some of them do not exist.
			var keys [][]byte
			for id := 1; id <= 2*bankRows; id += 2 {
				keys = append(keys, fmt.Appendf(nil, `{"id":%d}`, id))
			}
			require.NoError(t, board.Await(t.Context(), ask(status.Repair, "accounts", keys...)))
			ask(status.Repair, "accounts", keys...)
			return false
		},
		func(int) bool {
			ask(status.Reload, "entries")
			return true
		},
	}

	stop, inLoad := b.write(), 0
	for round := range kills {
		loads := p.Count(rig.LoadBegan)
		if steps[round%len(steps)](round) {
			p.WaitCount(rig.LoadBegan, loads+1)
		}
		// The first kill is sure to meet a load. Others come up to its swap and after it.
		life := 4 * time.Second
		if round == 0 {
			life = 500 * time.Millisecond
		}
		time.Sleep(time.Duration(random.Int64N(int64(life)))) // Picks the moment of the kill.
		require.False(t, p.Exited(), "the pipeline stopped by itself")
		p.Kill()
		if p.Count(rig.LoadBegan) > p.Count(rig.LoadEnded) {
			inLoad++
		}
		p = d.start(config)
		settle(round)
	}
	// Text is spelled alike on both sides.
	b.retype("code", "varchar(9)")
	b.retype("rate", "varchar(9)")
	settle(kills)
	stop()
	d.mirrored(p, "accounts", "entries")
	p.Stop()
	require.Positive(t, inLoad, "kills during a load")
	for name, from := range loaded {
		t.Logf("seed %d: %d kills, %d during a load; %d snapshots of %s", seed, kills, inLoad, b.requireTrueSnapshots(name, from), name)
	}
}
