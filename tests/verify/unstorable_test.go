package verify_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func TestRepairLeavesOutASkippedRowThatCannotBeStored(t *testing.T) {
	m := onPostgres(t)
	m.run("CREATE TABLE @.r (id int PRIMARY KEY, d date)", "INSERT INTO @.r VALUES (1, '2024-02-29'), (2, NULL)")
	m.start("")
	m.verify(0)
	m.run("UPDATE @.r SET d = 'infinity' WHERE id = 1")
	m.pipeline.Until("the table is shown as parked", func() bool {
		out, _ := rig.Command(t, "status", m.pipeline.Config) // A parked table makes it fail.
		return strings.Contains(out, "shop.r is parked")
	})
	out, err := rig.Command(t, "table", "skip", m.pipeline.Config, "shop.r")
	require.NoError(t, err, out)
	m.run("INSERT INTO @.r VALUES (3, NULL)")
	rows := rig.Rows(t, `{"id":1,"d":"2024-02-29"} {"id":2,"d":null} {"id":3,"d":null}`)
	m.pipeline.WaitRows("shop.r", rows)
	m.plant("r", "upsert", `{"id":2,"gone":true}`)

	out = m.verify(1, "--repair")
	require.Contains(t, out, "1 repaired, 1 unstorable")
	require.Contains(t, out, `{"id":1}: the lake has an older row, and the source's cannot be stored`)
	require.Contains(t, out, "not repaired: the rows that cannot be stored were left out")
	require.Equal(t, 1, m.pipeline.Count(rig.Parked))
	m.pipeline.WaitRows("shop.r", rows)

	m.run("UPDATE @.r SET d = NULL WHERE id = 1")
	m.verify(0)
}
