package verify_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/verify"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// Of the accounts, writers never touch the first quiet ones.
const accounts, quiet = 2000, 1000

// account is a row of the model. Its key has columns of three types.
type account struct{ id, balance int }

func (a account) where() string {
	return fmt.Sprintf("id = %d AND region = '华南' AND day = '2024-02-29'", a.id)
}

func (a account) json(more string) string {
	return fmt.Sprintf(`{"id":%d,"region":"华南","day":"2024-02-29","balance":%d%s}`, a.id, a.balance, more)
}

func (a account) insert() string {
	return fmt.Sprintf("INSERT INTO @.accounts VALUES (%d, '华南', '2024-02-29', %d);", a.id, a.balance)
}

// churn inserts, updates and deletes the accounts that are not quiet, in the source and the model, while do runs.
func (m *mirror) churn(balances map[int]int, do func()) {
	ctx, stop := context.WithCancel(m.t.Context())
	var writer sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 2))
	writer.Go(func() {
		for writes := 0; ctx.Err() == nil; writes++ {
			a := account{id: quiet + 1 + random.IntN(100), balance: 10_000 + writes}
			_, exists := balances[a.id]
			balances[a.id] = a.balance
			statement := a.insert()
			switch {
			case exists && random.IntN(4) == 0:
				delete(balances, a.id)
				statement = "DELETE FROM @.accounts WHERE " + a.where()
			case exists:
				statement = fmt.Sprintf("UPDATE @.accounts SET balance = %d WHERE %s", a.balance, a.where())
			}
			assert.NoError(m.t, m.exec(statement))
			time.Sleep(50 * time.Millisecond) // Paces the workload.
		}
	})
	defer writer.Wait()
	defer stop()
	do()
}

func TestRepairMendsWrongMissingAndExtraRowsUnderWrites(t *testing.T) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) { testRepair(t, onPostgres(t)) })
	t.Run("mysql", func(t *testing.T) { testRepair(t, onMySQL(t, mysqltest.MySQL)) })
}

func testRepair(t *testing.T, m *mirror) {
	m.run("CREATE TABLE @.accounts (id int, region varchar(9), day date, balance int, PRIMARY KEY (id, region, day))")
	balances := map[int]int{}
	fill := "INSERT INTO @.accounts VALUES (1, '华南', '2024-02-29', 1)"
	balances[1] = 1
	for id := 2; id <= accounts; id++ {
		fill += fmt.Sprintf(", (%d, '华南', '2024-02-29', %[1]d)", id)
		balances[id] = id
	}
	m.run(fill)
	m.start("")
	m.verify(0)

	// Faults are also planted in rows that the writer is changing, where a repair races with newer changes.
	var faults []string
	for i := range 50 {
		faults = append(faults,
			account{1 + i, -1}.json(""), account{101 + i, 0}.json(`,"gone":true`), account{-1 - i, 0}.json(""),
			account{quiet + 1 + i, -1}.json(""), account{quiet + 51 + i, 0}.json(`,"gone":true`))
	}
	m.plant("accounts", "upsert", faults...)
	m.churn(balances, func() {
		r := m.results(0, "--repair")[0]
		require.Equal(t, verify.Equal, r.Status)
		require.GreaterOrEqual(t, r.Repaired, int64(150))
		require.LessOrEqual(t, r.Repaired, int64(250))
	})
	require.Greater(t, slices.Max(slices.Collect(maps.Values(balances))), 10_000, "the writer has written")

	var want []rig.Row
	for id, balance := range balances {
		want = append(want, rig.Rows(t, account{id, balance}.json(""))...)
	}
	m.pipeline.WaitRows("shop.accounts", want)
	require.NotContains(t, m.pipeline.Log(), "loaded again", "no reload has done the repair's work")
}

func TestWhatRepairCannotMendNamesTheCommandThatCan(t *testing.T) {
	m := onPostgres(t)
	m.run(shop[2:]...)
	m.run("CREATE TABLE part_1 (id int PRIMARY KEY, v int); CREATE TABLE part_2 (LIKE part_1 INCLUDING ALL)",
		"INSERT INTO part_1 VALUES (1, 10); INSERT INTO part_2 VALUES (1, 20)")
	m.start(`routes: [{match: 'public\.part_\d', table: parts, source_column: shard}]`)
	m.verify(0)
	parts := rig.Scan(t, m.pipeline.Config, "shop.parts")
	m.plant("parts", "upsert", fmt.Sprintf(`{"id":1,"v":0,"shard":%q}`, parts[0]["shard"]))
	m.plant("log", "append", `{"n":2}`)
	require.Contains(t, m.verify(1, "--repair"), "not repaired: the table is an append table, so single rows cannot be replaced: `table reload`")
	rig.RequireRows(t, parts, rig.Scan(t, m.pipeline.Config, "shop.parts"))

	_, err := rig.Command(t, "table", "reload", m.pipeline.Config, "shop.log")
	require.NoError(t, err)
	m.verify(0)
}

func TestAColumnThatIsNotSyncedIsNotEqual(t *testing.T) {
	m := onPostgres(t)
	m.run("CREATE TABLE squares (n int PRIMARY KEY, square int GENERATED ALWAYS AS (n * n) STORED); INSERT INTO squares VALUES (3)")
	m.start("")
	m.verify(0, "--ignore", "square")
	if _, synced := rig.Scan(t, m.pipeline.Config, "shop.squares")[0]["square"]; synced {
		t.Skip("this server logs generated columns")
	}
	require.Contains(t, m.verify(1), `the column "square" is not synced`)
	require.Contains(t, m.verify(0, "--ignore", "square"), "not compared: square")
}
