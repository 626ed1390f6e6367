// Package postgres registers the dlc_postgres_cdc input.
package postgres

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/postgres"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/cdc"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/lakeconf"
)

const (
	fieldSlot        = "slot"
	fieldParallelism = "snapshot_parallelism"
	fieldOnDropped   = "on_dropped_change"

	droppedStop   = "stop"
	droppedIgnore = "ignore"
)

func init() {
	cdc.Register(cdc.Input{
		Name: "dlc_postgres_cdc",
		Spec: service.NewConfigSpec().
			Categories("Services").
			Summary("Loads the tables of a PostgreSQL database, and then follows their changes through logical replication.").
			Description("Needs PostgreSQL 13 or later with `wal_level = logical`. The input makes its own replication slot and " +
				"publications. Each message is a row as JSON, with the metadata `operation`, `database` (the schema) and `table`."),
		DSN:        "The database, as a URL or as libpq's keyword=value pairs. The `PG*` environment variables fill in what it leaves out.",
		DSNExample: "postgres://sync:${PG_PASSWORD}@localhost:5432/shop",
		Fields: []*service.ConfigField{
			service.NewStringField(fieldSlot).
				Description("The name of the replication slot and of the publications. The default is made from `pipeline_id`. " +
					"A new name loads every table afresh.").
				Example("dlc_shop").Default("").Advanced(),
			service.NewIntField(fieldParallelism).Description("How many connections load tables at once. They share a large table.").Default(4).Advanced(),
			service.NewStringAnnotatedEnumField(fieldOnDropped, map[string]string{
				droppedStop:   "Stop, and ask for `REPLICA IDENTITY FULL`.",
				droppedIgnore: "Go on. It is for processors that drop changes on purpose, or make a new key from the old one alone.",
			}).Description("What to do when an update or a delete whose old row is not in the log is kept from an upserted table that holds its row, or is given another key.").
				Default(droppedStop).Advanced(),
		},
		Identity: postgres.Identity,
		New:      newSource,
	})
}

func newSource(conf *service.ParsedConfig, settings source.Settings) (source.Source, error) {
	var options postgres.Options
	var onDropped string
	err := errors.Join(
		lakeconf.Read(&options.Slot, conf.FieldString, fieldSlot),
		lakeconf.Read(&options.Parallelism, conf.FieldInt, fieldParallelism),
		lakeconf.Read(&onDropped, conf.FieldString, fieldOnDropped),
	)
	if err != nil {
		return nil, err
	}
	options.IgnoreDrops = onDropped == droppedIgnore
	if !options.IgnoreDrops && onDropped != droppedStop {
		return nil, fmt.Errorf("%s: %q is not %s or %s", fieldOnDropped, onDropped, droppedStop, droppedIgnore)
	}
	return postgres.New(settings, options)
}
