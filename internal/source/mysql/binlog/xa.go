package binlog

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// preparedSet holds the XA transactions that are prepared and not yet ended.
//
// Nothing of it is saved. The commit of one that was prepared before reading began makes the reader look
// for it in the earlier log, which serves the first start and every restart alike.
type preparedSet struct {
	// spools holds the events of each by its XID.
	spools map[string]*events
	// noSearch marks the reader that does the looking, and one that has no use for rows.
	noSearch bool
}

// prepare ends an XA transaction's first group.
func (r *reader) prepare(e *event) error {
	if onePhase := e.body[0] != 0; onePhase {
		return r.finish(e, &r.txn.spool)
	}
	le := binary.LittleEndian
	format, globalSize, branchSize, data := le.Uint32(e.body[1:]), le.Uint32(e.body[5:]), le.Uint32(e.body[9:]), e.body[13:]
	xid := fmt.Sprintf("x'%x',x'%x',%d", data[:globalSize], data[globalSize:globalSize+branchSize], format)

	r.xa.spools[xid] = r.txn.spool.Take()
	return r.finish(e, nil)
}

// controlXA acts on an XA statement, given in lower case and without its first word.
func (r *reader) controlXA(ctx context.Context, e *event, statement string) error {
	verb, xid, _ := strings.Cut(statement, " ")
	if verb != "commit" && verb != "rollback" {
		r.txn.explicit = true
		return nil
	}
	prepared := r.xa.spools[xid]
	if prepared == nil && verb == "commit" && !r.xa.noSearch {
		if err := r.search(ctx, xid); err != nil {
			return err
		}
		prepared = r.xa.spools[xid]
	}
	if prepared != nil {
		delete(r.xa.spools, xid)
		defer prepared.Reset()
	}
	if verb == "rollback" {
		return r.finish(e, nil)
	}
	return r.finish(e, prepared)
}

// search reads the log before the current transaction, from ever earlier files, until it has found the
// prepared transaction xid. It keeps every other that is still open, so one search serves them all.
func (r *reader) search(ctx context.Context, xid string) error {
	conn, err := r.Address.Connect(ctx)
	if err != nil {
		return err
	}
	ends, err := files(conn)
	conn.Close()
	if err != nil {
		return err
	}
	ends = slices.DeleteFunc(ends, func(end Offset) bool { return r.txn.start.Before(Offset{File: end.File}) })
	for back := 1; back/2 < len(ends); back *= 2 {
		earlier := r.newReader(Position{Offset: Offset{ends[max(0, len(ends)-back)].File, firstEvent}}, onlyWants{r.handler})
		earlier.xa.noSearch = true
		err := earlier.readUntil(ctx, r.txn.start)
		if err == nil {
			for id, prepared := range earlier.xa.spools {
				if r.xa.spools[id] == nil {
					r.xa.spools[id] = prepared
					delete(earlier.xa.spools, id)
				}
			}
		}
		earlier.close()
		if err != nil || r.xa.spools[xid] != nil {
			return err
		}
	}
	return fault.Refuse("%w that holds the rows of XA transaction %s, committed at %s", ErrGone, xid, r.txn.start)
}

// onlyWants is a Handler that chooses tables as another does, and ignores what it is given.
type onlyWants struct{ Handler }

func (onlyWants) Rows(*Rows) error                  { return nil }
func (onlyWants) Statement(*Statement) error        { return nil }
func (onlyWants) Reached(Position, time.Time) error { return nil }
