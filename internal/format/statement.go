package format

import (
	"errors"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// readDDL reads a MySQL statement that Canal or Maxwell has passed on. It appends an Alter for each table that the
// statement drops, renames or changes in a way that later rows would not show. A plain new column needs none.
func (c common) readDDL(dst []change.Change, m message, record []byte, table change.Table, sql string) ([]change.Change, error) {
	shared := len(m.records) > 1 && OriginOf(m.meta) != nil
	audit := c.options.Audit.Enabled
	if !c.options.Statements || audit && shared {
		return dst, nil
	}
	if shared {
		// The writer cuts a batch at DDL, and the halves of one Kafka record would have the same number.
		return nil, errors.New("DDL must have a Kafka record to itself; set `format_options.ignore_ddl: true` to pass it")
	}
	named := func(name sqlddl.Name) change.Table { return change.Table{Database: name.Database, Name: name.Table} }
	add := func(name sqlddl.Name, statement change.Statement) {
		dst = append(dst, change.Change{Shape: c.shapes.named(named(name)), Record: record, Op: change.Alter, Statement: &statement})
	}
	parsed := sqlddl.Parse(sql, sqlddl.Session{Database: table.Database})
	if audit {
		// An audit table keeps every name that it has seen, so only columns' values and types concern it.
		if alter, ok := parsed.(*sqlddl.AlterTable); ok {
			if o, err := alter.Outline(); err == nil && len(o.Defined) > 0 {
				add(alter.Name, change.Statement{Filled: o.Filled, Constants: o.Constants, Defined: o.Defined})
			}
		}
		return dst, nil
	}
	switch parsed := parsed.(type) {
	case sqlddl.DropTables:
		for _, name := range parsed.Names {
			add(name, change.Statement{TableDropped: true})
		}
	case sqlddl.Renames:
		for _, step := range parsed.Steps {
			add(step.From, change.Statement{MovedTo: named(step.To)})
		}
	case *sqlddl.AlterTable:
		o, err := parsed.Outline()
		if err != nil {
			return nil, fmt.Errorf("the record's DDL cannot be read (%w); make the change in the lake, and set `format_options.ignore_ddl: true` to pass it: %s",
				err, jsonscan.Excerpt([]byte(sql)))
		}
		statement := change.Statement{Renamed: o.Renamed, Dropped: o.Dropped, Filled: o.Filled, Rewritten: o.Rewritten}
		statement.Constants, statement.Defined = o.Constants, o.Defined
		if parsed.RenameTo != nil {
			statement.MovedTo = named(*parsed.RenameTo)
		}
		if len(o.Renamed)+len(o.Dropped)+len(o.Filled)+len(o.Defined) > 0 || o.Rewritten || parsed.RenameTo != nil {
			add(parsed.Name, statement)
		}
	}
	return dst, nil
}
