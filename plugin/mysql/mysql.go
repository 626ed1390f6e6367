// Package mysql registers the dlc_mysql_cdc input.
package mysql

import (
	"errors"
	"fmt"
	"path"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/cdc"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/lakeconf"
)

const (
	fieldTables      = "tables"
	fieldParallelism = "snapshot_parallelism"
	fieldChunkRows   = "snapshot_chunk_rows"
	fieldOnGap       = "on_gap"

	gapStop   = "stop"
	gapReload = "reload"
)

func init() {
	cdc.Register(cdc.Input{
		Name: "dlc_mysql_cdc",
		Spec: service.NewConfigSpec().Categories("Services").
			Summary("Loads the tables of a MySQL or MariaDB server and then follows their changes in its binlog.").
			Description("The server needs `binlog_format=ROW` and `binlog_row_image=FULL`, and the account `SELECT`, " +
				"`REPLICATION CLIENT` and `REPLICATION SLAVE`. It also needs `TRIGGER` if any session logs statements. No lock is taken. Each message is a row as JSON, with the " +
				"metadata `operation`, `database` and `table`."),
		DSN: "The account and the server, as `user:password@tcp(host:port)/database`. The database may be left out; " +
			"if `tables` is empty, it is the only one read. `?tls=true` or `?tls=skip-verify` may follow.",
		DSNExample: "cdc:${MYSQL_PASSWORD}@tcp(db.example.com:3306)/shop",
		Fields: []*service.ConfigField{
			service.NewIntField(fieldParallelism).
				Description("How many connections load rows at once, from 1 to 64.").Default(4).Advanced(),
			service.NewIntField(fieldChunkRows).
				Description("How many rows each query of a load reads. An interrupted load resumes after the last whole chunk.").
				Default(100_000).Advanced(),
			service.NewStringAnnotatedEnumField(fieldOnGap, map[string]string{
				gapStop:   "Stop with the cause and the remedy.",
				gapReload: "Load the affected tables again, replacing their rows, and go on.",
			}).Description("What to do when changes cannot be read: the binlog was purged, or a session logged statements or partial rows.").
				Default(gapStop).Advanced(),
		},
		Identity: func(dsn string) (string, error) {
			address, err := server.Parse(dsn, nil)
			if err != nil {
				return "", err
			}
			return path.Join(address.String(), address.Database()), nil
		},
		New: newSource,
	})
}

func newSource(conf *service.ParsedConfig, settings source.Settings) (source.Source, error) {
	config := mysql.Config{Settings: settings}
	var tables []string
	var onGap string
	err := errors.Join(
		lakeconf.Read(&tables, conf.FieldStringList, fieldTables),
		lakeconf.Read(&config.Parallelism, conf.FieldInt, fieldParallelism),
		lakeconf.Read(&config.ChunkRows, conf.FieldInt, fieldChunkRows),
		lakeconf.Read(&onGap, conf.FieldString, fieldOnGap),
	)
	if err != nil {
		return nil, err
	}
	config.Unlisted = len(tables) == 0
	config.ReloadOnGap = onGap == gapReload
	if !config.ReloadOnGap && onGap != gapStop {
		return nil, fmt.Errorf("%s: %q is not %s or %s", fieldOnGap, onGap, gapStop, gapReload)
	}
	return mysql.New(config)
}
