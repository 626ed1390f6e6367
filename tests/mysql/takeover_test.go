package mysql

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestATakeOverEndsEqualToTheSource(t *testing.T) {
	for _, way := range []string{"gtid", "time"} {
		t.Run(way, func(t *testing.T) {
			s := mysqltest.Start(t, mysqltest.MySQL, mysqltest.GTID...)
			db, warehouse := s.Database(t), t.TempDir()
			s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
			old := rig.Start(t, mirror(s, db, warehouse, "pipeline_id: old", ""))
			old.WaitRows(db+".t", rows(t, `{"id":1,"v":1}`, `{"id":2,"v":2}`, `{"id":3,"v":3}`))

			// A time must be in a later second than the one in which the binlog was begun.
			time.Sleep(time.Second)
			place := time.Now().Format(time.RFC3339Nano)
			if way == "gtid" {
				require.NoError(t, s.DB.QueryRow("SELECT @@GLOBAL.gtid_executed").Scan(&place))
			}
			// The old job stores this too, so it is read twice.
			s.Exec(t, "UPDATE "+db+".t SET v = 10 WHERE id = 1")
			verify(t, old)
			old.Stop()
			s.Exec(t, "USE "+db, "DELETE FROM t WHERE id = 2", "ALTER TABLE t ADD w INT", "INSERT INTO t VALUES (4, 4, 4)")

			p := rig.Start(t, mirror(s, db, warehouse, fmt.Sprintf("pipeline_id: new, start_from: {%s: %q}", way, place), ""))
			p.WaitRows(db+".t", rows(t, `{"id":1,"v":10,"w":null}`, `{"id":3,"v":3,"w":null}`, `{"id":4,"v":4,"w":4}`))
			verify(t, p)
			p.Stop()
			require.NotContains(t, p.Log(), rig.LoadEnded)
		})
	}
}
