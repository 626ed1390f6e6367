package binlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/spool"
)

// maxTableMaps bounds the cache of table maps. A table gets a new id each time the server opens it again.
const maxTableMaps = 4096

// transaction is the group of events being read. Even in row format a server logs some work that it then
// undoes (after a savepoint, in XA, or beside a temporary table), so events are spooled until the group ends.
type transaction struct {
	open bool
	// explicit says that the group ends with a commit or rollback of its own, and not with its first statement.
	explicit bool
	// void marks the first phase of MariaDB's two-phase ALTER, and its rollback.
	void       bool
	start      Offset
	spool      events
	savepoints map[string]int64
	// firstStatement is when the group's first statement began. It is zero in the group that commits an XA transaction.
	firstStatement time.Time
	// commitMicros is when the server committed it, which only MySQL 8 tells.
	commitMicros int64
	// ended is the second in which a statement that is a group by itself, such as DDL, ended. It is zero in other groups.
	ended int64
	// server is the ID of the server on which it first ran.
	server uint32

	// originKey is the raw form of origin, which is spelled out only when it changes.
	originKey []byte
	origin    string
	number    uint64
	// named caches name.
	named string
}

// name returns the transaction's GTID, or its offset if it has none.
func (t *transaction) name(mariaDB bool) string {
	switch {
	case t.named != "":
	case t.number == 0:
		t.named = t.start.String()
	case mariaDB:
		t.named = t.origin + "-" + strconv.FormatUint(t.number, 10)
	default:
		t.named = t.origin + ":" + strconv.FormatUint(t.number, 10)
	}
	return t.named
}

type events = spool.Spool[replication.EventType]

func (t *transaction) add(e *event) error {
	if err := t.spool.Add(e.EventType, e.body); err != nil {
		return fmt.Errorf("hold a large transaction on disk: %w", err)
	}
	return nil
}

func (t *transaction) begin(start Offset) {
	t.spool.Reset()
	*t = transaction{open: true, start: start, spool: t.spool, originKey: t.originKey, origin: t.origin}
}

// assemble adds an event, which begins at start, to the open transaction. Rows of tables that are not wanted are dropped here.
func (r *reader) assemble(ctx context.Context, e *event, start Offset) error {
	t := &r.txn
	switch e.EventType {
	case replication.GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.MARIADB_GTID_EVENT:
		t.begin(start)
		return t.identify(e)
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		if !t.open {
			t.begin(start)
		}
		return r.query(ctx, e)
	case replication.TABLE_MAP_EVENT:
		if !r.mapTable(e.body).wanted {
			return nil
		}
		return t.add(e)
	case replication.XID_EVENT:
		return r.finish(e, &t.spool)
	case replication.XA_PREPARE_LOG_EVENT:
		return r.prepare(e)
	default:
	}
	if _, ok := rowOp(e.EventType); !ok {
		return nil
	}
	id, _ := tableID(e.body)
	table := r.tables[id]
	if table == nil {
		return fault.Refuse("the row event at %s has no table map", start)
	}
	if !table.wanted {
		return nil
	}
	return t.add(e)
}

// Flags of MariaDB's GTID event.
const (
	mariaDBXA            = 64 | 128
	mariaDBStartAlter    = 2
	mariaDBRollbackAlter = 8
)

// identify takes the transaction's GTID from the event that begins it.
func (t *transaction) identify(e *event) error {
	le := binary.LittleEndian
	const commitTime = 42 // where it lies in the event, in 55 bits
	if untagged := e.EventType == replication.GTID_EVENT || e.EventType == replication.ANONYMOUS_GTID_EVENT; untagged && len(e.body) >= commitTime+8 {
		t.commitMicros = int64(le.Uint64(e.body[commitTime:]) & (1<<55 - 1))
	}
	switch e.EventType {
	case replication.GTID_EVENT:
		t.number = le.Uint64(e.body[17:])
		if sid := e.body[1:17]; !bytes.Equal(sid, t.originKey) {
			t.originKey, t.origin = bytes.Clone(sid), uuid.UUID(sid).String()
		}
	case replication.GTID_TAGGED_LOG_EVENT:
		var tagged replication.GtidTaggedLogEvent
		if err := tagged.Decode(e.body); err != nil {
			return fmt.Errorf("read tagged GTID: %w", err)
		}
		t.originKey, t.origin, t.number = nil, uuid.UUID(tagged.SID).String()+":"+tagged.Tag.String(), uint64(tagged.GNO)
		t.commitMicros = int64(tagged.ImmediateCommitTimestamp)
	case replication.MARIADB_GTID_EVENT:
		domain, flags, extra := le.Uint32(e.body[8:]), e.body[12], e.body[13:]
		t.number, t.explicit = le.Uint64(e.body), flags&replication.BINLOG_MARIADB_FL_STANDALONE == 0
		var key [8]byte
		le.PutUint64(key[:], uint64(domain)<<32|uint64(e.ServerID))
		if !bytes.Equal(key[:], t.originKey) {
			t.originKey, t.origin = bytes.Clone(key[:]), fmt.Sprintf("%d-%d", domain, e.ServerID)
		}
		if flags&replication.BINLOG_MARIADB_FL_GROUP_COMMIT_ID != 0 {
			extra = extra[8:]
		}
		t.void = flags&mariaDBXA == 0 && len(extra) > 0 && extra[0]&(mariaDBStartAlter|mariaDBRollbackAlter) != 0
	default:
	}
	return nil
}

