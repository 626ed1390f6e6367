package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// logPeeker reads the log ahead of the decoder, to learn whether a value that was read from the source is still the one
// that an earlier update left unchanged. The source has only a row's present version. Its large values are those of
// the update if no change in between has written them, which the log tells once it is read up to that version.
type logPeeker struct {
	*catalog
	// begin is the decoder's open transaction.
	begin      *pglogrepl.BeginMessage
	backlog    *backlog
	lookaheads map[uint32]*lookahead
	horizon    horizon
}

// lookahead is what the messages that have yet to be decoded do to one table's rows.
type lookahead struct {
	oid     uint32
	binding *binding
	// columns is the layout of the rows that can be followed, and key the positions of the source's key in it.
	columns []column
	key     []int

	// The messages from start up to end have been looked at. open is the transaction that they end in, or 0.
	start, end int
	open       uint32
	reached    pglogrepl.LSN
	committed  map[uint32]bool
	// verified is the last transaction whose versions were found to have no unlogged change behind them.
	verified uint32

	// writes holds the changes to each key, by its hash.
	writes map[uint64][]write
	// reshaped says that rows now have another layout, and lastReshaped is the position of the last such row.
	reshaped     bool
	lastReshaped int

	old, values [][]byte
}

// write is the last change to a key that kept just the given columns unchanged.
type write struct {
	position int
	kept     []int
}

// keptSince reports whether the row of the update being decoded has the same unchanged values in the version that
// the transaction or subtransaction writer made.
func (p *logPeeker) keptSince(ctx context.Context, oid uint32, values [][]byte, writer uint32) (bool, error) {
	l := p.lookaheadOf(oid)
	if err := p.readUpTo(ctx, l, writer); errors.Is(err, errTooFar) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if l.wrote(values, p.backlog.first) {
		return false, nil
	}
	if l.verified == writer {
		return true, nil
	}
	changed, err := p.changedUnlogged(ctx, oid)
	if changed || err != nil {
		return false, err
	}
	l.verified = writer
	return true, nil
}

// lookaheadOf starts afresh once most of what was looked at has been decoded, so that memory stays bounded.
func (p *logPeeker) lookaheadOf(oid uint32) *lookahead {
	first := p.backlog.first
	if l := p.lookaheads[oid]; l != nil && l.binding == p.bindings[oid] && first-l.start <= l.end-first {
		return l
	}
	t := p.state.Tables[oid]
	l := &lookahead{
		oid: oid, binding: p.bindings[oid], columns: t.columns(), start: first, end: first, open: p.begin.Xid,
		committed: map[uint32]bool{}, writes: map[uint64][]write{},
	}
	for i, c := range l.columns {
		if slices.Contains(t.Known.Key, c.Num) {
			l.key = append(l.key, i)
		}
	}
	for other, stale := range p.lookaheads {
		if stale.end < first {
			delete(p.lookaheads, other)
		}
	}
	p.lookaheads[oid] = l
	return l
}

// readUpTo looks at the log until it has passed the commit of a writer that other sessions already see. The log
// does not name subtransactions, so failing that it goes on to where the log ends now.
func (p *logPeeker) readUpTo(ctx context.Context, l *lookahead, writer uint32) error {
	bounded := p.horizon.covers(writer)
	for !l.committed[writer] && (!bounded || l.reached < p.horizon.lsn) {
		fresh := l.end == p.backlog.end()
		if fresh && !bounded && l.open == 0 {
			if err := p.horizon.find(ctx, p.control); err != nil {
				return err
			}
			bounded = true
			continue
		}
		msg, err := p.backlog.peek(l.end)
		if err == nil {
			err = l.note(msg)
		}
		if err != nil {
			return err
		}
		l.end++
		// A server that has gone idle short of the horizon needs a commit to get there.
		if fresh && bounded && msg[0] == pglogrepl.PrimaryKeepaliveMessageByteID && l.reached < p.horizon.lsn {
			if _, err := endOfLog(ctx, p.control); err != nil {
				return err
			}
		}
	}
	return nil
}

// horizon is where the log ended at one moment. Every transaction with an id below settled had ended by then.
type horizon struct {
	lsn     pglogrepl.LSN
	settled uint32
}

func (h *horizon) find(ctx context.Context, conn *pgx.Conn) error {
	err := conn.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text, txid_snapshot_xmin(txid_current_snapshot()) % 4294967296").
		Scan(&h.lsn, &h.settled)
	if err != nil {
		return fmt.Errorf("find the end of the log: %w", err)
	}
	return nil
}

