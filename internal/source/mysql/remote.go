package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// remote is a server whose version and settings have been read. It answers questions about the server as it is now,
// holds no state of a run, and is safe for concurrent use.
type remote struct {
	*Source
	info     *server.Info
	instance instance
	log      binlog.Log
	charsets *value.Charsets
}

// reach returns the server and a first connection to it, which the caller closes.
func (s *Source) reach(ctx context.Context) (*remote, *server.Conn, error) {
	conn, err := s.address.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	r := &remote{Source: s}
	r.info, err = conn.Info()
	if err == nil {
		r.instance, err = readInstance(conn, r.info)
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	r.log = binlog.Log{Address: s.address, Info: r.info}
	r.charsets = &value.Charsets{Query: func(sql string) ([][]string, error) { return r.query(ctx, sql) }}
	return r, conn, nil
}

// with calls use on a connection of its own. None is kept between uses, which may be days apart.
func (r *remote) with(ctx context.Context, use func(*server.Conn) error) error {
	conn, err := r.address.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func (r *remote) query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = r.with(ctx, func(conn *server.Conn) error {
		rows, err = conn.Query(sql)
		return err
	})
	return rows, err
}

// list returns the tables for which keep is true, sorted by name.
func (r *remote) list(conn *server.Conn, keep func(sqlddl.Name) bool) ([]sqlddl.Name, error) {
	names, err := conn.Tables(r.info)
	names = slices.DeleteFunc(names, func(name sqlddl.Name) bool { return !keep(name) })
	slices.SortFunc(names, compareNames)
	return names, err
}

// env returns what the encoders of one table need. Where SHOW CREATE TABLE cannot print a label of an ENUM or a SET,
// the label is read from a row that has it.
func (r *remote) env(ctx context.Context, name sqlddl.Name) value.Env {
	label := func(c sqlddl.Column, member uint64) (string, error) {
		sql := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s + 0 = %[3]d LIMIT 1", sqlddl.Quote(c.Name), name.Quoted(), member)
		if c.Type == "set" {
			// The member's place in the text is given by how many lower bits are set.
			sql = fmt.Sprintf("SELECT SUBSTRING_INDEX(SUBSTRING_INDEX(%s, ',', BIT_COUNT(%[1]s + 0 & %[3]d) + 1), ',', -1) "+
				"FROM %[2]s WHERE %[1]s + 0 & %[4]d LIMIT 1", sqlddl.Quote(c.Name), name.Quoted(), member-1, member)
		}
		rows, err := r.query(ctx, sql)
		if server.Missing(err) {
			return "", nil
		}
		if err != nil || len(rows) == 0 {
			return "", err
		}
		return rows[0][0], nil
	}
	return value.Env{Charsets: r.charsets, JSON: r.info.JSON, Label: label}
}

// pin describes a table as the server has it now.
func (r *remote) pin(ctx context.Context, name sqlddl.Name) (table server.Description, err error) {
	err = r.with(ctx, func(conn *server.Conn) error {
		table, err = conn.Pin(r.info, name)
		return err
	})
	return table, err
}

// parse returns a logged statement, which may be nil, and its text as UTF-8.
func (r *remote) parse(s *binlog.Statement) (sqlddl.Statement, string, error) {
	sql := s.SQL
	decode, err := r.charsets.Decoder(s.Charset)
	if decode != nil {
		sql = decode(nil, sql)
	}
	return sqlddl.Parse(string(sql), s.Session), string(sql), err
}

// briefLockWait keeps a table that is locked from holding up the others' changes.
const briefLockWait = "SET lock_wait_timeout = 1"

// answer is a table's definition, or the reason why it cannot be read. It has neither if the table does not exist.
type answer struct {
	definition *sqlddl.Table
	problem    error
}

// describe returns what tables were at an offset. It leaves out those that are locked, and those that DDL has
// reached since, not counting the transaction that begins at ignore.
func (r *remote) describe(ctx context.Context, names []sqlddl.Name, at, ignore binlog.Offset) (map[sqlddl.Name]answer, error) {
	found := map[sqlddl.Name]answer{}
	if len(names) == 0 {
		return found, nil
	}
	err := r.with(ctx, func(conn *server.Conn) error {
		// With no load to make up for them, no rows may be passed over while a table is locked.
		if r.Snapshot {
			if err := conn.Exec(briefLockWait); err != nil {
				return err
			}
		}
		for _, name := range names {
			description, err := conn.Pin(r.info, name)
			switch {
			case unreadable(err):
				found[name] = answer{problem: err}
			case err == nil, errors.Is(err, server.ErrNoTable):
				found[name] = answer{definition: description.Table}
			case !server.Locked(err):
				return err
			}
			if description.Cascades {
				r.Log.Warn("In this table, "+cascadeProblem, "table", name.String(), "remedy", cascadeRemedy)
			}
		}
		return omitRedefined(ctx, r, conn, found, at, ignore)
	})
	return found, err
}

// omitRedefined removes, from what the server has just said of tables, those that DDL has reached since an offset.
func omitRedefined[T any](ctx context.Context, r *remote, conn *server.Conn, found map[sqlddl.Name]T, at, ignore binlog.Offset) error {
	later, _, err := r.statementsSince(ctx, conn, at)
	for _, s := range later {
		if s.at != ignore {
			maps.DeleteFunc(found, func(name sqlddl.Name, _ T) bool { return sqlddl.Touches(s.Statement, name) })
		}
	}
	return err
}

// loggedDDL is a DDL statement, and the offset at which its transaction begins.
type loggedDDL struct {
	sqlddl.Statement
	at binlog.Offset
}

// statementsSince returns the DDL from an offset to the end of the log, and that end. DDL is logged before its
// effect can be seen, so any that the server has shown so far is among it.
func (r *remote) statementsSince(ctx context.Context, conn *server.Conn, from binlog.Offset) ([]loggedDDL, binlog.Offset, error) {
	head, err := binlog.Head(conn)
	if err != nil {
		return nil, head, err
	}
	between, err := r.log.Skim(ctx, from, head)
	if err != nil {
		return nil, head, err
	}
	var statements []loggedDDL
	for _, logged := range between.Statements {
		statement, _, err := r.parse(&logged)
		if err != nil {
			return nil, head, err
		}
		if _, isDML := statement.(sqlddl.DML); statement != nil && !isDML {
			statements = append(statements, loggedDDL{statement, logged.At})
		}
	}
	return statements, head, nil
}
