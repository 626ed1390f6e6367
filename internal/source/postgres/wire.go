package postgres

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// This file takes rows off the socket in bulk.

const (
	readBuffer = 256 << 10
	// A message starts with its type and its length, which counts itself.
	messageHead = 5
)

func bufferedFrontend(r io.Reader, w io.Writer) *pgproto3.Frontend {
	return pgproto3.NewFrontend(bufio.NewReaderSize(r, readBuffer), w)
}

var readBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBuffer) }}

// query is a statement with parameters in text, and the form in which each column of its result is wanted.
type query struct {
	sql     string
	params  [][]byte
	formats []int16
}

// each visits the result's rows as the server sends them: each value behind its length, which is -1 for a null. The
// driver would first split each row into slices, which is a quarter of a load's reading.
// An error that is not the server's closes the connection.
func (q query) each(ctx context.Context, conn *pgconn.PgConn, visit func(values []byte) error) error {
	if err := conn.SyncConn(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Conn().Close() })()
	in := readBuffers.Get().(*bufio.Reader)
	defer readBuffers.Put(in)
	in.Reset(conn.Conn())

	var refusal error
	err := q.send(conn.Conn())
	for err == nil {
		var kind byte
		var body []byte
		kind, body, err = nextMessage(in)
		switch kind {
		case 'D':
			err = visit(body[2:]) // The values follow their count.
		case 'E':
			var response pgproto3.ErrorResponse
			err = response.Decode(body)
			refusal = pgconn.ErrorResponseToPgError(&response)
		case 'Z':
			if in.Buffered() == 0 {
				return refusal
			}
			err = errors.New("the server sent more than the query's result")
		}
	}
	hangUp(conn)
	return cmp.Or(ctx.Err(), refusal, err)
}

func (q query) send(socket io.Writer) error {
	out := pgproto3.NewFrontend(nil, socket)
	out.SendParse(&pgproto3.Parse{Query: q.sql})
	out.SendBind(&pgproto3.Bind{Parameters: q.params, ResultFormatCodes: q.formats})
	out.SendExecute(&pgproto3.Execute{})
	out.SendSync(&pgproto3.Sync{})
	return out.Flush()
}

// nextMessage returns a body that is valid until the next call. The kind is 0 if there is an error.
func nextMessage(in *bufio.Reader) (kind byte, body []byte, err error) {
	head, err := in.Peek(messageHead)
	if err != nil {
		return 0, nil, err
	}
	size := 1 + int(binary.BigEndian.Uint32(head[1:]))
	var msg []byte
	if size <= in.Size() {
		msg, err = in.Peek(size)
		_, _ = in.Discard(len(msg)) // What was peeked at is in the buffer.
	} else {
		msg = make([]byte, size)
		_, err = io.ReadFull(in, msg)
	}
	if err != nil {
		return 0, nil, err
	}
	return msg[0], msg[messageHead:], nil
}
