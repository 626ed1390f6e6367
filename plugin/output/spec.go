package output

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/lakeconf"
)

// Spec returns the configuration spec of dlc_iceberg.
func Spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Appends and upserts rows and database changes into Apache Iceberg tables, on Tencent Cloud DLC or another catalog.").
		Description("Tables are created and given new columns as the rows need. A message may hold many rows, as JSON Lines or a JSON array, " +
			"and is acknowledged only once its commit is durable.").
		Fields(fields()...).
		LintRule(lintRule)
}

func fields() []*service.ConfigField {
	all := append(lakeconf.Fields(), tableFields(func(f *service.ConfigField, value any) *service.ConfigField { return f.Default(value) })...)
	return append(all,
		service.NewStringEnumField("format", format.Formats...).
			Description("What a message holds. With `row` its body is the row, and the metadata `operation`, `database` and `table` say what happened and where.").
			Default("row"),
		formatOptionsField(),
		optimizeField(),
		routesField(),
		keyIndexField(),
		service.NewStringField("dead_letter_table").
			Description("The table, as `namespace.table`, in which `on_bad_row: dead_letter` sets rows aside.").
			Default("dlc_connect.dead_letters").Advanced(),
		service.NewStringField("spool_namespace").
			Description("The namespace in which the changes of a parked table wait. If empty no table is parked, and one that cannot go on holds up the others.").
			Default("dlc_connect").Advanced(),
		service.NewIntField("max_snapshots").
			Description("How many of its own snapshots the output keeps in a table, so that commits do not slow as history grows. Tags, branches and the table's "+
				"`history.expire.*` and `gc.enabled` properties are respected. With 0, all are kept.").
			Default(500).Advanced(),
		service.NewIntField("max_in_flight").
			Description("How many batches are written at a time. They are committed in order all the same. With 0 it is 2 on the local catalog and 16 on others.").
			Default(0).Advanced(),
		service.NewBatchPolicyField("batching").
			Description("When a batch is written. Left empty, that is at 12 MiB, 30,000 messages or 1 second on the local catalog, and at 12 MiB, 200,000 messages or 5 seconds on others. That period also applies when only other limits are set."),
	)
}

func routesField() *service.ConfigField {
	return service.NewObjectListField("routes", append([]*service.ConfigField{
		service.NewStringField("match").
			Description("A regular expression for the whole of a source's `database.table`. `namespace` and `table` can use its groups as `$1` or `$<name>`.").
			Example(`shop_\d+\.(.*)`),
		service.NewBoolField("skip").Description("Drop the rows of the tables that match.").Default(false),
	}, tableFields(inherited)...)...).
		Description("Rules for some source tables. The first that matches applies, and takes the fields that it leaves out from the output.").
		Default([]any{}).Advanced()
}

// inherited makes a route's field optional. Benthos would fill in a list or map that is left out as an empty one,
// which could then not be told from one that is meant to be empty.
func inherited(f *service.ConfigField, value any) *service.ConfigField {
	switch value.(type) {
	case []any, map[string]any:
		return f.Default(nil)
	}
	return f.Optional()
}

