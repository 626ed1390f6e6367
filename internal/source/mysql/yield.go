package mysql

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

var errContended = errors.New("another session is waiting to lock it")

// yielding calls read, and ends the context that it gives it if another session waits to lock the table. The
// connections that read the table must be cut then, and the error is errContended.
//
// A reader holds a shared lock on the table's definition for as long as its output takes. DDL waits for that
// lock, all of the application's statements wait behind the DDL, and they fail when their lock timeout passes.
func yielding(ctx context.Context, address server.Address, name sqlddl.Name, read func(contended context.Context) error) error {
	contended, end := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if address.AwaitContention(contended, name) {
			end(errContended)
		}
	}()
	err := read(contended)
	end(nil)
	<-done
	if err != nil && !isFeedError(err) && errors.Is(context.Cause(contended), errContended) {
		return errContended
	}
	return err
}

// readUnblocking passes the rows of read to visit. Where a query locks writers out they go through a file, so that
// writers wait for the query alone and never for the output.
func readUnblocking(table server.Description, read func(visit func(row []byte) error) error, visit func(row []byte) error) error {
	if table.Transactional {
		return read(visit)
	}
	file, err := os.CreateTemp("", "dlc-connect-rows-")
	if err != nil {
		return fmt.Errorf("set rows aside: %w", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	_ = os.Remove(file.Name()) // Where an open file can be removed, a crash then leaves nothing behind.

	// A row's JSON holds no line end.
	lines := bufio.NewWriter(file)
	err = read(func(row []byte) error {
		_, _ = lines.Write(row) // An error stays, and the next call returns it.
		return lines.WriteByte('\n')
	})
	if err == nil {
		err = lines.Flush()
	}
	if err != nil {
		return err
	}
	rows := bufio.NewScanner(io.NewSectionReader(file, 0, math.MaxInt64))
	rows.Buffer(nil, math.MaxInt)
	for rows.Scan() {
		if err := visit(rows.Bytes()); err != nil {
			return err
		}
	}
	return rows.Err()
}

// feedError marks an error of the feed, which ends the run whatever else has happened.
type feedError struct{ error }

func (e feedError) Unwrap() error { return e.error }

func fromFeed(err error) error {
	if err == nil {
		return nil
	}
	return feedError{err}
}

func isFeedError(err error) bool {
	_, is := errors.AsType[feedError](err)
	return is
}
