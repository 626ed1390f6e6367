// Package mysql registers the dlc_mysql_cdc input.
package mysql

import (
	"errors"
	"fmt"
	"path"
	"time"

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

	fieldStartFrom = "start_from"
	fieldTime      = "time"
	fieldGTID      = "gtid"
	fieldFile      = "file"
	fieldPosition  = "position"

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
			service.NewObjectField(fieldStartFrom,
				service.NewStringField(fieldTime).
					Description("Read the transactions from this time on. It is in RFC 3339's form, with a zone.").
					Example("2027-01-01T00:00:00+08:00").Default(""),
				service.NewStringField(fieldGTID).
					Description("Read the transactions that are not in this GTID set.").
					Example("3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5000").Default(""),
				service.NewStringField(fieldFile).
					Description("Read from `position` in this binlog file.").Example("binlog.000042").Default(""),
				service.NewIntField(fieldPosition).Description("An offset in `file`.").Example(154).Default(0),
			).Description("Where in the binlog the first start begins, in place of a load, to take over tables that another job has " +
				"kept until then. Give `time`, `gtid`, or `file` and `position`. It is ignored once a position has been saved.").Advanced(),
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
	config.StartFrom, err = parseStart(conf.Namespace(fieldStartFrom))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldStartFrom, err)
	}
	return mysql.New(config)
}

func parseStart(conf *service.ParsedConfig) (start mysql.Start, err error) {
	var at string
	for name, value := range map[string]*string{fieldTime: &at, fieldGTID: &start.GTIDs, fieldFile: &start.Offset.File} {
		*value, err = conf.FieldString(name)
		if err != nil {
			return start, err
		}
	}
	position, err := conf.FieldInt(fieldPosition)
	if err != nil || position < 0 {
		return start, fmt.Errorf("%s: expected an offset in the file", fieldPosition)
	}
	start.Offset.Pos = uint64(position)
	if at == "" {
		return start, nil
	}
	start.Time, err = time.Parse(time.RFC3339, at)
	if err != nil {
		return start, fmt.Errorf("%s: %q is not a time with a zone, such as 2027-01-01T00:00:00+08:00", fieldTime, at)
	}
	return start, nil
}
