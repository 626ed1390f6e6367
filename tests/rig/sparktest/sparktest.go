// Package sparktest runs Spark's Thrift server, on loopback, over a local or SQL catalog.
package sparktest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/beltran/gohive"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// Catalog is the name under which the server knows the catalog.
const Catalog = "default"

// Tuning is what a server is set up for.
type Tuning []string

var (
	// QuickStart suits tiny tables.
	QuickStart = Tuning{
		"-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=256m",
		"-Dspark.master=local[1]", "-Dspark.sql.codegen.wholeStage=false", "-Dspark.sql.shuffle.partitions=1",
	}
	// FullSpeed is Spark's defaults on all cores.
	FullSpeed = Tuning{"-Xmx6g", "-Dspark.master=local[*]"}
)

// Server is a running Spark.
type Server struct {
	// URL is the value for optimize.spark.url.
	URL string

	t    testing.TB
	port int
	conn *gohive.Connection
}

// Start runs a server on a local catalog until the test ends. Each of its sessions sees the catalog as it was when
// that session first used it, and cannot commit once another has.
func Start(t testing.TB, warehouse string, tuning Tuning) *Server {
	t.Helper()
	return StartOn(t, "jdbc:sqlite:"+filepath.Join(warehouse, "catalog.db"), warehouse, tuning)
}

// StartOn is Start for the catalog at a JDBC address.
func StartOn(t testing.TB, address, warehouse string, tuning Tuning) *Server {
	t.Helper()
	rig.Installed(t, "engines", "installed")
	port, dir := rig.FreePort(t), t.TempDir()
	args := append([]string{"-cp", rig.Tools("engines", "spark-jars", "*") + ":" + rig.Tools("engines", "jars", "*")}, tuning...)
	for _, name := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
		args = append(args, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	const catalog = "spark.sql.catalog." + Catalog
	for key, value := range map[string]any{
		"hive.server2.thrift.bind.host": "127.0.0.1", "hive.server2.thrift.port": port, "hive.server2.enable.doAs": false,
		"hive.exec.scratchdir": filepath.Join(dir, "scratch"), "java.io.tmpdir": dir, "derby.system.durability": "test",
		"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1", "spark.ui.enabled": false,
		"spark.sql.catalogImplementation": "in-memory", "spark.sql.session.timeZone": "UTC",
		"spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",

		catalog: "org.apache.iceberg.spark.SparkCatalog", catalog + ".catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
		catalog + ".uri": address, catalog + ".warehouse": "file://" + warehouse,
		catalog + ".jdbc.busy_timeout": 60000, catalog + ".jdbc.schema-version": "V1", catalog + ".cache-enabled": false,
	} {
		args = append(args, fmt.Sprintf("-D%s=%v", key, value))
	}
	cmd := exec.Command("java", append(args, "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2")...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1")
	process, err := rig.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("log of Spark:\n%s", process.Tail(60))
		}
	})
	s := &Server{URL: fmt.Sprintf("hive2://127.0.0.1:%d", port), t: t, port: port}
	process.WaitServing(t, "Spark", func() bool { return s.connect() == nil })
	return s
}

func (s *Server) connect() (err error) {
	settings := gohive.NewConnectConfiguration()
	settings.Username, settings.PollIntervalInMillis = "test", 10
	s.conn, err = gohive.Connect("127.0.0.1", s.port, "NONE", settings)
	return err
}

// Reconnect starts a new session, which sees a local catalog as it is now.
func (s *Server) Reconnect() {
	s.t.Helper()
	require.NoError(s.t, s.conn.Close())
	require.NoError(s.t, s.connect())
	s.SQL("SHOW NAMESPACES IN %s", Catalog)
}

// SQL runs one statement, given as to fmt.Sprintf, and returns its rows.
func (s *Server) SQL(format string, args ...any) (rows []map[string]any) {
	s.t.Helper()
	ctx, cursor, statement := s.t.Context(), s.conn.Cursor(), fmt.Sprintf(format, args...)
	defer cursor.Close()
	for cursor.Exec(ctx, statement); cursor.Err == nil && cursor.HasMore(ctx) && cursor.Err == nil; {
		rows = append(rows, cursor.RowMap(ctx))
	}
	require.NoError(s.t, cursor.Err, statement)
	return rows
}
