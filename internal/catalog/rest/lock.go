package rest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

const (
	// lockDir and the ending of its files are among the few names that SeaweedFS allows in a table.
	lockDir    = "data/dlc-connect-lock"
	lockSuffix = ".avro"
	// lockLease is how long a lock file may go unrenewed before its writer counts as dead.
	lockLease = 10 * time.Second
	// settleProperty is how long, in milliseconds, a commit that got no reply may still be on its way.
	settleProperty = "commit.settle-timeout-ms"
	defaultSettle  = 5000
)

var lockPolls = fault.Backoff{Initial: 5 * time.Millisecond, Max: 200 * time.Millisecond}

// underLock sends a commit while no other dlc-connect sends one to the table, for servers that can lose one of two.
func underLock(ctx context.Context, s *server, base *lake.Table, send func() error) error {
	l := &lock{store: base.Store, dir: lake.Join(base.Metadata.Location(), lockDir), rivals: map[string]sighting{}}
	defer l.release(ctx)
	if err := l.acquire(ctx); err != nil {
		return fmt.Errorf("lock the table: %w", err)
	}
	defer l.keep(ctx)()
	err := send()
	if err != nil && !fault.IsRefusal(err) && !remote.Unsent(err) {
		settle(context.WithoutCancel(ctx), s, base)
	}
	return err
}

// settle waits until an unanswered commit has landed or no longer can, so that the next one does not overlap it.
func settle(ctx context.Context, s *server, base *lake.Table) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.properties.GetInt(settleProperty, defaultSettle))*time.Millisecond)
	defer cancel()
	for fault.Sleep(ctx, 50*time.Millisecond) == nil {
		var now tableReply
		if s.client.get(ctx, s.tableURL(base.Name), &now) == nil && now.MetadataLocation != base.MetadataLocation {
			return
		}
	}
}

// lock is a lock made of files, which needs no conditional write. To take it, a writer:
//  1. stores a file of its own in the lock's directory;
//  2. lists the directory, and has the lock if it finds no other live file;
//  3. otherwise removes its file, waits until the directory is empty, and starts again.
//
// Of two writers that try at once, at least one sees the other's file.
type lock struct {
	store lake.Store
	dir   string
	// uri is our file. Each try has a new one, so that a request that arrives late cannot remove a later try's.
	uri    string
	rivals map[string]sighting
}

// sighting is when, by our own clock, another writer's file was first seen with this time of modification.
type sighting struct{ modified, since time.Time }

func (l *lock) acquire(ctx context.Context) error {
	waits := 0
	for {
		l.uri = lake.Join(l.dir, rand.Text()+lockSuffix)
		if err := l.store.Put(ctx, l.uri, nil); err != nil {
			return err
		}
		taken, err := l.taken(ctx)
		if err != nil || !taken {
			return err
		}
		l.release(ctx)
		for taken {
			if err := fault.Sleep(ctx, lockPolls.After(waits)); err != nil {
				return err
			}
			waits++
			taken, err = l.taken(ctx)
			if err != nil {
				return err
			}
		}
	}
}

// taken reports whether a live writer other than us has a file, and removes those of dead ones.
func (l *lock) taken(ctx context.Context) (taken bool, err error) {
	var dead []string
	err = l.store.List(ctx, l.dir, func(o lake.Object) error {
		if o.URI == l.uri {
			return nil
		}
		seen, known := l.rivals[o.URI]
		if !known || !seen.modified.Equal(o.Modified) {
			seen = sighting{modified: o.Modified, since: time.Now()}
			l.rivals[o.URI] = seen
		}
		if time.Since(seen.since) > lockLease {
			dead = append(dead, o.URI)
		} else {
			taken = true
		}
		return nil
	})
	return taken, errors.Join(err, l.store.Remove(ctx, dead...))
}

// keep renews the lock until the function that it returns is called.
func (l *lock) keep(ctx context.Context) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for fault.Sleep(waiting, lockLease/5) == nil {
			_ = l.store.Put(ctx, l.uri, nil) // The lease outlasts a few failures.
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}

func (l *lock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockLease)
	defer cancel()
	_ = l.store.Remove(ctx, l.uri) // Left behind, it lapses.
}
