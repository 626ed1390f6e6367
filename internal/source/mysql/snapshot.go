package mysql

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

const (
	startSnapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
	// quietTries is how many snapshots are tried in the hope of a moment with no write to the table.
	quietTries = 3
	// maxProbedKeys is the most keys that are looked up in place of reading the whole table.
	maxProbedKeys = 10_000
)

// span is the part of the log within which a snapshot lies.
type span struct{ low, high binlog.Offset }

func (l *loader) openSnapshot(ctx context.Context, conn *server.Conn) (s span, err error) {
	s.low, err = l.log.Settle(ctx, conn)
	if err == nil {
		err = conn.Exec(startSnapshot)
	}
	if err == nil {
		s.high, err = binlog.Head(conn)
	}
	return s, err
}

// locateSnapshot opens a snapshot, and returns the offset that parts the table's changes which it
// holds from those which it does not. MariaDB tells that. MySQL does so only under a global lock, so:
//
//  1. The snapshot is bracketed by two offsets. If the table was not written between them, either will do.
//  2. Otherwise a second snapshot is bracketed too. Commits keep the log's order, so the two differ by
//     one run of transactions, from the first bracket into the second. That run starts at the answer.
func (l *loader) locateSnapshot(ctx context.Context, conn *server.Conn) (binlog.Offset, error) {
	for try := 1; ; try++ {
		first, err := l.openSnapshot(ctx, conn)
		if err != nil {
			return first.low, err
		}
		if l.info.MariaDB {
			return binlog.Snapshot(conn)
		}
		w, err := l.readWrites(ctx, first)
		if err != nil || len(w.starts) == 0 {
			return first.high, err
		}
		if try >= quietTries {
			return l.compareSnapshots(ctx, conn, first)
		}
	}
}

func (l *loader) compareSnapshots(ctx context.Context, conn *server.Conn, first span) (cut binlog.Offset, err error) {
	other, err := l.connectRaw(ctx)
	if err != nil {
		return cut, err
	}
	defer other.Close()
	defer other.CutOn(l.contended)()
	second, err := l.openSnapshot(ctx, other)
	if err != nil {
		return cut, err
	}
	w, err := l.readWrites(ctx, span{first.low, second.high})
	if err != nil {
		return cut, err
	}
	// The second lets go of the table before the first takes it, or DDL queued between them would block both.
	later, err := l.sumRows(ctx, other, w)
	if err == nil {
		err = other.Exec("COMMIT")
	}
	if err != nil {
		return cut, err
	}
	earlier, err := l.sumRows(ctx, conn, w)
	if err != nil {
		return cut, err
	}
	cut, ok := w.locate(first, second, later-earlier)
	if !ok {
		return cut, fmt.Errorf("%w: its snapshot could not be placed among concurrent writes", errLater)
	}
	return cut, nil
}

// sumRows adds up the hashes of a snapshot's rows. Those that no write can have touched may be left out.
func (l *loader) sumRows(ctx context.Context, conn *server.Conn, w *writes) (sum uint64, err error) {
	if _, err := l.pin(conn); err != nil {
		return 0, err
	}
	whole := len(l.definition.Key) == 0 || len(w.keys) > maxProbedKeys
	// Several lookups may find one row.
	seen := map[uint64]bool{}
	add := func(block typed.Block, _ int) error {
		for row := range block.Rows() {
			hash := maphash.Bytes(w.seed, row)
			if !seen[hash] {
				sum += hash
			}
			if !whole {
				seen[hash] = true
			}
		}
		return nil
	}
	if whole {
		err = l.readRows(ctx, conn, l.name, l.definition, "", add)
	} else {
		err = l.lookup(ctx, conn, l.name, l.definition, w.keys, add)
	}
	return sum, err
}

// requireUnwritten checks the load of a table whose engine has no snapshots.
func (l *loader) requireUnwritten(ctx context.Context, conn *server.Conn, since binlog.Offset) error {
	head, err := binlog.Head(conn)
	if err != nil {
		return err
	}
	w, err := l.readWrites(ctx, span{since, head})
	if err == nil && len(w.starts) > 0 {
		err = fmt.Errorf("%w: its engine has no snapshots, so an append load needs a time when it is not written", errLater)
	}
	return err
}

// writes is a binlog.Handler that notes how each transaction changed the sum of one table's row hashes.
type writes struct {
	name       sqlddl.Name
	newDecoder func(*binlog.TableMap) (*decoder, error)
	decoder    *decoder
	seed       maphash.Seed

	// starts holds where each transaction begins. sums[i] is what those before the ith added to the sum
	// of the rows' hashes, so it is one longer.
	starts []binlog.Offset
	sums   []uint64
	keys   [][]byte
}

func (l *loader) readWrites(ctx context.Context, s span) (*writes, error) {
	w := &writes{name: l.name, seed: maphash.MakeSeed(), sums: []uint64{0}}
	w.newDecoder = func(layout *binlog.TableMap) (*decoder, error) {
		return newDecoder(ctx, l.remote, l.name, l.definition, layout, l.definition.Key)
	}
	err := l.log.Between(ctx, s.low, s.high, w)
	if errors.Is(err, value.ErrMismatch) {
		err = errLater
	}
	return w, err
}

func (w *writes) Wants(name sqlddl.Name) bool            { return name == w.name }
func (*writes) Statement(*binlog.Statement) error        { return nil }
func (*writes) Reached(binlog.Position, time.Time) error { return nil }

func (w *writes) Rows(rows *binlog.Rows) error {
	if n := len(w.starts); n == 0 || w.starts[n-1] != rows.At {
		w.starts = append(w.starts, rows.At)
		w.sums = append(w.sums, w.sums[n])
	}
	images, err := rows.Images()
	if err != nil {
		return fmt.Errorf("%w: %w", errLater, err)
	}
	if w.decoder == nil || w.decoder.layout != rows.Table {
		w.decoder, err = w.newDecoder(rows.Table)
		if err != nil {
			return err
		}
	}
	for d := w.decoder; len(images) > 0 && err == nil; {
		images, err = d.next(rows.Op, images)
		if err == nil && rows.Op == change.Update {
			err = w.count(&d.old, false)
		}
		if err == nil {
			err = w.count(&d.new, rows.Op != change.Delete)
		}
	}
	return err
}

func (w *writes) count(values *server.Values, added bool) error {
	row, err := w.decoder.row.Append(nil, values)
	if err != nil {
		return err
	}
	hash := maphash.Bytes(w.seed, row)
	if !added {
		hash = -hash
	}
	w.sums[len(w.starts)] += hash
	if len(w.keys) <= maxProbedKeys {
		row, err = w.decoder.key.Append(nil, values)
		w.keys = append(w.keys, w.decoder.key.Printer().Append(nil, row))
	}
	return err
}

// locate returns where the first of two snapshots lies, given how their sums differ. It reports false
// if no place fits, or if places fit at which the table had different rows.
func (w *writes) locate(first, second span, difference uint64) (cut binlog.Offset, found bool) {
	ends := map[uint64]bool{}
	for i, sum := range w.sums {
		if i == len(w.starts) || !w.starts[i].Before(second.low) {
			ends[sum] = true
		}
	}
	var at uint64
	for i, sum := range w.sums {
		last := i == len(w.starts) || !w.starts[i].Before(first.high)
		switch {
		case !ends[sum+difference]:
		case found && sum != at:
			return cut, false
		case last:
			cut, at, found = first.high, sum, true
		default:
			cut, at, found = w.starts[i], sum, true
		}
		if last {
			break
		}
	}
	return cut, found
}
