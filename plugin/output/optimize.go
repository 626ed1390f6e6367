package output

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

func optimizeField() *service.ConfigField {
	d := optimize.Defaults()
	text := func(name, value, description string) *service.ConfigField {
		return service.NewStringField(name).Description(description).Default(value)
	}
	return service.NewObjectField("optimize",
		service.NewBoolField("enabled").Description("Optimize the tables while the pipeline runs. Left unset, the tables that a pipeline created are compacted, "+
			"and nothing else is done. The `optimize` command works either way.").Optional(),
		service.NewStringAnnotatedEnumField("engine", map[string]string{
			optimize.Embedded: "This process does the work.",
			optimize.Spark:    "A Spark cluster rewrites the files.",
			optimize.DLC:      "DLC's own optimizer is turned on for each table.",
		}).Description("What optimizes the tables.").Default(d.Engine),
		text("interval", "5m", "The longest that a table with new commits waits to be looked at. The embedded engine also looks after every `min_files` commits.").Advanced(),
		service.NewFloatField("cpu").
			Description("How many cores optimization may keep busy. With 0 it is a quarter of them during an ingest, and else all.").
			Example(0.5).Default(d.CPU).Advanced(),
		text("memory", "256MiB", "The memory for rewriting and sorting. Larger sorts spill to the temporary folder.").Advanced(),
		text("target_file_size", "", "The size of rewritten files. If empty it is the table's `write.target-file-size-bytes`, or else 128MiB.").
			Example("256MiB").Advanced(),
		service.NewIntField("min_files").Description("How many small files of a like size are merged into one.").Default(d.MinFiles).Advanced(),
		service.NewFloatField("deleted_share").Description("The share of deleted rows at which a file is rewritten.").Default(d.DeletedShare).Advanced(),
		text("finish_within", "10s", "How long a pipeline that ends may spend on tidying its tables. After a signal it also stops at half of `shutdown_timeout`. With `0s` it does not tidy.").Advanced(),
		service.NewObjectField("snapshots",
			text("max_age", "2d", "Older snapshots expire."),
			service.NewIntField("min_count").Description("How many snapshots are kept whatever their age.").Default(d.Snapshots.MinCount),
		).Description("Which snapshots are kept. Those beyond the output's `max_snapshots` expire too.").Advanced(),
		service.NewObjectField("orphans",
			text("min_age", "3d", "Younger files are left alone. It is at least `24h`."),
			text("interval", "1d", "How often a table's folders are searched. With `0s` they never are."),
		).Description("The removal of files that no snapshot names.").Advanced(),
		service.NewObjectField("lifecycle",
			text("column", "", "A `date`, `timestamp` or `timestamptz` column. Rows in which it is null are kept.").Example("created_at"),
			text("max_age", "", "Rows whose `column` is older are removed.").Example("90d"),
			text("tables", "", "A regular expression for the whole of the `namespace.table` of the tables meant. If empty it is all that the output writes but its dead letters.").
				Example(`logs\..*`),
		).Description("The removal of old rows.").Advanced(),
		service.NewObjectField("spark",
			text("url", "", "The address of Spark's Thrift server, or of Kyuubi. It takes the parameters `tls=true`, `auth=nosasl` and `http_path`.").
				Example("hive2://user:${PASSWORD}@spark:10000").Secret(),
			text("catalog", d.Spark.Catalog, "The name under which that Spark knows the output's catalog."),
			text("timeout", "2h", "The limit on optimizing one table once."),
		).Description("For `engine: spark`.").Advanced(),
		service.NewObjectField("dlc",
			text("engine", "", "The name of the Spark engine that DLC's optimizer runs on. A lifecycle needs a job engine."),
			text("resource_group", "", "The engine's resource group, if it is a standard engine."),
			text("date_format", d.DLC.DateFormat, "The pattern of the values in `lifecycle.column`."),
		).Description("For `engine: dlc`.").Advanced(),
	).Description("Compaction, and the removal of old snapshots, orphan files and old rows.")
}

// optimize reads the field of that name. Whether the settings go together is seen when they are used.
func (r *reader) optimize(maxSnapshots int) optimize.Config {
	c := optimize.Defaults()
	c.Snapshots.MaxCount = cmp.Or(maxSnapshots, math.MaxInt32)
	read(r, "timezone", r.zone, &c.Lifecycle.Zone)
	within := func(path ...string) *reader {
		return &reader{conf: r.conf.Namespace(append([]string{"optimize"}, path...)...), linting: r.linting}
	}
	top, snapshots, orphans, lifecycle, spark, dlc := within(), within("snapshots"), within("orphans"), within("lifecycle"), within("spark"), within("dlc")
	c.Unset = !top.conf.Contains("enabled")
	if !c.Unset {
		read(top, "enabled", top.conf.FieldBool, &c.Enabled)
	}
	readChoice(top, "engine", &c.Engine, optimize.Embedded, optimize.Spark, optimize.DLC)
	read(top, "cpu", top.conf.FieldFloat, &c.CPU)
	read(top, "min_files", top.conf.FieldInt, &c.MinFiles)
	read(top, "deleted_share", top.conf.FieldFloat, &c.DeletedShare)
	readText(top, "interval", parseAge, &c.Interval)
	readText(top, "finish_within", parseAge, &c.FinishWithin)
	readText(top, "memory", parseSize, &c.Memory)
	readText(top, "target_file_size", parseSize, &c.TargetFileSize)
	readText(snapshots, "max_age", parseAge, &c.Snapshots.MaxAge)
	read(snapshots, "min_count", snapshots.conf.FieldInt, &c.Snapshots.MinCount)
	readText(orphans, "min_age", parseAge, &c.Orphans.MinAge)
	readText(orphans, "interval", parseAge, &c.Orphans.Interval)
	read(lifecycle, "column", lifecycle.conf.FieldString, &c.Lifecycle.Column)
	readText(lifecycle, "max_age", parseAge, &c.Lifecycle.MaxAge)
	readText(lifecycle, "tables", parseWhole, &c.Lifecycle.Tables)
	read(spark, "url", spark.conf.FieldString, &c.Spark.URL)
	read(spark, "catalog", spark.conf.FieldString, &c.Spark.Catalog)
	readText(spark, "timeout", parseAge, &c.Spark.Timeout)
	read(dlc, "engine", dlc.conf.FieldString, &c.DLC.Name)
	read(dlc, "resource_group", dlc.conf.FieldString, &c.DLC.ResourceGroup)
	read(dlc, "date_format", dlc.conf.FieldString, &c.DLC.DateFormat)
	for prefix, section := range map[string]*reader{"": top, "snapshots.": snapshots, "orphans.": orphans, "lifecycle.": lifecycle, "spark.": spark, "dlc.": dlc} {
		if section.err != nil {
			r.fail(fmt.Errorf("optimize.%s%w", prefix, section.err))
		}
	}
	return c
}

