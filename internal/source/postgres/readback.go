package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// This file reads from the source the TOAST values that an update left unchanged, and so did not log.

// loadingLockTries bounds how long the log waits for a table that DDL has locked while it loads. The load then starts again.
const loadingLockTries = 2

// readBack takes a row's unchanged values from the table as it is now, or makes them null if the row has
// gone. Where they have changed since, the log has yet to bring that change, so an upsert table ends up right.
func (f *toastFiller) readBack(ctx context.Context, oid uint32, values [][]byte) error {
	now, err := f.selectUnchanged(ctx, oid, values, "")
	switch {
	case err == nil:
		setUnchanged(values, now)
	case !errors.Is(err, errOutdated) && (!hasCode(err, codeDenied) || !f.mayLoad(oid)):
		return err
	case f.mayLoad(oid):
		f.log.Warn("An update's unchanged values cannot be read. The table will be loaded again.",
			"table", f.bindings[oid].shape.Table.Qualified(), "cause", err)
		f.reload(oid)
	}
	// Values that are still unchanged come from the stored row. If there is none, the update is a bad row.
	return nil
}

// readForProcessors spares processors a marker, which they would take for the value. As with readBack, the log has
// yet to bring any change since. The markers stay if the row has gone, since the lake may be meant to keep it.
func (f *toastFiller) readForProcessors(ctx context.Context, oid uint32, values [][]byte) error {
	// A table that keeps each version must not get a later value.
	if handling := f.bindings[oid].handling; handling.Append || handling.Audit {
		if handling.Append && handling.Audit {
			setUnchanged(values, nil)
		}
		return nil
	}
	now, err := f.selectUnchanged(ctx, oid, values, "")
	if now != nil {
		setUnchanged(values, now)
	}
	if errors.Is(err, errOutdated) {
		return nil
	}
	return err
}

// readExact is for a table that keeps each version of a row, where a later value would be wrong for good. It
// takes the values only if they are known to be those of the update's own time.
func (f *toastFiller) readExact(ctx context.Context, oid uint32, values [][]byte) error {
	now, err := f.selectExact(ctx, oid, values)
	switch {
	case now != nil:
		setUnchanged(values, now)
		return nil
	case err != nil && !errors.Is(err, errOutdated):
		return err
	case !f.bindings[oid].handling.Audit:
		return nil // The update is a bad row, which is set aside as the log has it.
	}
	def, err := f.latest(ctx, oid)
	if err != nil {
		return err
	}
	if def != nil && !def.logsOldRows() {
		return fault.Refuse("table %s: an update did not log the large values that it left unchanged, which the audit table "+
			"needs, and the source may no longer have them; %s. Such values of updates that were logged before that are then stored as nulls",
			def.table("").Qualified(), fullIdentity(def))
	}
	if b := f.bindings[oid]; !b.warned {
		b.warned = true
		f.log.Warn("The audit table gets nulls for the large values that an update did not log and that may have changed since.", "table", b.shape.Table.Qualified())
	}
	return nil
}

// selectExact returns nil if the row has gone, or its unchanged values may have changed since.
func (f *toastFiller) selectExact(ctx context.Context, oid uint32, values [][]byte) ([][]byte, error) {
	// No command writes a row twice, so if a transaction's first wrote the present version, it has no other update
	// of that row. An xmax means that cmin may have been overwritten.
	row, err := f.selectUnchanged(ctx, oid, values, ", xmin, cmin = '0' AND xmax = '0'")
	if row == nil {
		return nil, err
	}
	now, version := row[:len(row)-2], row[len(row)-2:]
	writer, err := strconv.ParseUint(string(version[0]), 10, 32)
	if err != nil {
		return nil, err
	}
	if uint32(writer) == f.begin.Xid && string(version[1]) == "t" {
		return now, nil
	}
	// Looking ahead overwrites the message that the values point into.
	for i, value := range values {
		if isText(value) {
			values[i] = bytes.Clone(value)
		}
	}
	if kept, err := f.ahead.keptSince(ctx, oid, values, uint32(writer)); !kept {
		return nil, err
	}
	return now, nil
}

// setUnchanged replaces the unchanged values by those that were read, or by nulls if there are none.
func setUnchanged(values, read [][]byte) {
	for i := range values {
		if !isUnchanged(values[i]) {
			continue
		}
		values[i] = nil
		if len(read) > 0 {
			values[i], read = read[0], read[1:]
		}
	}
}

// selectUnchanged returns nil if no row has the key. more is added to the query's list of columns.
func (f *toastFiller) selectUnchanged(ctx context.Context, oid uint32, values [][]byte, more string) ([][]byte, error) {
	t, b := f.state.Tables[oid], f.bindings[oid]
	known := *t.Known
	known.Columns = t.columns()
	now, err := f.selectAs(ctx, oid, &known, values, more)
	reloads := !b.handling.Append && !b.handling.Audit && !b.handling.WholeRows && f.mayLoad(oid) && !f.unsettled(oid)
	if !errors.Is(err, errOutdated) || reloads {
		return now, err
	}
	// No load will bring the values, or one is under way, so the table and its columns are sought under the names that they have now.
	latest, err := f.latest(ctx, oid)
	if latest == nil {
		return nil, cmp.Or(err, errOutdated)
	}
	return f.selectAs(ctx, oid, latest, values, more)
}

// selectAs calls the table and its columns as def does, and gives null for a column that def lacks.
func (f *toastFiller) selectAs(ctx context.Context, oid uint32, def *definition, values [][]byte, more string) ([][]byte, error) {
	t := f.state.Tables[oid]
	var (
		names, terms []string
		params       [][]byte
	)
	for i, c := range t.columns() {
		switch now, exists := byNum(def.Columns, c.Num); {
		case isUnchanged(values[i]) && exists:
			names = append(names, quote(now.Name))
		case isUnchanged(values[i]):
			names = append(names, "NULL")
		case exists && slices.Contains(t.Known.Key, c.Num):
			params = append(params, values[i])
			terms = append(terms, f.bindings[oid].matches(now.Name, i, len(params)))
		}
	}
	if len(terms) == 0 || len(terms) < len(t.Known.Key) {
		return nil, errOutdated
	}
	if err := f.awaitVisible(ctx); err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT %s%s FROM %s WHERE %s", strings.Join(names, ", "), more, def.only(), strings.Join(terms, " AND "))
	for tries := 1; ; tries++ {
		switch result := f.control.PgConn().ExecParams(ctx, query, params, nil, nil, nil).Read(); {
		case hasCode(result.Err, codeLockTimeout) && (t.Loaded || tries < loadingLockTries):
		case metDDL(result.Err) || hasCode(result.Err, codeNoColumn, codeBadText):
			return nil, errOutdated
		case result.Err != nil:
			return nil, fmt.Errorf("read unchanged values of %s: %w", def.table("").Qualified(), result.Err)
		case len(result.Rows) == 0:
			return nil, nil
		default:
			return result.Rows[0], nil
		}
	}
}

// awaitVisible waits until other sessions see the open transaction. The log can show it first, as when
// its commit waits for a synchronous standby.
func (f *toastFiller) awaitVisible(ctx context.Context) error {
	for f.visible != f.begin.Xid {
		var running bool
		err := f.control.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_locks WHERE transactionid = $1 AND mode = 'ExclusiveLock')", f.begin.Xid).
			Scan(&running)
		if err != nil {
			return err
		}
		if !running {
			f.visible = f.begin.Xid
		} else if err := fault.Sleep(ctx, visiblePause); err != nil {
			return err
		}
	}
	return nil
}
