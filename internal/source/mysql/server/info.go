package server

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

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

// LogsReplicated reports whether the binlog holds the writes that the server takes from other servers.
func (i *Info) LogsReplicated() bool {
	return i.Variables["log_slave_updates"] == "ON" || i.Variables["log_replica_updates"] == "ON"
}

// Replication is what a server says of the writes that it takes from others.
type Replication struct {
	// Running says that it takes them now. A promoted primary still lists its channels, but they do not run.
	Running bool
	// Applied lists, between commas, how far each of MySQL's channels or MariaDB's domains has got.
	Applied string
}

// MovedSince reports whether writes have been taken since an earlier Applied. A position that has only
// been forgotten, as by RESET REPLICA, is no sign of that.
func (r Replication) MovedSince(applied string) bool {
	earlier := strings.Split(applied, ",")
	return slices.ContainsFunc(strings.Split(r.Applied, ","), func(position string) bool {
		return position != "" && !slices.Contains(earlier, position)
	})
}

// Replication asks whether the server takes writes from another.
func (c *Conn) Replication(info *Info) (Replication, error) {
	read := c.channels
	if info.MariaDB {
		read = c.domains
	}
	r, err := read()
	if err != nil {
		return r, fmt.Errorf("read replication status: %w", err)
	}
	r.Running = r.Running || info.Variables["wsrep_on"] == "ON" // a node of a Galera cluster
	return r, nil
}

// domains does without MariaDB's SHOW REPLICA STATUS, which would need one more privilege.
func (c *Conn) domains() (Replication, error) {
	status, err := c.Pairs("SHOW GLOBAL STATUS LIKE 'Slaves_running'")
	if err != nil {
		return Replication{}, err
	}
	rows, err := c.Query("SELECT @@GLOBAL.gtid_slave_pos")
	if err != nil {
		return Replication{}, err
	}
	running, known := status["Slaves_running"]
	return Replication{Running: known && running != "0", Applied: rows[0][0]}, nil
}

// Columns of MySQL's SHOW REPLICA STATUS. Releases have changed their names, but not their places.
const (
	channelSourceFile = 9  // Relay_Source_Log_File
	channelApplying   = 11 // Replica_SQL_Running
	channelSourcePos  = 21 // Exec_Source_Log_Pos
)

func (c *Conn) channels() (r Replication, err error) {
	channels, err := c.Query("SHOW REPLICA STATUS")
	if Code(err) == mysql.ER_PARSE_ERROR { // before MySQL 8.0.22
		channels, err = c.Query("SHOW SLAVE STATUS")
	}
	var positions []string
	for _, channel := range channels {
		if len(channel) <= channelSourcePos {
			return r, mysql.ErrMalformPacket
		}
		r.Running = r.Running || channel[channelApplying] != "No"
		if file := channel[channelSourceFile]; file != "" {
			positions = append(positions, file+":"+channel[channelSourcePos])
		}
	}
	r.Applied = strings.Join(positions, ",")
	return r, err
}