// readText is read for text that is parsed unless it is empty.
func readText[T any](r *reader, name string, parse func(string) (T, error), to *T) {
	var text string
	if read(r, name, r.conf.FieldString, &text) && text != "" {
		var err error
		*to, err = parse(text)
		if err != nil {
			r.fail(fmt.Errorf("%s: %w", name, err))
		}
	}
}

// parseAge reads one of Go's durations, or a number of days. A capital M, which may mean months, is refused.
func parseAge(text string) (time.Duration, error) {
	const mostDays = 100_000
	compact := strings.ReplaceAll(text, " ", "")
	if days, err := strconv.ParseFloat(strings.TrimRight(compact, "dD"), 64); err == nil && strings.ContainsAny(compact, "dD") && math.Abs(days) <= mostDays {
		return time.Duration(days * float64(24*time.Hour)), nil
	}
	age, err := time.ParseDuration(compact)
	if err != nil {
		return 0, fmt.Errorf("%q is not a length of time such as 30s, 5m, 12h or 90d", text)
	}
	return age, nil
}

func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64>>16 {
		return 0, fmt.Errorf("%q is not a size such as 128MiB or 2GB", text)
	}
	return int64(size), nil
}

func parseWhole(expression string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(expression); err != nil {
		return nil, err
	}
	return regexp.Compile("^(?:" + expression + ")$")
}

// checkLifecycle warns of a lifecycle that would remove nothing. That does not stop a run.
func (c Config) checkLifecycle(ctx context.Context, cat lake.Catalog, uses []use, report *check.Report) {
	const subject = "lifecycle"
	if c.Optimize.Lifecycle.Column == "" || len(uses) == 0 {
		return
	}
	covered := map[lake.Name]bool{}
	for _, u := range uses {
		if covered[u.Name] || !c.Optimize.Lifecycle.Covers(u.Name) {
			continue
		}
		covered[u.Name] = true
		// A table that cannot be loaded is yet to be made, or has been reported.
		if view, err := commit.Load(ctx, cat, u.Name); err == nil {
			if err := c.Optimize.CheckLifecycle(view); err != nil {
				report.Warn(subject, err.Error(), "")
			}
		}
	}
	if len(covered) == 0 {
		report.Warn(subject, "optimize.lifecycle.tables matches none of the tables that can be named before a run",
			fmt.Sprintf("make it match the whole of a name such as %s", uses[0].Name))
	}
}

// optimization is the state of an output's background optimizer.
type optimization struct {
	// background is nil when optimization is off.
	background *optimize.Background
	report     func(lake.Name, optimize.Work, error)
	advice     sync.Once
}

func (o *output) startOptimizing() error {
	c := o.config.Optimize
	wanted := c.Enabled || c.Unset && !c.Outside()
	if !wanted || o.optimization.background != nil {
		return nil
	}
	if c.Unset && c.Validate() != nil {
		// Settings that nobody has turned on must not stop a pipeline.
		c = optimize.Defaults()
		c.Unset = true
	}
	optimizer, err := optimize.New(c, o.config.Catalog, o.log)
	if err == nil {
		o.optimization.background = optimizer.Start(o.optimization.report)
	}
	return err
}

// optimizeOpened has the tables that are open looked after, though no row may ever come for them.
func (o *output) optimizeOpened() {
	if o.optimization.background != nil {
		for _, committer := range o.sink.Committers() {
			o.optimization.background.Notify(committer.View().Name, committer)
		}
	}
}

func (o *output) optimizeAfter(r write.Report) {
	if o.optimization.background != nil {
		o.optimization.background.Notify(r.Table, r.Committer)
	}
	c := o.config.Optimize
	compacted := c.Enabled || c.Outside() || c.Unset && r.View.CreatedByUs() || r.View.OptimizedByDLC()
	if r.Settings.Upserts() && !compacted {
		o.optimization.advice.Do(func() {
			o.log.Info("Upserts leave small files and deletes that slow queries: set optimize.enabled: true, or run the optimize command from time to time")
		})
	}
}

func (o *output) finishOptimizing(ctx context.Context) {
	if o.optimization.background != nil {
		o.optimization.background.Finish(ctx, shim.Hurry())
	}
}