// tableFields returns the fields that a route can override. Each goes through unset, with its default.
func tableFields(unset func(*service.ConfigField, any) *service.ConfigField) []*service.ConfigField {
	d := config.Defaults()
	none, empty := []any{}, map[string]any{}
	return []*service.ConfigField{
		unset(service.NewInterpolatedStringField("namespace").
			Description("The table's namespace, which DLC calls its database. If empty it is the change's source database.").Example("shop"), ""),
		unset(service.NewInterpolatedStringField("table").
			Description("The table's name. If empty it is the change's source table.").Examples("orders", `${! json("kind") }`), ""),
		unset(service.NewStringAnnotatedEnumField("write_mode", map[string]string{
			string(config.Append):           "Each row is a new row. An update or delete is a bad row.",
			string(config.Upsert):           "A new key is inserted, a known one is replaced, and a delete removes it.",
			string(config.AppendThenUpsert): "An initial load is appended for as long as that is known to be safe, and changes are upserted.",
		}).Description("How rows are written."), string(d.Mode)),
		unset(service.NewStringListField("identifier_fields").
			Description("The columns of the key for upserts. If empty it is the table's own key, or else the source's.").Example([]string{"id"}), none),
		unset(service.NewObjectListField("columns",
			service.NewStringField("name").Description("The column's name."),
			service.NewStringField("type").Description("Its type, in SQL's spelling or Iceberg's.").
				Examples("DECIMAL(12,2)", "TIMESTAMP_LTZ", "BIGINT NOT NULL", "ARRAY<STRING>"),
		).Description("Types for when a table or column is created. Other columns get the type that the source states, or one inferred from their values."), none),
		unset(service.NewStringListField("partition_by").
			Description("How a new table is partitioned: by a column, or by `year(c)`, `month(c)`, `day(c)`, `hour(c)`, `bucket(n, c)` or `truncate(n, c)`.").
			Example([]string{"region", "day(created_at)"}), none),
		unset(service.NewStringAnnotatedEnumField("on_bad_row", map[string]string{
			string(config.Block):      "Write nothing more to the table, say why, and try again until it is mended. With this project's inputs the other tables go on.",
			string(config.Reject):     "Fail the row's message, for use under `fallback`.",
			string(config.DeadLetter): "Set the row aside in `dead_letter_table`, and go on.",
		}).Description("What to do with a row that cannot be stored exactly."), string(d.OnBadRow)),
		unset(service.NewStringMapField("table_properties").Description("Properties of a new table.").
			Example(map[string]any{"write.parquet.compression-codec": "snappy"}).Advanced(), empty),
		unset(service.NewBoolField("create_table").Description("Create a missing table and its namespace.").Advanced(), d.CreateTable),
		unset(service.NewBoolField("upgrade_table").
			Description("For upserts, bring an existing table to format version 2 with `write.upsert.enabled=true`.").Advanced(), d.UpgradeTable),
		unset(service.NewBoolField("allow_partition_moves").
			Description("Let the key lack the partition columns, so that an update can move a row to another partition. It needs position deletes.").Advanced(), d.AllowMoves),
		unset(service.NewStringAnnotatedEnumField("delete_encoding", map[string]string{
			string(config.Auto):     "`position`, unless Spark or DLC optimizes the table.",
			string(config.Position): "Deletes name files and rows. Every engine reads them.",
			string(config.Equality): "Deletes name keys. They need no key index, but some engines refuse them.",
		}).Description("How upserts delete the rows that they replace.").Advanced(), string(d.Encoding)),
		unset(service.NewStringField("timezone").Description("The zone of times that state none and are bound for a `timestamptz` column.").
			Examples("Asia/Shanghai", "+08:00").Advanced(), "UTC"),
		unset(service.NewInterpolatedStringField("order_by").
			Description("A number, time or log position that grows with each change to a key. A change that comes after a newer one is then passed over.").
			Examples(`${! json("version") }`, `${! json("source.lsn") }`).Advanced(), ""),
		unset(service.NewIntField("order_window").
			Description("How many of a table's keys have their order kept in memory. The rest are in `key_index.directory`.").Advanced(), d.OrderWindow),
		unset(service.NewStringField("source_column").
			Description("For a table merged from several sources, a column to hold each row's source. It joins the key, and lets one source be truncated or reloaded alone.").Advanced(), ""),
		unset(mergeField(), false),
		schemaChangesField(unset),
		unset(noKeyField(), string(d.OnNoKey)),
		unset(service.NewStringMapField("type_mapping").
			Description("Other types for new columns whose type the source states, by the source's or Iceberg's name for it.").
			Example(map[string]any{"time": "string"}).Advanced(), empty),
		unset(service.NewStringField("table_prefix").Description("Text to put before the table's name.").Example("ods_").Advanced(), ""),
		unset(service.NewStringField("table_suffix").Description("Text to put after the table's name.").Advanced(), ""),
	}
}
