package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Start is a place in the binlog, given in one of three ways. The zero value is none.
type Start struct {
	Time time.Time
	// GTIDs is the set of transactions that are not to be read.
	GTIDs  string
	Offset binlog.Offset
}

func (s Start) given() bool { return s != Start{} }

func (s Start) validate() error {
	ways := slices.DeleteFunc([]bool{!s.Time.IsZero(), s.GTIDs != "", s.Offset != binlog.Offset{}}, func(used bool) bool { return !used })
	if len(ways) > 1 || (s.Offset.File == "") != (s.Offset.Pos == 0) {
		return errors.New("start_from: give only `time`, only `gtid`, or both `file` and `position`")
	}
	return nil
}

func (s Start) seek(ctx context.Context, log binlog.Log, conn *server.Conn) (binlog.Position, error) {
	switch {
	case s.GTIDs != "":
		return log.SeekGTIDs(ctx, conn, s.GTIDs)
	case s.Time.IsZero():
		return log.SeekOffset(ctx, conn, s.Offset)
	}
	return log.SeekTime(ctx, conn, s.Time)
}

// takeOver starts at `start_from`, with the definitions that the tables had there and with no load. A table whose
// definition cannot be worked back to that place is loaded instead.
func (r *run) takeOver(ctx context.Context, conn *server.Conn) (err error) {
	r.position, err = r.StartFrom.seek(ctx, r.log, conn)
	if errors.Is(err, binlog.ErrNoPlace) || errors.Is(err, binlog.ErrAnonymous) {
		return fault.Refuse("start_from: %w. Choose another place, or remove start_from to have the tables loaded", err)
	}
	if err != nil {
		return err
	}
	r.Log.Info("Starting at start_from, with no load", "offset", r.position.Offset.String(), "gtids", r.position.GTIDs.String())
	return r.describeStart(ctx, conn)
}

// describeStart fills the catalog by undoing, in the tables' present definitions, the DDL since the position.
func (r *run) describeStart(ctx context.Context, conn *server.Conn) error {
	began, err := binlog.Head(conn)
	if err != nil {
		return err
	}
	names, err := r.list(conn, r.selects)
	if err != nil {
		return err
	}
	now := map[sqlddl.Name]*sqlddl.Table{}
	for _, name := range names {
		description, err := conn.Pin(r.info, name)
		if err != nil && !errors.Is(err, server.ErrNoTable) && !unreadable(err) {
			return err
		}
		now[name] = description.Table
	}
	later, _, err := r.statementsSince(ctx, conn, r.position.Offset)
	if err != nil {
		return err
	}
	// DDL that came while the tables were being described may or may not show in their definitions.
	for _, s := range later {
		if !s.at.Before(began) {
			maps.DeleteFunc(now, func(name sqlddl.Name, _ *sqlddl.Table) bool { return sqlddl.Touches(s.Statement, name) })
		}
	}
	for _, name := range names {
		definition, existed := definitionBefore(later, name, now[name])
		switch {
		case !existed:
		case definition != nil:
			r.ensure(name).Definition = definition
		default:
			err = r.markStale(name, fmt.Errorf("its definition at start_from cannot be told, as after DDL since %s", r.position.Offset))
		}
		if err != nil {
			return err
		}
	}
	r.pending = true
	return nil
}

// definitionBefore undoes statements. It returns nil if it cannot, and reports false if one of them made the table.
func definitionBefore(statements []loggedDDL, name sqlddl.Name, definition *sqlddl.Table) (_ *sqlddl.Table, existed bool) {
	existed = true
	for _, s := range slices.Backward(statements) {
		if !sqlddl.Touches(s.Statement, name) {
			continue
		}
		create, creates := s.Statement.(*sqlddl.CreateTable)
		existed = !creates || create.IfNotExists
		if definition != nil {
			definition = sqlddl.Undo(s.Statement, definition)
		}
	}
	return definition, existed
}
