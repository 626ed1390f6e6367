package server

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Info is what a server says of itself.
type Info struct {
	// Variables holds those of the global variables that matter here and that the server has.
	Variables map[string]string
	MariaDB   bool
	// ID differs between servers whose binlog offsets do.
	ID string
	// FoldNames says that the names of databases and tables ignore case.
	FoldNames bool
	JSON      JSONStyle
	// Charsets maps the ids of collations to the names of their character sets.
	Charsets map[uint16]string
}

// JSONStyle is how a server's printing of JSON differs from that of MySQL 8.
type JSONStyle struct {
	// WholeDoubles says that the double 1.0 is printed as 1, as in early releases of 5.7.
	WholeDoubles bool
	// OpaqueText says that an SQL string which was stored unconverted is printed as base64, as in 5.7.
	OpaqueText bool
}

// GTID reports whether every transaction in the binlog has a global id.
func (i *Info) GTID() bool { return i.MariaDB || i.Variables["gtid_mode"] == "ON" }

// Session returns the context for parsing the server's own statements.
func (i *Info) Session(database string) sqlddl.Session {
	return sqlddl.Session{Database: database, FoldNames: i.FoldNames, MariaDB: i.MariaDB}
}

// Name returns a table's name as a key.
func (i *Info) Name(database, table string) sqlddl.Name {
	if i.FoldNames {
		database, table = strings.ToLower(database), strings.ToLower(table)
	}
	return sqlddl.Name{Database: database, Table: table}
}

// Info reads the server's settings.
func (c *Conn) Info() (*Info, error) {
	variables, err := c.Pairs(`SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid',
		'lower_case_table_names', 'gtid_mode', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options',
		'binlog_order_commits', 'log_slave_updates', 'log_replica_updates', 'wsrep_on', 'read_only',
		'binlog_expire_logs_seconds', 'expire_logs_days', 'explicit_defaults_for_timestamp')`)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	info := &Info{
		Variables: variables,
		MariaDB:   strings.Contains(variables["version"], "MariaDB"),
		ID:        cmp.Or(variables["server_uuid"], variables["server_id"]),
		FoldNames: variables["lower_case_table_names"] != "0",
		Charsets:  map[uint16]string{},
	}
	collations, err := c.Pairs("SELECT id, character_set_name FROM information_schema.collations WHERE id IS NOT NULL")
	if err != nil {
		return nil, fmt.Errorf("read collations: %w", err)
	}
	for id, charset := range collations {
		if n, err := strconv.ParseUint(id, 10, 16); err == nil {
			info.Charsets[uint16(n)] = sqlddl.Charset(charset)
		}
	}
	if strings.HasPrefix(variables["version"], "5.7.") {
		one, err := c.Query("SELECT CAST('1.0' AS JSON)")
		if err != nil {
			return nil, fmt.Errorf("read JSON spelling: %w", err)
		}
		info.JSON = JSONStyle{WholeDoubles: one[0][0] == "1", OpaqueText: true}
	}
	return info, nil
}
