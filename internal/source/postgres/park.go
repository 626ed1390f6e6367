package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
)

// This file sets aside a table that cannot be read, so that the others go on.

// maxRest bounds the pause between tries of a table whose loads keep failing part of the way through.
const maxRest = 10 * time.Minute

// rest is when a parked table is tried next, and how long the pause before that is.
type rest struct {
	until time.Time
	pause time.Duration
}

// isUnreadable reports whether the server refuses one table's rows: for want of a right, or because a value is damaged or
// has no form in UTF-8.
func isUnreadable(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(refusal.Code, classBadData) || hasCode(err, codeDenied, codeCorrupted))
}

// park drops a table's changes until it can be loaded afresh. It returns the cause if no load can make up for them.
func (c *catalog) park(oid uint32, cause error) error {
	if c.bindings[oid].handling.Audit && c.state.Tables[oid].Loaded {
		return classify(cause)
	}
	pause := load.RetryParked
	if a := c.attempts[oid]; a != nil && a.begun {
		pause = min(max(2*c.rests[oid].pause, pause), maxRest)
	}
	c.rests[oid] = rest{time.Now().Add(pause), pause}
	c.abandon(oid)
	if err := c.feed.Park(c.bindings[oid].shape.Table, classify(cause)); err != nil || c.state.Tables[oid].Parked {
		return err
	}
	c.reload(oid)
	c.state.edit(oid, func(t *table) { t.Parked = true })
	if c.state.LSN != 0 { // No state is saved before the slot is made.
		c.feed.Checkpoint(c.checkpoint())
	}
	return nil
}

// resting reports whether a table was parked too recently to be tried again.
func (c *catalog) resting(oid uint32) bool {
	return c.state.Tables[oid].Parked && time.Now().Before(c.rests[oid].until)
}

// unpark announces a table that can be read again. A later poll has it loaded.
func (c *catalog) unpark(ctx context.Context, oid uint32) error {
	l := c.bindings[oid].layout
	handling, err := c.feed.Announce(ctx, l.shape)
	if err == nil {
		c.bind(oid, l, handling)
		c.feed.Checkpoint(c.checkpoint())
	}
	return err
}
