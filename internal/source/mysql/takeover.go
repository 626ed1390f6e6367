package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// takeOver starts at `start_from`, with the definitions that the tables had there and with no load.
func (r *run) takeOver(ctx context.Context, conn *server.Conn) (err error) {
	switch s := r.StartFrom; {
	case s.GTIDs != "":
		r.position, err = r.log.SeekGTIDs(ctx, conn, s.GTIDs)
	case s.Time.IsZero():
		r.position, err = r.log.SeekOffset(ctx, conn, s.Offset)
	default:
		r.position, r.overlapEnd, err = r.log.SeekTime(ctx, conn, s.Time)
	}
	if errors.Is(err, binlog.ErrNoPlace) || errors.Is(err, binlog.ErrAnonymous) {
		return fault.Refuse("start_from: %w. Choose another place, by `time`, `gtid`, or `file` and `position`, "+
			"or remove start_from to have the tables loaded", err)
	}
	if err != nil {
		return err
	}
	r.Log.Info("Starting at start_from, with no load", "offset", r.position.Offset.String(), "gtids", r.position.GTIDs.String())
	return r.describeStart(ctx, conn)
}

// describeStart fills the catalog by undoing, in the tables' present definitions, the DDL since the position. It refuses
// a table for which that fails, since a load would land on top of the other job's rows.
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
	causes := map[sqlddl.Name]error{}
	for _, name := range names {
		description, err := conn.Pin(r.info, name)
		if err != nil && !errors.Is(err, server.ErrNoTable) && !unreadable(err) {
			return err
		}
		if err == nil {
			err = unsupported(description.Table)
		}
		now[name], causes[name] = description.Table, err
	}
	later, _, err := r.statementsSince(ctx, conn, r.position.Offset)
	if err != nil {
		return err
	}
	var lost []string
	for _, name := range names {
		definition, existed := definitionBefore(later, name, now[name])
		switch {
		case !existed:
		case slices.ContainsFunc(later, func(s loggedDDL) bool { return !s.at.Before(began) && sqlddl.Touches(s.Statement, name) }):
			// The definition may or may not show that DDL, so the start is tried again.
			return fmt.Errorf("start_from: DDL reached %s while it was being described", name)
		case errors.Is(causes[name], server.ErrNoTable):
		case causes[name] != nil:
			lost = append(lost, fmt.Sprintf("%s cannot be read (%v)", name, causes[name]))
		case definition == nil:
			lost = append(lost, fmt.Sprintf("%s has had DDL since %s that hides its definition there", name, r.position.Offset))
		default:
			t := r.ensure(name)
			t.Definition, t.TakenOver = definition, true
		}
	}
	if len(lost) > 0 {
		return fault.Refuse("start_from: %s. Put each such table in `exclude` for the first start. To have it loaded afterwards, "+
			"drop its target and take it out of `exclude`", strings.Join(lost, "; "))
	}
	r.pending = true
	return nil
}

// checkOverlap refuses a start by time if a table that takes each row once has changes that may lie on either side of it.
func (r *run) checkOverlap(ctx context.Context) error {
	if r.overlapEnd == (binlog.Offset{}) {
		return nil
	}
	return r.log.Between(ctx, r.position.Offset, r.overlapEnd, overlap{r.catalog})
}

// overlap is the binlog.Handler of checkOverlap.
type overlap struct{ *catalog }

func (o overlap) Wants(name sqlddl.Name) bool {
	t := o.tables[name]
	return t != nil && t.readsLog() && t.handling.TakesOnce()
}

func (overlap) Rows(rows *binlog.Rows) error {
	return fault.Refuse("start_from: this server does not log whether the change of %s at %s was committed before `time`, and the table "+
		"would store it twice if it was. Give `gtid`, or `file` and `position`", rows.Table.Name, rows.At)
}

func (overlap) Statement(*binlog.Statement) error        { return nil }
func (overlap) Reached(binlog.Position, time.Time) error { return nil }

// definitionBefore undoes statements. It returns nil if it cannot, and reports false if one of them made the table.
func definitionBefore(statements []loggedDDL, name sqlddl.Name, definition *sqlddl.Table) (_ *sqlddl.Table, existed bool) {
	existed = true
	for _, s := range slices.Backward(statements) {
		if !sqlddl.Touches(s.Statement, name) {
			continue
		}
		create, creates := s.Statement.(*sqlddl.CreateTable)
		existed = !creates || create.IfNotExists || create.Replace
		if definition != nil {
			definition = sqlddl.Undo(s.Statement, definition)
		}
	}
	return definition, existed
}
