// Package hivetest starts the Hive metastore that comes with Spark, on loopback and with its database in memory.
package hivetest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// Start runs a metastore until the test ends, and returns its thrift:// URL. It has no thread that expires locks.
func Start(t testing.TB) string {
	t.Helper()
	jars, dir, port := rig.Installed(t, "engines", "spark-jars"), t.TempDir(), rig.FreePort(t)
	cmd := exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars, "*"),
		"-Djavax.jdo.option.ConnectionURL=jdbc:derby:memory:metastore;create=true",
		"-Ddatanucleus.schema.autoCreateAll=true", "-Dhive.metastore.schema.verification=false",
		"-Dhive.metastore.try.direct.sql=false", "-Dhive.metastore.warehouse.dir=file://"+dir,
		"-Dhive.metastore.disallow.incompatible.col.type.changes=false",
		filepath.Join(rig.Root(), "tests", "rig", "hivetest", "Metastore.java"), fmt.Sprint(port))
	cmd.Dir = dir
	process, err := rig.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	process.WaitServing(t, "the metastore", func() bool { return strings.Contains(process.Log(), "the metastore is ready") })
	return fmt.Sprint("thrift://127.0.0.1:", port)
}
