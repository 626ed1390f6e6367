package binlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Handler is given what transactions did, in the order of their commits, and nothing that was rolled
// back. An error from it ends the reading.
type Handler interface {
	// Wants says whether a table's rows are of interest. The answer for a name must not change.
	Wants(sqlddl.Name) bool
	Rows(*Rows) error
	Statement(*Statement) error
	// Reached follows each transaction, with its time. The time is zero when the server had nothing to
	// send or began a new file.
	Reached(at Position, committed time.Time) error
}

// ErrIncident says that the server itself reports changes missing from its binlog.
var ErrIncident = errors.New("the server logged that it left changes out of the binlog")

// reader assembles events into transactions.
type reader struct {
	Log
	handler Handler
	// position is the end of the last whole transaction, and offset that of the last event.
	position Position
	offset   Offset

	txn      transaction
	tables   map[uint64]*TableMap
	unpacker unpacker
	rows     Rows
	xa       preparedSet
}

func (l Log) newReader(from Position, handler Handler) *reader {
	return &reader{
		Log: l, handler: handler, position: from, offset: from.Offset,
		tables: map[uint64]*TableMap{}, xa: preparedSet{spools: map[string]*events{}},
	}
}

// Follow reads from a position until ctx ends or something fails.
func (l Log) Follow(ctx context.Context, from Position, handler Handler) error {
	r := l.newReader(from, handler)
	defer r.close()
	return r.read(ctx, nil)
}

// Between reads the transactions from one offset up to another.
func (l Log) Between(ctx context.Context, from, to Offset, handler Handler) error {
	r := l.newReader(Position{Offset: from}, handler)
	defer r.close()
	return r.readUntil(ctx, to)
}

func (r *reader) close() {
	r.txn.spool.Reset()
	for _, prepared := range r.xa.spools {
		prepared.Reset()
	}
}

func (r *reader) readUntil(ctx context.Context, to Offset) error {
	for r.position.Offset.Before(to) {
		err := r.read(ctx, &to)
		if !errors.Is(err, server.ErrEnd) {
			return err
		}
		// The server sends only what it has synced to disk.
		if err := fault.Sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) read(ctx context.Context, to *Offset) error {
	d, err := r.open(ctx, r.position, to == nil)
	if err != nil {
		return err
	}
	defer d.conn.Close()
	r.txn.begin(Offset{})
	r.txn.open = false
	for e := new(event); to == nil || r.position.Offset.Before(*to); {
		if err := d.next(e); err != nil {
			return err
		}
		if err := r.locate(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// locate keeps the offset up to date, and passes the events of transactions on.
func (r *reader) locate(ctx context.Context, e *event) error {
	start := r.offset
	switch e.EventType {
	case replication.ROTATE_EVENT:
		r.offset = Offset{string(e.body[8:]), binary.LittleEndian.Uint64(e.body)}
		return r.idle()
	case replication.FORMAT_DESCRIPTION_EVENT:
		clear(r.tables) // A restarted server numbers its tables afresh.
		if e.LogPos != 0 {
			r.offset.Pos = max(r.offset.Pos, uint64(e.LogPos))
		}
		if !r.txn.open {
			r.position.Offset = r.offset
		}
		return nil
	}
	if e.LogPos != 0 {
		// An event tells only the low 32 bits of its end, and one huge transaction can take a file past them.
		next := r.offset.Pos&^math.MaxUint32 | uint64(e.LogPos)
		if next+math.MaxInt32 < r.offset.Pos {
			next += 1 << 32
		}
		r.offset.Pos = next
		start = Offset{r.offset.File, next - min(next, uint64(e.EventSize))}
	}
	switch e.EventType {
	case replication.HEARTBEAT_EVENT:
		return r.idle()
	case replication.INCIDENT_EVENT:
		return fault.Refuse("at %s %w", start, ErrIncident)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return r.unpacker.each(e.body, func(inner *event) error { return r.assemble(ctx, inner, start) })
	}
	err := r.assemble(ctx, e, start)
	if !r.txn.open {
		r.position.Offset = r.offset
	}
	return err
}

func (r *reader) idle() error {
	if r.txn.open {
		return nil
	}
	r.position.Offset = r.offset
	return r.handler.Reached(r.position, time.Time{})
}

// Summary is a part of the log without its rows.
type Summary struct {
	Transactions int
	Statements   []Statement
}

// Skim sums up the transactions from one offset up to another.
func (l Log) Skim(ctx context.Context, from, to Offset) (Summary, error) {
	var s skimmer
	r := l.newReader(Position{Offset: from}, &s)
	defer r.close()
	r.xa.noSearch = true
	err := r.readUntil(ctx, to)
	return s.Summary, err
}

// skimmer is the Handler of Skim.
type skimmer struct{ Summary }

func (*skimmer) Wants(sqlddl.Name) bool { return false }
func (*skimmer) Rows(*Rows) error       { return nil }

func (s *skimmer) Statement(statement *Statement) error {
	kept := *statement
	kept.SQL = bytes.Clone(kept.SQL)
	s.Statements = append(s.Statements, kept)
	return nil
}

func (s *skimmer) Reached(_ Position, committed time.Time) error {
	if !committed.IsZero() {
		s.Transactions++
	}
	return nil
}
