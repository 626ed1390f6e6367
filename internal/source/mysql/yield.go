package mysql

import (
	"context"
	"errors"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/spool"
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

// readUnblocking passes the rows of read to visit. Where a query locks writers out the rows are spooled first, so that
// writers wait for the query alone and never for the output.
func readUnblocking(table server.Description, read func(blockVisitor) error, visit blockVisitor) error {
	if table.Transactional {
		return read(visit)
	}
	var blocks spool.Spool[byte]
	defer blocks.Reset()
	var counts []int
	err := read(func(block typed.Block, rows int) error {
		counts = append(counts, rows)
		return blocks.Add(0, block)
	})
	if err != nil {
		return err
	}
	return blocks.Each(func(_ byte, block []byte) error {
		rows := counts[0]
		counts = counts[1:]
		return visit(slices.Clone(block), rows)
	})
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
