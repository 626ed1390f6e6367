package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// statusInterval is also how often an idle reader wakes, since each status asks for a reply.
	statusInterval = 500 * time.Millisecond
	// senderTimeout is how long the server waits for a status. It answers within half of that.
	senderTimeout = time.Minute
	// silenceLimit is how long the reader waits for any message before it gives the connection up.
	silenceLimit = 2 * senderTimeout
)

// follow reads the log until something fails.
func follow(ctx context.Context, c *catalog, poller *poller) error {
	if c.state.awaitsLoad() {
		if err := poller.poll(ctx); err != nil {
			return err
		}
	}
	conn, err := c.connectReplication(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	err = pglogrepl.StartReplication(ctx, conn, c.options.Slot, c.state.LSN, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names '" + strings.Join(c.publications.names(), ",") + "'"},
	})
	if hasCode(err, codePrerequisite) {
		return c.gap(err.Error())
	}
	if err != nil {
		return fmt.Errorf("start replication: %w", err)
	}
	// The server would silently start later than it was asked to if the slot had moved meanwhile.
	if _, err := (slotKeeper{c}).require(ctx); err != nil {
		return err
	}
	c.log.Info("Reading the log.", "slot", c.options.Slot, "lsn", c.state.LSN.String())

	s := &stream{catalog: c, poller: poller, conn: conn}
	s.backlog.receive = s.receive
	s.decoder = newDecoder(c, &s.backlog)
	s.received.Store(uint64(c.state.LSN))
	ctx, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	defer reporter.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Conn().Close() })
	reporter.Go(func() { s.report(ctx) })
	for {
		data, err := s.backlog.next()
		if err == nil {
			err = s.handle(ctx, data)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

// stream is the replication connection. It moves the position at each commit and keepalive, and passes the messages
// within transactions to its decoder.
type stream struct {
	*catalog
	poller  *poller
	conn    *pgconn.PgConn
	backlog backlog
	decoder *decoder
	// received is the position that has been read, which the server is told apart from the durable one.
	received atomic.Uint64
	// busy says that a transaction has come since the last keepalive.
	busy bool
	// renewDeadline is set at each status, and spares the reader a look at the clock for every message.
	renewDeadline atomic.Bool
}

// report tells the server how far the lake has got. It runs apart from the reading, which may block for long.
func (s *stream) report(ctx context.Context) {
	for {
		s.renewDeadline.Store(true)
		// Never zero, for which the library would report the received position as flushed.
		flushed := pglogrepl.LSN(max(s.durable.Load(), 1))
		err := pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{
			WALWritePosition: pglogrepl.LSN(s.received.Load()), WALFlushPosition: flushed, WALApplyPosition: flushed, ReplyRequested: true,
		})
		if err != nil {
			return // The reading fails too, and with the server's reason.
		}
		select {
		case <-time.After(statusInterval):
		case <-s.poller.loader.mailbox.posted:
		case <-ctx.Done():
			return
		}
	}
}

// receive returns the next keepalive or message of the log, which is valid until its next call.
func (s *stream) receive() ([]byte, error) {
	for {
		if s.renewDeadline.Load() {
			s.renewDeadline.Store(false)
			_ = s.conn.Conn().SetReadDeadline(time.Now().Add(silenceLimit)) // On a closed connection the read fails.
		}
		msg, err := s.conn.Frontend().Receive()
		if err != nil {
			return nil, fmt.Errorf("read log: %w", err)
		}
		switch msg := msg.(type) {
		case *pgproto3.CopyData:
			if len(msg.Data) == 0 {
				return nil, errMalformed
			}
			return msg.Data, nil
		case *pgproto3.ErrorResponse:
			if msg.Code == codeNoObject {
				return nil, s.gap(msg.Message)
			}
			return nil, fmt.Errorf("read log: %w", pgconn.ErrorResponseToPgError(msg))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("read log: the server is shutting down")
		}
	}
}

func (s *stream) handle(ctx context.Context, data []byte) error {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil || s.decoder.open {
			return err
		}
		if !s.busy {
			s.feed.Lag(0)
		}
		s.busy = false
		// Every transaction that committed before this position has been sent, so the slot moves on
		// while the synced tables are idle.
		return s.reach(ctx, keepalive.ServerWALEnd)
	}

	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil || len(record.WALData) == 0 {
		return errors.Join(errMalformed, err)
	}
	if pglogrepl.MessageType(record.WALData[0]) != pglogrepl.MessageTypeCommit {
		return s.decoder.decode(ctx, record.WALData)
	}
	var commit pglogrepl.CommitMessage
	if err := commit.Decode(record.WALData[1:]); err != nil {
		return err
	}
	s.decoder.open = false
	s.busy = true
	s.feed.Lag(max(record.ServerTime.Sub(commit.CommitTime), 0))
	return s.reach(ctx, commit.TransactionEndLSN)
}

// reach is called between transactions, with the position that has been read.
func (s *stream) reach(ctx context.Context, lsn pglogrepl.LSN) error {
	if lsn > s.state.LSN {
		s.state.LSN = lsn
		s.received.Store(uint64(lsn))
		s.feed.Checkpoint(s.checkpoint())
	}
	if err := s.poller.loader.tick(); err != nil {
		return err
	}
	return s.poller.tick(ctx)
}

// backlogBudget bounds the bytes that are read ahead. A message counts backlogOverhead beside its own.
const (
	backlogBudget   = 128 << 20
	backlogOverhead = 100
)

var errTooFar = errors.New("the log cannot be read that far ahead")

// backlog is the replication stream's messages, which can be looked at before their turn.
type backlog struct {
	// receive returns a message that is valid until its next call.
	receive func() ([]byte, error)
	queue   [][]byte
	// first is the position of the next message in the stream.
	first int
	size  int
}

// next returns a message that is valid until the next call of next or peek.
func (b *backlog) next() ([]byte, error) {
	b.first++
	if len(b.queue) == 0 {
		return b.receive()
	}
	msg := b.queue[0]
	b.queue[0] = nil
	b.queue = b.queue[1:]
	b.size -= len(msg) + backlogOverhead
	return msg, nil
}

// peek returns the message at a position from first to end.
func (b *backlog) peek(position int) ([]byte, error) {
	if position == b.end() {
		if b.size > backlogBudget {
			return nil, errTooFar
		}
		msg, err := b.receive()
		if err != nil {
			return nil, err
		}
		b.queue = append(b.queue, bytes.Clone(msg))
		b.size += len(msg) + backlogOverhead
	}
	return b.queue[position-b.first], nil
}

// end is the position of the first message that has not been received.
func (b *backlog) end() int { return b.first + len(b.queue) }
