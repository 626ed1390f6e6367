package output

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

var jobTime = regexp.MustCompile(`job ran for (\d+ms)`)

// startFlink runs a job to warm the JVM up, and then the job to be measured.
func startFlink(t testing.TB, interval, warmUp, measured string) *rig.Process {
	bench.Install(t, "output/flink")
	p, err := rig.Spawn(exec.Command("java", "-Xmx"+cmp.Or(os.Getenv("DLC_BENCH_FLINK_HEAP"), "2g"), "-XX:+UseParallelGC",
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
		"-Dinterval="+interval, "-Djava.io.tmpdir="+t.TempDir(),
		"-cp", rig.Tools("flink", "jars", "*")+":"+rig.Tools("flink", "classes"), "Peer",
		rig.WriteFile(t, "warm.sql", warmUp), rig.WriteFile(t, "job.sql", measured)))
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	return p
}

// flink returns a runner that warms up on a quarter of the work. Flink reads a file on one thread, so it
// gets the job's lines as one file for each core.
func flink(t testing.TB, j job) runner {
	quarter := j.Recipe
	quarter.Keys /= 4
	format := "json"
	if j.Debezium {
		format = "debezium-json"
	}
	source := func(r bench.Recipe) string {
		return fmt.Sprintf("'connector' = 'filesystem', 'path' = 'file://%s', 'format' = '%s', '%[2]s.timestamp-format.standard' = 'ISO-8601'",
			r.Split(t, runtime.NumCPU()), format)
	}
	interval := "1s"
	if j.Regions > 0 {
		// Closing a thousand files takes Flink several seconds, and it then has no time left for rows.
		interval = "30s"
	}
	warmUp, files := source(quarter), source(j.Recipe)

	return func(t testing.TB, j job, warehouse string) bench.Result {
		for {
			p := startFlink(t, interval, j.flinkSQL(warmUp, t.TempDir()), j.flinkSQL(files, warehouse))
			err := p.Await(30 * time.Minute)
			require.NoError(t, err, p.Log())
			wall, err := time.ParseDuration(jobTime.FindAllStringSubmatch(p.Log(), -1)[1][1])
			require.NoError(t, err)
			stored := j.stored(t, warehouse)
			if stored.Rows >= j.want().Rows {
				return bench.Result{Rows: j.Appended.Rows, Wall: wall, PeakRSS: p.PeakRSS()}
			}
			t.Logf("Flink stored %d rows of %d, so its run is repeated", stored.Rows, j.want().Rows)
			require.NoError(t, os.RemoveAll(warehouse))
			require.NoError(t, os.Mkdir(warehouse, 0o700))
		}
	}
}

// flinkSQL copies the table that the options in source describe.
func (j job) flinkSQL(source, warehouse string) string {
	var columns []string
	for _, c := range j.Schema() {
		columns = append(columns, c.Name+" "+c.Type)
	}
	schema, partitions, properties := strings.Join(columns, ", "), "", ""
	if j.upsert {
		schema += ", PRIMARY KEY (id) NOT ENFORCED"
		properties = ", 'write.upsert.enabled' = 'true'"
	}
	if j.Regions > 0 {
		partitions, properties = "PARTITIONED BY (region)", ", 'write.distribution-mode' = 'hash'"
	}
	return strings.ReplaceAll(fmt.Sprintf(`
CREATE CATALOG "default" WITH ('type' = 'iceberg', 'catalog-impl' = 'org.apache.iceberg.jdbc.JdbcCatalog',
  'uri' = 'jdbc:sqlite:%[1]s/catalog.db', 'warehouse' = 'file://%[1]s', 'jdbc.schema-version' = 'V1', 'jdbc.busy_timeout' = '60000');
CREATE DATABASE "default".shop;
CREATE TABLE "default".shop.orders (%[2]s) %[3]s WITH ('format-version' = '2',
  'write.parquet.compression-codec' = 'zstd', 'write.parquet.compression-level' = '1' %[4]s);
CREATE TABLE changes (%[2]s) WITH (%[5]s);
INSERT INTO "default".shop.orders SELECT * FROM changes`, warehouse, schema, partitions, properties, source), `"`, "`")
}
