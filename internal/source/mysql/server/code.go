package server

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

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

// NoTriggerSince returns a second after which MariaDB has run no trigger, or zero if its counters show none such.
// They need no privilege.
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
