package metastore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// ErrLockLost is for a lock that has expired or was aborted.
var ErrLockLost = errors.New("the lock has expired")

// Locker takes exclusive locks on tables.
type Locker interface {
	// Lock joins the queue for a table, and reports whether the lock is ours already.
	Lock(ctx context.Context, name lake.Name) (id int64, acquired bool, err error)
	// CheckLock reports whether the lock is ours, or returns ErrLockLost.
	CheckLock(ctx context.Context, name lake.Name, id int64) (acquired bool, err error)
	Heartbeat(ctx context.Context, id int64) error
	// Unlock succeeds for a lock that is already gone. Its error is an UnlockDenied if the account may not unlock.
	Unlock(ctx context.Context, id int64) error
}

// longWait is how long a wait for a lock lasts before it is logged.
const longWait = 15 * time.Second

// polls paces the questions whether a lock is ours yet, or a write has landed.
var polls = fault.Backoff{Initial: 20 * time.Millisecond, Max: time.Second}

// lock is our place in a table's queue, which heartbeats keep until release.
type lock struct {
	*Registry
	name lake.Name
	id   int64
	stop context.CancelFunc
	// seen is when the last request was started that found the lock to be ours.
	seen time.Time
	// abandoned leaves the lock to expire, because a write that it covers may still land.
	abandoned bool
}

// lock waits until a table's lock is ours. The caller must release it.
func (r *Registry) lock(ctx context.Context, name lake.Name) (*lock, error) {
	leftover := r.releaseLeftovers(ctx, name)
	if isDenied(leftover) {
		return nil, leftover
	}
	l, acquired, err := r.enqueue(ctx, name)
	if err == nil && !acquired && leftover == nil && !r.unlocks.Load() {
		// The lock ahead may be that of an earlier run which was not allowed to unlock. Giving up our place
		// shows that at once, where waiting would take minutes and blame another writer.
		leftover = l.release(ctx)
		if isDenied(leftover) {
			return nil, leftover
		}
		l, acquired, err = r.enqueue(ctx, name)
	}
	if err != nil || acquired {
		return l, err
	}
	if err := l.await(ctx, leftover); err != nil {
		_ = l.release(ctx) // The next lock on the table reports it.
		return nil, err
	}
	return l, nil
}

// enqueue joins a table's queue, and starts the heartbeats that keep our place.
func (r *Registry) enqueue(ctx context.Context, name lake.Name) (l *lock, acquired bool, err error) {
	select {
	case r.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	asked := time.Now()
	// A request that is cut off could leave a lock whose id nobody knows.
	id, acquired, err := r.client.Lock(context.WithoutCancel(ctx), name)
	if err != nil {
		<-r.slots
		return nil, false, err
	}
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	l = &lock{Registry: r, name: name, id: id, stop: stop, seen: asked}
	go l.beat(beating)
	return l, acquired, nil
}

// beat ignores failures: confirm finds out whether they cost us the lock.
func (l *lock) beat(ctx context.Context) {
	for fault.Sleep(ctx, l.timing.Heartbeat) == nil {
		_ = l.client.Heartbeat(ctx, l.id)
	}
}

// await waits for the lock. leftover, if set, says why an earlier one of ours may be in its way.
func (l *lock) await(ctx context.Context, leftover error) error {
	deadline := time.Now().Add(l.timing.Acquire)
	warning := fmt.Sprintf("Waiting for another writer's lock on %s", l.name)
	if leftover != nil {
		warning = fmt.Sprintf("Waiting, since %v", leftover)
	}
	defer time.AfterFunc(longWait, func() { l.log.Warn(warning) }).Stop()
	for poll := 0; time.Now().Before(deadline); poll++ {
		if err := fault.Sleep(ctx, polls.After(poll)); err != nil {
			return err
		}
		if leftover != nil {
			leftover = l.releaseLeftovers(ctx, l.name)
		}
		if acquired, err := l.check(ctx); acquired || err != nil {
			return err
		}
	}
	if leftover != nil {
		return leftover
	}
	return fmt.Errorf("another writer has held the table's lock for %s; one that has died holds it until the catalog expires it",
		l.timing.Acquire)
}

func (l *lock) check(ctx context.Context) (acquired bool, err error) {
	asked := time.Now()
	acquired, err = l.client.CheckLock(ctx, l.name, l.id)
	if acquired {
		l.seen = asked
	}
	return acquired, err
}

// confirm returns nil if the lock is still ours. It asks the metastore only once Timing.Trust has passed.
func (l *lock) confirm(ctx context.Context) error {
	// The wall clock goes on while a machine is suspended, and the monotonic one is never set back.
	if max(time.Since(l.seen), time.Since(l.seen.Round(0))) < l.timing.Trust {
		return nil
	}
	acquired, err := l.check(ctx)
	if err == nil && !acquired {
		return ErrLockLost
	}
	return err
}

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
	name = Fold(name)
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
