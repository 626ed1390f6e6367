package mysql

import (
	"context"
	"errors"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

const (
	// watchPause is the least time between two looks at the server. One that took long is followed by a pause
	// watchRest times as long.
	watchPause = 2 * time.Second
	watchRest  = 20
	// nearHead is how many bytes of log may lie ahead when definitions are confirmed, since those are read twice.
	nearHead = 8 << 20
)

// watch is called between transactions. Now and then it asks the server for what the log cannot show.
func (r *run) watch(ctx context.Context) error {
	began := time.Now()
	if began.Before(r.nextWatch) {
		return nil
	}
	defer func() { r.nextWatch = time.Now().Add(max(watchPause, watchRest*time.Since(began))) }()

	var unconfirmed []*table
	for _, t := range r.tables {
		if !t.confirmed && !t.unfinished() && !t.target.Skip {
			unconfirmed = append(unconfirmed, t)
		}
	}
	// Only a restart, which ends the run, can give a server filters or stop it logging what it replicates.
	covered := r.info.LogsReplicated() && !r.filters.Filtered()
	if covered && unconfirmed == nil {
		return nil
	}
	return r.with(ctx, func(conn *server.Conn) error {
		if err := r.inspectCoverage(ctx, conn); err != nil {
			return err
		}
		return r.confirm(ctx, conn, unconfirmed)
	})
}

func (r *run) inspectCoverage(ctx context.Context, conn *server.Conn) error {
	if err := r.requireCoverage(ctx, conn); err != nil {
		return err
	}
	if err := r.requireOneNameEach(ctx, conn); err != nil {
		return err
	}
	return r.settleMissed()
}

// confirm holds definitions that came from the log or from a saved state against the server's. They differ
// after DDL that was not logged, or that was misread, and rows can then fit and yet be decoded wrongly.
func (r *run) confirm(ctx context.Context, conn *server.Conn, tables []*table) error {
	at, head := r.position.Offset, r.filters.Head
	if len(tables) == 0 || at.File != head.File || at.Pos+nearHead < head.Pos {
		return nil
	}
	// A table that is locked must not hold up the others' changes.
	if err := conn.Exec("SET lock_wait_timeout = 1"); err != nil {
		return err
	}
	found := map[sqlddl.Name]*sqlddl.Table{}
	for _, t := range tables {
		description, err := conn.Pin(r.info, t.Name)
		switch {
		case err == nil:
			found[t.Name] = description.Table
		case errors.Is(err, server.ErrNoTable), errors.Is(err, server.ErrUnreadable), server.Denied(err):
			t.confirmed = true // There is nothing to hold it against.
		case !server.Locked(err):
			return err
		}
	}
	if err := r.omitRedefined(ctx, conn, found, at, binlog.Offset{}); err != nil {
		return err
	}
	for _, t := range tables {
		definition := found[t.Name]
		if definition == nil || t.Stale {
			continue
		}
		var err error
		switch {
		case t.Definition.Same(definition): // Ours is kept, since the server prints some labels with "?".
		case t.Definition.SameColumns(definition):
			err = r.redefine(ctx, t, definition, sqlddl.Effect{})
		default:
			err = r.lose(t.Name, errors.New("its definition is not the server's, as after DDL that was not logged"))
		}
		if err != nil {
			return err
		}
		t.confirmed = true
	}
	return nil
}
