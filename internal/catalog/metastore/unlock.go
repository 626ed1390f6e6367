package metastore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// unlockTimeout is short because it also holds up a stop.
const unlockTimeout = 10 * time.Second

// UnlockDenied says that the account may not unlock, so that each lock it takes stays until the catalog expires it.
type UnlockDenied struct{ Err error }

func (d *UnlockDenied) Error() string { return d.Err.Error() }
func (d *UnlockDenied) Unwrap() error { return d.Err }

func isDenied(err error) bool {
	_, ok := errors.AsType[*UnlockDenied](err)
	return ok
}

// release gives up the lock, or the place in the queue.
func (l *lock) release(ctx context.Context) error {
	l.stop()
	defer func() { <-l.slots }()
	if l.abandoned {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	return l.unlock(ctx, l.name, l.id)
}

// releaseAfterWrite logs a denial, since the write stands and there may be no later one to report it.
func (l *lock) releaseAfterWrite(ctx context.Context) {
	if err := l.release(ctx); isDenied(err) {
		l.log.Error(fmt.Sprintf("No one can commit to the table for now, since %v", err))
	}
}

// unlock remembers a lock that it could not give up.
func (r *Registry) unlock(ctx context.Context, name lake.Name, id int64) error {
	if err := r.client.Unlock(ctx, id); err != nil {
		r.unreleased.Store(id, name)
		return fmt.Errorf("our own lock on %s cannot be released: %w", name, err)
	}
	r.unreleased.Delete(id)
	r.unlocks.Store(true)
	return nil
}

// releaseLeftovers tries again to give up our earlier locks on a table.
func (r *Registry) releaseLeftovers(ctx context.Context, name lake.Name) (err error) {
	for id, locked := range r.unreleased.Range {
		if locked == name {
			if failure := r.unlock(ctx, name, id.(int64)); failure != nil {
				err = failure
			}
		}
	}
	return err
}

// TryLock takes a place in a table's queue and gives it up, which shows whether this account may lock. It first
// does so under a name that nobody writes to, since a lock that cannot be given up would keep the table's writers out.
func (r *Registry) TryLock(ctx context.Context, name lake.Name) error {
	name = fold(name)
	// An account may be confined to its own tables, so only a failure to unlock counts here.
	if id, _, err := r.client.Lock(ctx, lake.Name{Namespace: name.Namespace, Table: "dlc_connect_check"}); err == nil {
		if err := r.client.Unlock(ctx, id); err != nil {
			return err
		}
	}
	id, _, err := r.client.Lock(ctx, name)
	if err != nil {
		return err
	}
	return r.client.Unlock(ctx, id)
}
