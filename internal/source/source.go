package source

import (
	"context"
	"crypto/tls"
	"log/slog"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
)

// Settings is the configuration that every database input has.
type Settings struct {
	DSN string
	// TLS is nil unless the `tls` field enables it. The DSN's own options then apply.
	TLS    *tls.Config
	Tables Selection
	// Snapshot says whether the rows that tables already hold are loaded. When it is false no table is
	// ever loaded, and the feed fails a schema change that needs a reload.
	Snapshot bool
	// SnapshotRate is how many rows a second all loads together may read. Zero is no limit. The feed enforces it.
	SnapshotRate int
	// Pipeline is the pipeline's id. It is also the Server of every change.Table that the source names.
	Pipeline string
	Log      *slog.Logger
}

// Source is one database server. Making one opens no connection, and each call closes what it opens.
type Source interface {
	Reader
	Inspector
	Scanner
	Recognizer
}

// Reader turns a database into changes.
type Reader interface {
	// Run reads on from state, which is nil the first time, until ctx ends, feed returns an error, or the
	// connection fails. It makes no call to feed after it returns. Unless the error is a fault.Refusal, Run is
	// called again after a pause, with the state of its last checkpoint.
	Run(ctx context.Context, state []byte, feed Feed) error
}

// DropJudge is a Reader whose log may lack old rows.
type DropJudge interface {
	// Dropped is told of a delete, or of an update that was sent with no old row, which missed an upsert table or came
	// to it under another key. It returns a fault.Refusal if the stored row may therefore be wrong.
	Dropped(shape *change.Shape, op change.Op, row []byte) error
}

// Inspector serves the `check` command. It changes nothing on the server.
type Inspector interface {
	// Check tests the connection, the server's settings and the account's privileges.
	Check(ctx context.Context) []check.Finding
	// Tables describes the selected tables as they are now, sorted by name.
	Tables(ctx context.Context) ([]*change.Shape, error)
}

// Scanner serves the `verify` command. Rows are spelled as a load spells them, and are valid only during visit.
type Scanner interface {
	// Scan visits each row of a table that Tables described, in any order and in bounded memory.
	Scan(ctx context.Context, shape *change.Shape, visit func(row []byte) error) error
	// Lookup visits the rows that now have the given keys. Each is a JSON object of the same columns.
	Lookup(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) error
	// Now notes the end of the server's log. Its result tells whether a reader's state has got that far,
	// with no load unfinished.
	Now(ctx context.Context) (reached func(state []byte) (bool, error), err error)
}

// Rereader is a Reader that serves repairs. It is called while Run is, on another goroutine.
type Rereader interface {
	// Reread is Scanner.Lookup from a snapshot that sees every transaction which Run has begun to read. Its result tells
	// whether a checkpoint's state is past every transaction that the rows reflect.
	Reread(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) (passed func(state []byte) (bool, error), err error)
}
