package mysql

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestEveryTypeIsEqualInTheLakeAfterTheLoadAndAfterChanges(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, s *mysqltest.Server) {
		db, warehouse, types := s.Database(t), t.TempDir(), mysqltest.AllTypes(s.Flavor)
		table := db + ".t"
		put := func(keys, shift int) (want []string) {
			for id := range keys {
				n := (id + shift) % mysqltest.TypeRows
				s.Exec(t, types.Put(table, id, n))
				want = append(want, types.JSON(id, n))
			}
			return want
		}
		s.Exec(t, types.Create(table))
		want := rows(t, put(mysqltest.TypeRows, 0)...)
		p := rig.Start(t, mirror(s, db, warehouse, fmt.Sprint("pack: ", s.Flavor != mysqltest.MySQL57), ""), zone)
		p.WaitRows(table, want)
		verify(t, p)

		want = rows(t, put(2*mysqltest.TypeRows, 1)[1:]...)
		s.Exec(t, "DELETE FROM "+table+" WHERE id = 0")
		p.WaitRows(table, want)
		verify(t, p)
		p.Stop()
		rig.RequireRows(t, want, engines.LocalPyIceberg(t, warehouse).Scan(table))
	})
}

func TestAValueThatTheLakeCannotHoldIsABadRowUnlessItsTypeIsMapped(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MariaDB)
	db := s.Database(t)
	s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY, took TIME, day DATE)", "SET sql_mode = 'ALLOW_INVALID_DATES'",
		"INSERT INTO t VALUES (1, '-838:59:59', NULL)")
	p := rig.Start(t, mirror(s, db, t.TempDir(), "", ""))
	p.WaitMessage("-838:59:59")
	require.Contains(t, p.Log(), "took")
	p.Kill()

	p = rig.Start(t, mirror(s, db, t.TempDir(), "", "type_mapping: {time: string, date: string}"))
	p.WaitRows(db+".t", rows(t, `{"id":1,"took":"-838:59:59","day":null}`))
	s.Exec(t, "SET sql_mode = 'ALLOW_INVALID_DATES'", "UPDATE "+db+".t SET took = '25:00:00', day = '2023-02-31'")
	p.WaitRows(db+".t", rows(t, `{"id":1,"took":"25:00:00","day":"2023-02-31"}`))
}

func TestABadRowIsNamedByItsKeyAndItsTransaction(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MariaDB)
	db := s.Database(t)
	s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY, took TIME)", "INSERT INTO t VALUES (1, NULL)")
	p := rig.Start(t, mirror(s, db, t.TempDir(), "", ""))
	p.WaitCount(rig.LoadEnded, 1)

	session := s.Session(t)
	_, err := session.Exec("INSERT INTO " + db + ".t VALUES (7, '25:00:00')")
	require.NoError(t, err)
	var gtid string
	require.NoError(t, session.QueryRow("SELECT @@last_gtid").Scan(&gtid))
	p.WaitMessage("bad row for table " + db + ".t with the key id=7 at " + gtid)
	p.Kill()
}
