package postgres

import (
	"bufio"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	readBuffer = 256 << 10
	// serverBuffer is how much of a long result the server sends at a time.
	serverBuffer = 8 << 10
	// After a read of less than gatherSize, the next waits for gatherTime.
	gatherSize = 32 << 10
	gatherTime = time.Millisecond
)

// gatherer lets the server's small writes gather in the socket. The server sends each row of the log by itself, and
// waking a reader for each costs both sides more than the row does.
type gatherer struct {
	socket io.Reader
	// least is the smallest read after which more is expected.
	least int
	next  time.Time
}

func gathering(least int) pgconn.BuildFrontendFunc {
	return func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(&gatherer{socket: r, least: least}, readBuffer), w)
	}
}

func (g *gatherer) Read(p []byte) (int, error) {
	time.Sleep(time.Until(g.next))
	n, err := g.socket.Read(p)
	if n >= g.least && n < gatherSize {
		g.next = time.Now().Add(gatherTime)
	}
	return n, err
}
