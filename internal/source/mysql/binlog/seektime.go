package binlog

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

// SeekTime returns a position before which every transaction was committed before a time, and the offset from which
// every one was committed at that time or later. The log does not tell on which side those between the two lie. In
// MySQL 8's log there are none.
func (l Log) SeekTime(ctx context.Context, conn *server.Conn, at time.Time) (start Position, sure Offset, err error) {
	rows, err := conn.Query("SELECT UNIX_TIMESTAMP(), @@GLOBAL.server_id, @@GLOBAL.max_connections")
	if err != nil {
		return start, sure, err
	}
	number := func(column int) int64 {
		n, _ := strconv.ParseInt(rows[0][column], 10, 64)
		return n
	}
	spell := func(t time.Time) string { return t.In(at.Location()).Format(time.RFC3339) }
	if now := number(0); at.Unix() > now {
		return start, sure, fmt.Errorf("%w: the server's clock shows %s", ErrNoPlace, spell(time.Unix(now, 0)))
	}
	ends, err := files(conn)
	if err != nil {
		return start, sure, err
	}
	// A file bears the time at which the statement that caused it began, so the one before it may end later than that.
	var created time.Time
	for i, step := len(ends), 1; i > 0; {
		i = max(0, i-step)
		start, created, err = l.fileStart(ctx, conn, ends[i].File)
		if err != nil {
			return start, sure, err
		}
		if created.After(at) {
			continue
		}
		// One statement is logged as two groups if it writes tables both with and without transactions.
		proof := timeProof{at: at, server: uint32(number(1)), inFlight: 2 * int(number(2))}
		later, err := l.seek(ctx, conn, start, func(r *reader, began time.Time) bool { return proof.note(&r.txn, began, r.position) })
		if err != nil {
			return start, sure, err
		}
		if proof.earlier != nil {
			return *proof.earlier, later.Offset, nil
		}
		step *= 2
	}
	return start, sure, fmt.Errorf("%w: nothing in it is sure to have been committed before that time, so what came just after may be gone. "+
		"Its oldest file, %s, was begun at %s", ErrNoPlace, ends[0].File, spell(created))
}

// timeProof works out how much of the log was committed before a time. MySQL 8 logs the time of each commit. Other
// servers log the second in which a transaction's last statement began, and that may have run for any length of time.
// But the log is in the order of commits, so a transaction came before the time if
//
//   - it is, or is followed by, a statement such as DDL that had ended by then, since those are logged with their duration; or
//   - more of those after it had begun by then than the server's sessions could have had under way at once.
type timeProof struct {
	at time.Time
	// server is the server's own ID. Nothing is known of the sessions of a server that it replicates.
	server uint32
	// inFlight is the most transactions that can be under way at once.
	inFlight int

	// earlier is the end of the last transaction that is proven to have come before the time, or nil.
	earlier *Position
	// begun holds the ends of those since then that had begun before it.
	begun []Position
}

// note takes in the next transaction, and reports whether it is sure to have been committed at the time or later.
func (p *timeProof) note(t *transaction, began time.Time, end Position) (later bool) {
	switch {
	case t.commitMicros >= p.at.UnixMicro():
		return true
	case t.commitMicros > 0, t.ended > 0 && max(t.ended, began.Unix()) < p.at.Unix():
		p.earlier, p.begun = &end, nil
	case !began.Before(p.at), !time.Unix(t.ended, 0).Before(p.at):
		return true
	case began.Unix() < p.at.Unix() && t.server == p.server:
		p.begun = append(p.begun, end)
		if len(p.begun) > p.inFlight {
			first := p.begun[0]
			p.earlier, p.begun = &first, p.begun[1:]
		}
	}
	return false
}
