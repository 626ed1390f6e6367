package server

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// ErrNoTable says that a table does not exist.
var ErrNoTable = errors.New("no such table")

// ErrUnreadable marks a definition that this program cannot follow.
var ErrUnreadable = errors.New("unreadable definition")

// Description is a table as the server has it now.
type Description struct {
	*sqlddl.Table
	// Transactional says that the table's engine has snapshots.
	Transactional bool
	// Cascades says that a foreign key changes the table's rows.
	Cascades bool
}

// Tables lists the tables that the account can see. Views and sequences are not among them.
func (c *Conn) Tables(info *Info) ([]sqlddl.Name, error) {
	return c.names(info, "tables", `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')`)
}

// names runs a query whose two columns are a database and a name within it.
func (c *Conn) names(info *Info, what, query string) ([]sqlddl.Name, error) {
	rows, err := c.Query(query)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", what, err)
	}
	names := make([]sqlddl.Name, len(rows))
	for i, row := range rows {
		names[i] = info.Name(row[0], row[1])
	}
	return names, nil
}

// LastWrites returns the engines' record of when each table was last written, as the server spells it.
func (c *Conn) LastWrites(info *Info) (map[sqlddl.Name]string, error) {
	// MySQL 8 would answer from a cache. Other servers have no such setting, and refuse it.
	_ = c.Exec("SET information_schema_stats_expiry = 0")
	rows, err := c.Query("SELECT table_schema, table_name, update_time FROM information_schema.tables WHERE update_time IS NOT NULL")
	if err != nil {
		return nil, fmt.Errorf("read tables' update times: %w", err)
	}
	times := make(map[sqlddl.Name]string, len(rows))
	for _, row := range rows {
		times[info.Name(row[0], row[1])] = row[2]
	}
	return times, nil
}

// DatabaseCharsets returns each database's default character set.
func (c *Conn) DatabaseCharsets(info *Info) (map[string]string, error) {
	rows, err := c.Query("SELECT schema_name, default_character_set_name FROM information_schema.schemata")
	if err != nil {
		return nil, fmt.Errorf("list databases: %w", err)
	}
	charsets := make(map[string]string, len(rows))
	for _, row := range rows {
		charsets[info.Name(row[0], "").Database] = sqlddl.Charset(row[1])
	}
	return charsets, nil
}

// Pin describes a table. Within a transaction it also takes the table's metadata lock, so DDL waits and the
// definition holds until the transaction ends.
func (c *Conn) Pin(info *Info, name sqlddl.Name) (Description, error) {
	var rows [][]string
	err := c.Exec("SELECT * FROM " + name.Quoted() + " LIMIT 0")
	if err == nil {
		rows, err = c.Query("SHOW CREATE TABLE " + name.Quoted())
	}
	if Missing(err) {
		return Description{}, ErrNoTable
	} else if err != nil {
		return Description{}, fmt.Errorf("describe %s: %w", name, err)
	}
	session := info.Session(name.Database)
	session.Printed = true
	create, ok := sqlddl.Parse(rows[0][1], session).(*sqlddl.CreateTable)
	if !ok || strings.HasSuffix(rows[0][1], " SEQUENCE=1") { // a view or a sequence
		return Description{}, ErrNoTable
	}
	table, err := create.Table("")
	if err != nil {
		return Description{}, fmt.Errorf("describe %s: %w: %w", name, ErrUnreadable, err)
	}
	engine := strings.ToLower(create.Engine)
	return Description{table, engine == "innodb" || engine == "rocksdb", create.Cascades()}, nil
}

// EstimateRows returns the optimizer's guess at how many rows match a WHERE clause, which may be empty.
func (c *Conn) EstimateRows(name sqlddl.Name, where string) int64 {
	rows, err := c.Query("EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM " + name.Quoted() + where)
	if err != nil || len(rows) == 0 {
		return 0
	}
	const mariaDBColumns = 10 // MySQL adds "partitions" before the estimate, and "filtered" after it.
	estimate := rows[0][len(rows[0])-2]
	if len(rows[0]) > mariaDBColumns {
		estimate = rows[0][len(rows[0])-3]
	}
	n, _ := strconv.ParseInt(estimate, 10, 64)
	return n
}