// mapTable returns the same pointer for as long as a table map stays the same.
func (r *reader) mapTable(body []byte) *TableMap {
	id, _ := tableID(body)
	table := r.tables[id]
	if table == nil || !bytes.Equal(table.raw, body) {
		table = parseTableMap(body, r.Info)
		table.wanted = r.handler.Wants(table.Name)
		r.tables[id] = table
	}
	return table
}

// query acts on the statements that begin, end or rewind a transaction, which the server spells in one way, and spools the others.
func (r *reader) query(ctx context.Context, e *event) error {
	t := &r.txn
	_, _, sql, err := splitQuery(e.EventType, e.body)
	if err != nil {
		return err
	}
	after := func(prefix string) (string, bool) {
		if rest, ok := bytes.CutPrefix(sql, []byte(prefix)); ok {
			return strings.ToLower(strings.Trim(string(rest), "`\"")), true
		}
		return "", false
	}
	switch string(sql) {
	case "BEGIN":
		t.explicit = true
		return nil
	case "COMMIT":
		return r.finish(e, &t.spool)
	case "ROLLBACK":
		return r.finish(e, nil)
	}
	if name, ok := after("SAVEPOINT "); ok {
		if t.savepoints == nil {
			t.savepoints = map[string]int64{}
		}
		t.savepoints[name] = t.spool.Size()
		return nil
	}
	if name, ok := after("ROLLBACK TO "); ok {
		// A savepoint set before the transaction's first write is not logged, and stands at 0.
		t.spool.Truncate(min(t.savepoints[name], t.spool.Size()))
		return nil
	}
	if rest, ok := after("XA "); ok {
		return r.controlXA(ctx, e, rest)
	}
	if t.void {
		return r.finish(e, nil)
	}
	if t.firstStatement.IsZero() {
		t.firstStatement = time.Unix(int64(e.Timestamp), 0)
	}
	if err := t.add(e); err != nil || t.explicit {
		return err
	}
	t.ended = int64(e.Timestamp) + int64(int32(binary.LittleEndian.Uint32(e.body[queryDuration:])))
	return r.finish(e, &t.spool)
}

// ErrAnonymous says that a transaction has no GTID though earlier ones had.
var ErrAnonymous = errors.New("a transaction has no GTID, so gtid_mode has been turned off")

// finish ends the group at event e, and hands on the events of committed, which may be nil.
func (r *reader) finish(e *event, committed *events) error {
	t := &r.txn
	if t.number == 0 && r.position.GTIDs.Used() {
		return fault.Refuse("at %s %w", t.start, ErrAnonymous)
	}
	if committed != nil {
		if err := committed.Each(r.deliver); err != nil {
			return err
		}
	}
	gtids, err := r.position.GTIDs.with(t.origin, t.number)
	if err != nil {
		return err
	}
	t.spool.Reset()
	t.open, t.server = false, e.ServerID
	r.position = Position{r.offset, gtids}
	if len(r.tables) > maxTableMaps {
		clear(r.tables)
	}
	return r.handler.Reached(r.position, time.Unix(int64(e.Timestamp), 0))
}

// deliver hands one spooled event of a committed transaction to the handler.
func (r *reader) deliver(code replication.EventType, body []byte) error {
	if code == replication.TABLE_MAP_EVENT {
		r.mapTable(body)
		return nil
	}
	if op, ok := rowOp(code); ok {
		id, _ := tableID(body)
		r.rows = Rows{Table: r.tables[id], Op: op, At: r.txn.start, Position: r.txn.name(r.Info.MariaDB), code: code, body: body}
		return r.handler.Rows(&r.rows)
	}
	statement, err := parseStatement(code, body, r.Info)
	if err != nil {
		return err
	}
	statement.At, statement.NotBefore = r.txn.start, r.txn.firstStatement
	return r.handler.Statement(statement)
}
