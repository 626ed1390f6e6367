package optimize

import (
	"errors"
	"regexp"
	"runtime"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// The engines.
const (
	Embedded = "embedded"
	Spark    = "spark"
	DLC      = "dlc"
)

// Config holds the settings that docs/optimize.md describes.
type Config struct {
	// Enabled is `enabled: true`, and Unset says that the field is left out. See default.go for what is done then.
	Enabled, Unset bool
	Engine         string
	// Interval is the longest that a table with new commits waits to be looked at.
	Interval time.Duration
	// FinishWithin bounds the tidying when a pipeline ends.
	FinishWithin time.Duration
	// CPU is in cores. Zero is a quarter of the machine's.
	CPU    float64
	Memory int64

	// TargetFileSize is zero to follow the table's property.
	TargetFileSize int64
	MinFiles       int
	DeletedShare   float64

	Snapshots commit.Retention
	Orphans   Orphans
	Lifecycle Lifecycle
	Spark     SparkServer
	DLC       DLCEngine
}

// Orphans says when files that no snapshot names are removed. An Interval of zero is never.
type Orphans struct{ MinAge, Interval time.Duration }

// Lifecycle removes the rows whose Column is older than MaxAge.
type Lifecycle struct {
	Column string
	MaxAge time.Duration
	// Tables, if set, must match a table's NAMESPACE.TABLE.
	Tables *regexp.Regexp
	// DeadLetters is the table of bad rows, which is left out unless Tables matches it.
	DeadLetters lake.Name
	// Zone is the zone of dates and of timestamps that have none. Nil is UTC.
	Zone *time.Location
}

// SparkServer is a Spark that speaks the HiveServer2 protocol.
type SparkServer struct {
	URL string
	// Catalog is the name under which that Spark knows our catalog.
	Catalog string
	Timeout time.Duration
}

// DLCEngine is the resource of DLC's optimizer.
type DLCEngine struct {
	Name, ResourceGroup string
	// DateFormat is the pattern of the lifecycle column's values.
	DateFormat string
}

const (
	day         = 24 * time.Hour
	minMemory   = 16 << 20
	minFileSize = 64 << 10
)

// Defaults returns the settings of a configuration that sets nothing.
func Defaults() Config {
	return Config{
		Engine: Embedded, Interval: 5 * time.Minute, FinishWithin: 10 * time.Second, Memory: 256 << 20,
		MinFiles: 10, DeletedShare: 0.2,
		Snapshots: commit.Retention{MaxAge: 2 * day, MinCount: 5, MaxCount: 500},
		Orphans:   Orphans{MinAge: 3 * day, Interval: day},
		Spark:     SparkServer{Catalog: "spark_catalog", Timeout: 2 * time.Hour},
		DLC:       DLCEngine{DateFormat: "yyyy-MM-dd"},
	}
}

// Outside reports whether another program compacts the tables.
func (c Config) Outside() bool { return c.Engine != Embedded }

// Unlimited returns the settings for a process that does nothing else: all cores, unless a number is set.
func (c Config) Unlimited() Config {
	if c.CPU == 0 {
		c.CPU = float64(runtime.GOMAXPROCS(0))
	}
	return c
}

// Validate returns all that is wrong with the settings themselves.
func (c Config) Validate() error {
	var errs []error
	need := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New("optimize."+message))
		}
	}
	need(c.Engine == Embedded || c.Engine == Spark || c.Engine == DLC, "engine must be embedded, spark or dlc")
	need(c.Interval > 0, "interval must be above 0")
	need(c.FinishWithin >= 0, "finish_within must not be negative")
	need(c.CPU == 0 || c.CPU >= 0.01, "cpu must be at least 0.01 cores, or 0 for a quarter of the machine's")
	need(c.Memory >= minMemory, "memory must be at least 16MiB")
	need(c.TargetFileSize == 0 || c.TargetFileSize >= minFileSize, "target_file_size must be at least 64KiB")
	need(c.MinFiles >= 2, "min_files must be at least 2")
	need(c.DeletedShare > 0 && c.DeletedShare <= 1, "deleted_share must be above 0 and at most 1")
	need(c.Snapshots.MaxAge > 0, "snapshots.max_age must be above 0")
	need(c.Snapshots.MinCount >= 1, "snapshots.min_count must be at least 1")
	need(c.Snapshots.MaxCount >= c.Snapshots.MinCount, "snapshots.min_count must not exceed max_snapshots")
	need(c.Orphans.MinAge >= commit.MinOrphanAge, "orphans.min_age must be at least 24h: a younger file may belong to a job that has yet to commit")
	need(c.Orphans.Interval >= 0, "orphans.interval must not be negative")
	need((c.Lifecycle.Column != "") == (c.Lifecycle.MaxAge != 0), "lifecycle needs both column and max_age")
	need(c.Lifecycle.Column != "" || c.Lifecycle.Tables == nil, "lifecycle.tables has no effect without column and max_age")
	need(c.Lifecycle.MaxAge >= 0, "lifecycle.max_age must not be negative")
	need(c.Engine == Spark || c.Spark.URL == "", "spark.url has no effect unless optimize.engine is spark")
	need(c.Engine == DLC || c.DLC.Name == "", "dlc.engine has no effect unless optimize.engine is dlc")
	switch c.Engine {
	case Spark:
		_, err := parseServer(c.Spark.URL)
		errs = append(errs, err)
		need(c.Spark.Catalog != "", "spark.catalog must name the catalog as Spark knows it")
		need(c.Spark.Timeout > 0, "spark.timeout must be above 0")
	case DLC:
		need(c.DLC.Name != "", "dlc.engine must name the DLC engine that the optimizer runs on")
		need(c.Snapshots.MaxAge%day == 0, "snapshots.max_age must be whole days with engine dlc")
		need(c.Lifecycle.MaxAge%day == 0, "lifecycle.max_age must be whole days with engine dlc")
		need(c.Orphans.Interval >= time.Minute, "orphans.interval must be at least 1m with engine dlc")
	}
	return errors.Join(errs...)
}
