package metastore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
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

const (
	minPoll  = 20 * time.Millisecond
	maxPoll  = time.Second
	longWait = 15 * time.Second
)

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

func (r *Registry) lock(ctx context.Context, name lake.Name) (*lock, error) {
	stuck := r.releaseLeftovers(ctx, name)
	if isDenied(stuck) {
		return nil, stuck
	}
	l, acquired, err := r.enqueue(ctx, name)
	if err == nil && !acquired && stuck == nil && !r.unlocks.Load() {
		// The lock ahead may be that of an earlier run which was not allowed to unlock. Giving up our place
		// shows that at once, where waiting would take minutes and blame another writer.
		if stuck = l.release(ctx); isDenied(stuck) {
			return nil, stuck
		}
		l, acquired, err = r.enqueue(ctx, name)
	}
	if err != nil || acquired {
		return l, err
	}
	if err := l.await(ctx, stuck); err != nil {
		_ = l.release(ctx) // The next lock on the table reports it.
		return nil, err
	}
	return l, nil
}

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
	for remote.Sleep(ctx, l.timing.Heartbeat) == nil {
		_ = l.client.Heartbeat(ctx, l.id)
	}
}

// await waits for the lock. stuck, if set, says why an earlier one of ours may be in its way.
func (l *lock) await(ctx context.Context, stuck error) error {
	deadline := time.Now().Add(l.timing.Acquire)
	warning := fmt.Sprintf("Waiting for another writer's lock on %s", l.name)
	if stuck != nil {
		warning = fmt.Sprintf("Waiting, since %v", stuck)
	}
	defer time.AfterFunc(longWait, func() { l.log.Warn(warning) }).Stop()
	for wait := minPoll; time.Now().Before(deadline); wait = min(wait*3/2, maxPoll) {
		if err := remote.Sleep(ctx, wait); err != nil {
			return err
		}
		if stuck != nil {
			stuck = l.releaseLeftovers(ctx, l.name)
		}
		if acquired, err := l.check(ctx); acquired || err != nil {
			return err
		}
	}
	if stuck != nil {
		return stuck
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
