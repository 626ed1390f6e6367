package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// ErrNoPlace says that the binlog has no such place as was asked for.
var ErrNoPlace = errors.New("the binlog has no such place")

// files returns the end of each binlog file, from the oldest.
func files(conn *server.Conn) ([]Offset, error) {
	rows, err := conn.Query("SHOW BINARY LOGS")
	if err != nil {
		return nil, fmt.Errorf("list binlog files: %w", err)
	}
	ends := make([]Offset, len(rows))
	for i, row := range rows {
		ends[i], err = parseOffset(row[0], row[1])
		if err != nil {
			return nil, err
		}
	}
	return ends, nil
}

// SeekOffset returns the position before the transaction that begins at an offset, or that holds it.
func (l Log) SeekOffset(ctx context.Context, conn *server.Conn, at Offset) (Position, error) {
	ends, err := files(conn)
	if err != nil {
		return Position{}, err
	}
	i := slices.IndexFunc(ends, func(end Offset) bool { return end.File == at.File })
	if i < 0 || ends[i].Before(at) {
		return Position{}, fmt.Errorf("%w: its files run from %s to %s", ErrNoPlace, ends[0].File, ends[len(ends)-1])
	}
	start, _, err := l.fileStart(ctx, conn, at.File)
	if err != nil {
		return start, err
	}
	return l.seek(ctx, conn, start, func(r *reader, _ time.Time) bool { return at.Before(r.position.Offset) })
}

// SeekGTIDs returns the position at which the transactions of a set have been read.
func (l Log) SeekGTIDs(ctx context.Context, conn *server.Conn, set string) (Position, error) {
	if !l.Info.GTID() {
		return Position{}, fmt.Errorf("%w: gtid_mode is not ON", ErrNoPlace)
	}
	at := Position{GTIDs: newGTIDs(l.Info.MariaDB, set)}
	now, err := l.Now(ctx, conn)
	if err != nil {
		return at, err
	}
	if reached, err := now.Reached(at); err != nil || !reached {
		return at, fmt.Errorf("%w: the set must be spelled as this server's is, and lie within it: %s", ErrNoPlace, now.GTIDs)
	}
	at.Offset = now.Offset
	if idle, err := at.Reached(now); idle || err != nil {
		return at, err
	}
	// The server passes over the set's transactions, so the first that it sends gives the offset.
	_, err = l.seekUntil(ctx, Position{GTIDs: at.GTIDs}, now.Offset, func(r *reader, _ time.Time) bool {
		at.Offset = r.txn.start
		return true
	})
	if errors.Is(err, ErrGone) {
		err = fmt.Errorf("%w: %w", ErrNoPlace, err)
	}
	return at, err
}

// fileStart returns the position at the start of a file, and when the file was begun.
func (l Log) fileStart(ctx context.Context, conn *server.Conn, file string) (start Position, created time.Time, err error) {
	start.Offset = Offset{file, firstEvent}
	d, err := l.open(ctx, start, false)
	if err != nil {
		return start, created, err
	}
	defer d.conn.Close()
	e := new(event)
	for e.EventType != replication.FORMAT_DESCRIPTION_EVENT {
		if err := d.next(e); err != nil {
			return start, created, err
		}
	}
	created = time.Unix(int64(e.Timestamp), 0)
	var earlier replication.PreviousGTIDsEvent
	switch {
	case !l.Info.GTID():
		return start, created, nil
	case l.Info.MariaDB:
		var rows [][]string
		rows, err = conn.Query(fmt.Sprintf("SELECT BINLOG_GTID_POS(X'%x', %d)", file, firstEvent))
		if err == nil {
			earlier.GTIDSets = rows[0][0]
		}
	default:
		err = d.next(e)
		if err == nil && e.EventType == replication.PREVIOUS_GTIDS_EVENT {
			err = earlier.Decode(e.body)
		}
	}
	start.GTIDs = newGTIDs(l.Info.MariaDB, earlier.GTIDSets)
	return start, created, err
}

// seek returns the position before the first transaction for which wanted is true, or else the end of the log.
func (l Log) seek(ctx context.Context, conn *server.Conn, from Position, wanted func(*reader, time.Time) bool) (Position, error) {
	head, err := l.Settle(ctx, conn)
	if err != nil {
		return from, err
	}
	return l.seekUntil(ctx, from, head, wanted)
}

func (l Log) seekUntil(ctx context.Context, from Position, to Offset, wanted func(*reader, time.Time) bool) (Position, error) {
	s := &seeker{wanted: wanted, before: from}
	s.reader = l.newReader(from, s)
	defer s.reader.close()
	s.reader.xa.noSearch = true
	err := s.reader.readUntil(ctx, to)
	if errors.Is(err, errFound) {
		return Position{s.reader.txn.start, s.before.GTIDs}, nil
	}
	return s.reader.position, err
}

var errFound = errors.New("found")

// seeker is the Handler of seekUntil.
type seeker struct {
	reader *reader
	// wanted is called at the end of each transaction, with the time of its last event.
	wanted func(*reader, time.Time) bool
	before Position
}

func (*seeker) Wants(sqlddl.Name) bool     { return false }
func (*seeker) Rows(*Rows) error           { return nil }
func (*seeker) Statement(*Statement) error { return nil }

func (s *seeker) Reached(at Position, committed time.Time) error {
	if !committed.IsZero() && s.wanted(s.reader, committed) {
		return errFound
	}
	s.before = at
	return nil
}