// covers reports whether a transaction had ended by the horizon. It allows for ids that wrap around.
func (h *horizon) covers(xid uint32) bool {
	age := h.settled - xid
	return h.lsn != 0 && age > 0 && age < 1<<30
}

// note takes in the message at l.end.
func (l *lookahead) note(data []byte) error {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if l.open == 0 {
			l.reached = max(l.reached, keepalive.ServerWALEnd)
		}
		return err
	}
	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil || len(record.WALData) < 6 {
		return errors.Join(errMalformed, err)
	}
	kind, msg := pglogrepl.MessageType(record.WALData[0]), record.WALData[1:]
	own := binary.BigEndian.Uint32(msg) == l.oid
	switch {
	case kind == pglogrepl.MessageTypeBegin:
		var begin pglogrepl.BeginMessage
		err = begin.Decode(msg)
		l.open = begin.Xid
	case kind == pglogrepl.MessageTypeCommit:
		var commit pglogrepl.CommitMessage
		err = commit.Decode(msg)
		l.committed[l.open] = true
		l.open = 0
		l.reached = max(l.reached, commit.TransactionEndLSN)
	case kind == pglogrepl.MessageTypeRelation && own:
		var columns []column
		_, columns, err = parseRelation(msg)
		// Columns that are added move none of the others.
		l.reshaped = l.reshaped || !slices.EqualFunc(columns[:min(len(columns), len(l.columns))], l.columns, sameLayout)
	case own && (kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeUpdate || kind == pglogrepl.MessageTypeDelete):
		l.noteRow(msg[4:])
	}
	return err
}

func (l *lookahead) noteRow(msg []byte) {
	l.old, l.values = l.old[:0], l.values[:0]
	if msg[0] != 'N' {
		l.old, msg = parseTuple(l.old, msg, nil)
	}
	l.values, _ = parseTuple(l.values, msg, nil)
	hasOld, hasNew := len(l.old) >= len(l.columns), len(l.values) >= len(l.columns)
	if l.reshaped || !hasOld && !hasNew {
		l.lastReshaped = l.end
		return
	}
	if !hasNew {
		l.add(l.hash(l.old), nil)
		return
	}
	for _, i := range l.key {
		if hasOld && isUnchanged(l.values[i]) {
			l.values[i] = l.old[i]
		}
	}
	key := l.hash(l.values)
	if hasOld && l.hash(l.old) != key {
		// What the row keeps is not what its new key had.
		l.add(l.hash(l.old), nil)
		l.add(key, nil)
		return
	}
	l.add(key, unchangedColumns(l.values))
}

func (l *lookahead) add(key uint64, kept []int) {
	others := slices.DeleteFunc(l.writes[key], func(w write) bool { return slices.Equal(w.kept, kept) })
	l.writes[key] = append(others, write{position: l.end, kept: kept})
}

// wrote reports whether a change from the given position on may have written one of a row's unchanged values.
func (l *lookahead) wrote(values [][]byte, from int) bool {
	wanted := unchangedColumns(values)
	return l.lastReshaped >= from || slices.ContainsFunc(l.writes[l.hash(values)], func(w write) bool {
		return w.position >= from && slices.ContainsFunc(wanted, func(i int) bool { return !slices.Contains(w.kept, i) })
	})
}

func (l *lookahead) hash(values [][]byte) uint64 {
	return maphash.Bytes(keySeed, appendKey(make([]byte, 0, 128), l.oid, l.key, values))
}

func unchangedColumns(values [][]byte) (columns []int) {
	for i, value := range values {
		if isUnchanged(value) {
			columns = append(columns, i)
		}
	}
	return columns
}

// changedUnlogged reports whether DDL that has yet to be followed may have changed a table's values.
func (p *logPeeker) changedUnlogged(ctx context.Context, oid uint32) (bool, error) {
	t := p.state.Tables[oid]
	now, err := p.latest(ctx, oid)
	if now == nil || !slices.Equal(now.Key, t.Known.Key) {
		return true, err
	}
	filled := filledColumns(t, now, false)
	converted := slices.ContainsFunc(t.columns(), func(c column) bool {
		is, exists := byNum(now.Columns, c.Num)
		_, known := byNum(t.Known.Columns, c.Num)
		return exists && (known || !is.Backfilled) && slices.Contains(filled, is.Name)
	})
	gained, err := gainedRows(ctx, p.control, t, now)
	if converted || gained || err != nil {
		return true, err
	}
	return wasUnpublished(ctx, p.control, t, now)
}
