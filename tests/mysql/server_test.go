package mysql

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestThePipelineOutlastsARestartOfItsServer(t *testing.T) {
	s := mysqltest.Start(t, mysqltest.MariaDB)
	db := s.Database(t)
	s.Exec(t, "USE "+db, "CREATE TABLE t (v INT)", "INSERT INTO t VALUES (1)")
	p := rig.Start(t, mirror(s, db, t.TempDir(), "", ""))
	p.WaitRows(db+".t", rows(t, `{"v":1}`))
	s.Exec(t, "INSERT INTO "+db+".t VALUES (2)")
	s.Stop(t)
	s.Resume(t)
	s.Exec(t, "INSERT INTO "+db+".t VALUES (3)")
	p.WaitRows(db+".t", rows(t, `{"v":1}`, `{"v":2}`, `{"v":3}`))
	p.Stop()
	require.NotContains(t, p.Log(), "cdc-secret")
}

func TestALibrarysWarningGoesThroughTheLog(t *testing.T) {
	s := mysqltest.Start(t, mysqltest.MariaDB)
	db := s.Database(t)
	s.Exec(t, "USE "+db, "CREATE TABLE t (v INT)", "INSERT INTO t VALUES (1)")
	p := rig.Start(t, mirror(s, db, t.TempDir(), "", "")+"logger: {format: json}")
	p.WaitRows(db+".t", rows(t, `{"v":1}`))
	// go-mysql warns of a GTID that is lower than the last in its domain.
	s.Exec(t, "SET server_id = 9999, gtid_seq_no = 1", "INSERT INTO "+db+".t VALUES (2)")
	p.WaitRows(db+".t", rows(t, `{"v":1}`, `{"v":2}`))
	p.WaitMessage("out of order binlog")
	p.Stop()
	for line := range strings.Lines(p.Log()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

func TestAGapEndsTheProcessAndItsRemedyWorks(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MySQL)
	db, warehouse := s.Database(t), t.TempDir()
	s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
	p := rig.Start(t, mirror(s, db, warehouse, "", ""))
	p.WaitRows(db+".t", rows(t, `{"id":1,"v":1}`, `{"id":2,"v":2}`))
	s.Exec(t, "SET binlog_format = 'STATEMENT'", "DELETE FROM "+db+".t WHERE id = 1")
	require.ErrorContains(t, p.Await(rig.Patience), "exit status 1")
	require.Contains(t, p.Log(), "on_gap: reload")

	p = rig.Start(t, mirror(s, db, warehouse, "on_gap: reload", ""))
	p.WaitRows(db+".t", rows(t, `{"id":2,"v":2}`))
}

func TestAnInputThatStopsBesideAnotherHasAnEndlessLag(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MySQL)
	broken, sound, address := s.Database(t), s.Database(t), fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t))
	for _, db := range []string{broken, sound} {
		s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	}
	p := rig.Start(t, fmt.Sprintf(`
http: {address: %q}
input: {broker: {inputs: [{label: broken, dlc_mysql_cdc: {dsn: %q}}, {dlc_mysql_cdc: {dsn: %q}}]}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, write_mode: upsert, batching: {period: 100ms}}}
`, address, s.DSN()+broken, s.DSN()+sound, t.TempDir()))
	p.WaitRows(broken+".t", rows(t, `{"id":1}`))
	s.Exec(t, "SET binlog_format = 'STATEMENT'", "DELETE FROM "+broken+".t WHERE id = 1")
	p.Until("the lag is endless", func() bool {
		reply, err := http.Get("http://" + address + "/metrics")
		require.NoError(t, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		return rig.Metrics(page).Sum("dlc_source_lag_seconds", `label="broken"`) == 1e9
	})
	s.Exec(t, "INSERT INTO "+sound+".t VALUES (2)")
	p.WaitRows(sound+".t", rows(t, `{"id":1}`, `{"id":2}`))
}

func TestFiveHundredTablesSyncInUnderAGigabyte(t *testing.T) {
	const tables = 500
	s := mysqltest.Start(t, mysqltest.MariaDB)
	db := s.Database(t)
	each := func(statement string) {
		var script strings.Builder
		for i := range tables {
			fmt.Fprintf(&script, statement+";", i)
		}
		s.Exec(t, "USE "+db, script.String())
	}
	each("CREATE TABLE t%d (id BIGINT PRIMARY KEY, customer BIGINT, amount DECIMAL(12,2), paid BOOL, state VARCHAR(9), note TEXT, made DATETIME(6))")
	each("INSERT INTO t%d SELECT seq, seq * 7, seq / 3, seq %% 2, 'new', SHA2(seq, 256), NOW(6) FROM seq_1_to_1000")
	p := rig.Start(t, mirror(s, db, t.TempDir(), "pack: true", ""))
	p.WaitCount(rig.LoadEnded, tables)
	each("UPDATE t%d SET state = 'paid' WHERE id %% 5 = 0; DELETE FROM t%[1]d WHERE id > 990")
	verify(t, p, "--wait", "150s")
	p.Stop()
	t.Logf("peak resident memory: %d MB", p.PeakRSS()/1e6)
	require.Less(t, p.PeakRSS(), int64(1e9))
}
