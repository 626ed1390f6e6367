// Package resttest starts REST catalogs on loopback whose requests are read and applied by Iceberg's Java library,
// as those of most servers are. Switches make one behave like a server that cannot be run here.
package resttest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// Start runs the reference server of Iceberg 1.12 until the test ends, and returns its URL. Its tables are on the local disk.
func Start(t testing.TB) string {
	t.Helper()
	return start(t, "ReferenceServer.java", rig.Installed(t, "iceberg-rest", "jars"))
}

// StartOld is Start for the handlers of Iceberg 1.5, which take fewer forms of updates.
func StartOld(t testing.TB) string {
	t.Helper()
	return start(t, "OldServer.java", rig.Installed(t, "engines", "jars"), rig.Installed(t, "engines", "spark-jars"))
}

func start(t testing.TB, source string, jarDirs ...string) string {
	t.Helper()
	dir, port := t.TempDir(), rig.FreePort(t)
	classPath := strings.Join(jarDirs, "/*:") + "/*"
	process, err := rig.Spawn(exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classPath,
		filepath.Join(rig.Root(), "tests", "rig", "resttest", source), fmt.Sprint(port), dir))
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	process.WaitServing(t, "the catalog", func() bool { return strings.Contains(process.Log(), "the catalog is ready") })
	return fmt.Sprint("http://127.0.0.1:", port)
}