// StoredCode is the server's views, stored functions and triggers: all that lets a statement write a table that it
// does not name.
type StoredCode struct {
	ViewsAndFunctions []sqlddl.Name
	// Triggered holds the tables that have a trigger.
	Triggered map[sqlddl.Name]bool
	Granted   TriggerGrants
}

// TriggerGrants holds the databases whose triggers the account can see, or "*" for all.
type TriggerGrants map[string]bool

// All reports whether the account can see every trigger.
func (g TriggerGrants) All() bool { return g["*"] }

// Shows reports whether the account can see all of a database's triggers. The system's own can have none.
func (g TriggerGrants) Shows(database string) bool {
	return g.All() || g[database] || database == "mysql" || database == ""
}

var triggerGrant = regexp.MustCompile("^GRANT [A-Z_, ]*\\b(?:ALL PRIVILEGES|TRIGGER)\\b[A-Z_, ]* ON (\\*|`.+`)\\.\\* TO ")

// StoredCode lists what the account can see of the server's code.
func (c *Conn) StoredCode(info *Info) (*StoredCode, error) {
	views, err := c.names(info, "views", `SELECT table_schema, table_name FROM information_schema.views
		WHERE table_schema NOT IN ('sys', 'mysql', 'information_schema')`)
	if err != nil {
		return nil, err
	}
	functions, err := c.names(info, "functions", `SELECT routine_schema, routine_name FROM information_schema.routines
		WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'`)
	if err != nil {
		return nil, err
	}
	triggered, err := c.names(info, "triggers", "SELECT event_object_schema, event_object_table FROM information_schema.triggers")
	if err != nil {
		return nil, err
	}
	code := &StoredCode{ViewsAndFunctions: append(views, functions...), Triggered: map[sqlddl.Name]bool{}}
	for _, name := range triggered {
		code.Triggered[name] = true
	}
	code.Granted, err = c.TriggerGrants(info)
	return code, err
}

// TriggerGrants asks where the account has the privilege TRIGGER.
func (c *Conn) TriggerGrants(info *Info) (TriggerGrants, error) {
	grants, err := c.Query("SHOW GRANTS")
	if err != nil {
		return nil, fmt.Errorf("list privileges: %w", err)
	}
	granted := TriggerGrants{}
	unquote := strings.NewReplacer("``", "`", "`", "", `\_`, "_")
	for _, row := range grants {
		if match := triggerGrant.FindStringSubmatch(row[0]); match != nil {
			granted[info.Name(unquote.Replace(match[1]), "").Database] = true
		}
	}
	return granted, nil
}

// NoTriggerSince returns a time since which MariaDB has run no trigger at all, or zero if it has run one since its
// counters were reset. The counters need no privilege.
func (c *Conn) NoTriggerSince() (time.Time, error) {
	var since int64
	// The count is a sum over sessions, which can miss one that ends meanwhile. A second reading has that one.
	for range 2 {
		rows, err := c.Query(`SELECT UNIX_TIMESTAMP() - CAST(age.variable_value AS SIGNED)
			FROM information_schema.global_status age, information_schema.global_status runs
			WHERE age.variable_name = 'UPTIME_SINCE_FLUSH_STATUS' AND runs.variable_name = 'EXECUTED_TRIGGERS' AND runs.variable_value = '0'`)
		if err == nil && len(rows) == 0 {
			return time.Time{}, nil
		}
		if err == nil {
			since, err = strconv.ParseInt(rows[0][0], 10, 64)
		}
		if err != nil {
			return time.Time{}, fmt.Errorf("count the triggers that have run: %w", err)
		}
	}
	return time.Unix(since, 0), nil
}
