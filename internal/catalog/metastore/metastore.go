// Package metastore commits to catalogs that follow Hive's model, as a Hive metastore and DLC do:
// the pointer is one of a table's parameters, and a lock stands in for compare-and-swap.
// Start at Registry.write, which every change goes through.
package metastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/remote"
)

// Client makes one metastore's requests. The names it is given are in lower case.
type Client interface {
	Locker
	// Describe returns lake.ErrNoTable for a missing table or database.
	Describe(ctx context.Context, name lake.Name) (*Entry, error)
	// Create returns an Unsettled error if it cannot tell whether the table was made.
	Create(ctx context.Context, name lake.Name, e *Entry) error
	// Drop leaves the files, and has the same error.
	Drop(ctx context.Context, name lake.Name) error
	// Tables returns the entries of a database by name, and none for one that is missing.
	Tables(ctx context.Context, database string) (map[string]*Entry, error)
	Databases(ctx context.Context) ([]string, error)

	// Locate, Prepare and Close are as in pointer.Registry.
	Locate(ctx context.Context, name lake.Name) (string, error)
	Prepare(ctx context.Context, name lake.Name, def lake.Definition) error
	Close() error
}

// Unsettled is the error of a write that may have taken effect, or may do so within some time.
type Unsettled struct {
	Err    error
	Within time.Duration
}

func (u *Unsettled) Error() string { return u.Err.Error() }
func (u *Unsettled) Unwrap() error { return u.Err }

// Timing holds the waits of the commit protocol.
type Timing struct {
	// Acquire limits the wait for a lock, and Heartbeat is the time between signs of life while it is held.
	Acquire, Heartbeat time.Duration
	// Settle is the longest that a request with no reply is taken to be under way.
	Settle time.Duration
	// Trust is how long a lock that was seen to be ours is taken to stand without asking again.
	Trust time.Duration
}

// maxLocks bounds the tables locked at once, so that a rate limit on requests cannot starve the heartbeats.
const maxLocks = 32

// Registry is a pointer.Registry on a metastore. Names ignore letter case, as they do in Hive.
type Registry struct {
	client Client
	timing Timing
	log    *slog.Logger
	// slots holds a token for each lock that is taken or waited for.
	slots chan struct{}
	// unreleased maps the id of each lock that could not be given up to its table's name.
	unreleased sync.Map
	// unlocks says that a lock has been given up, so the account may do that.
	unlocks atomic.Bool
}

// New returns a registry that owns client.
func New(client Client, timing Timing, log *slog.Logger) *Registry {
	return &Registry{client: client, timing: timing, log: log, slots: make(chan struct{}, maxLocks)}
}

// Fold returns a name as a metastore keeps it, in lower case.
func Fold(name lake.Name) lake.Name {
	return lake.Name{Namespace: strings.ToLower(name.Namespace), Table: strings.ToLower(name.Table)}
}

// Lookup implements pointer.Registry.
func (r *Registry) Lookup(ctx context.Context, name lake.Name) (pointer.Entry, error) {
	e, err := r.client.Describe(ctx, Fold(name))
	if err != nil {
		return pointer.Entry{}, err
	}
	if kind := e.otherKind(); kind != "" {
		return pointer.Entry{}, lake.NotIceberg(name, kind)
	}
	return pointer.Entry{MetadataLocation: e.Parameters[MetadataLocation], Parameters: e.Parameters}, nil
}

// Locate implements pointer.Registry.
func (r *Registry) Locate(ctx context.Context, name lake.Name) (string, error) {
	return r.client.Locate(ctx, Fold(name))
}

// databaseFinder is a Client whose databases must be created by one writer at a time. When two create the same one in a
// Hive metastore, the loser removes its folder, with the files of the table that the winner has put there since.
type databaseFinder interface {
	HasDatabase(ctx context.Context, name string) (bool, error)
}

// Prepare implements pointer.Registry.
func (r *Registry) Prepare(ctx context.Context, name lake.Name, def lake.Definition) error {
	name = Fold(name)
	if finder, ok := r.client.(databaseFinder); ok {
		exists, err := finder.HasDatabase(ctx, name.Namespace)
		if exists || err != nil {
			return err
		}
		l, err := r.lock(ctx, lake.Name{Namespace: name.Namespace, Table: "dlc_connect_create"})
		if err != nil {
			return fmt.Errorf("lock the new database: %w", err)
		}
		defer l.releaseAfterWrite(ctx)
	}
	return r.client.Prepare(ctx, name, def)
}

// Insert implements pointer.Registry. It looks under the lock instead of relying on how a duplicate is refused.
func (r *Registry) Insert(ctx context.Context, t *lake.Table) error {
	name := Fold(t.Name)
	return r.write(ctx, name, t.MetadataLocation, func(ctx context.Context) (request, error) {
		switch _, err := r.client.Describe(ctx, name); {
		case err == nil:
			return nil, lake.ErrExists
		case !errors.Is(err, lake.ErrNoTable):
			return nil, err
		}
		e := newEntry(t)
		t.Parameters = e.Parameters
		return func(ctx context.Context) error { return r.client.Create(ctx, name, e) }, nil
	})
}

// Swap implements pointer.Registry.
func (r *Registry) Swap(ctx context.Context, base, next *lake.Table) error {
	return r.write(ctx, Fold(base.Name), next.MetadataLocation, func(ctx context.Context) (request, error) {
		e, err := r.client.Describe(ctx, Fold(base.Name))
		if errors.Is(err, lake.ErrNoTable) || (err == nil && e.Parameters[MetadataLocation] != base.MetadataLocation) {
			return nil, fault.ErrConflict
		}
		if err != nil {
			return nil, err
		}
		e.advance(base, next)
		next.Parameters = maps.Clone(e.Parameters)
		return e.Alter, nil
	})
}

// Delete implements pointer.Registry.
func (r *Registry) Delete(ctx context.Context, name lake.Name) error {
	name = Fold(name)
	return r.write(ctx, name, "", func(ctx context.Context) (request, error) {
		_, err := r.Lookup(ctx, name)
		return func(ctx context.Context) error { return r.client.Drop(ctx, name) }, err
	})
}

// request sends one change to the metastore.
type request = func(context.Context) error

// write takes the table's lock, lets plan read the entry and choose the request that points it at next,
// makes sure that the lock still stands, and sends the request. An empty next is no table at all.
func (r *Registry) write(ctx context.Context, name lake.Name, next string, plan func(context.Context) (request, error)) error {
	l, err := r.lock(ctx, name)
	if err != nil {
		return fmt.Errorf("lock: %w", err)
	}
	defer l.releaseAfterWrite(ctx)
	send, err := plan(ctx)
	if err != nil {
		return err
	}
	// A throttled write had no effect, but the lock can lapse while we wait to repeat it.
	err = remote.RetryIf(ctx, func(err error) bool { return errors.Is(err, ErrThrottled) }, func(ctx context.Context) error {
		if err := l.confirm(ctx); err != nil {
			return fmt.Errorf("confirm lock: %w", err)
		}
		return send(context.WithoutCancel(ctx)) // Cutting it off would only make its outcome unknown.
	})
	if unsettled, ok := errors.AsType[*Unsettled](err); ok {
		return r.settle(ctx, l, next, unsettled)
	}
	return err
}

// ErrThrottled marks a write that the server turned away unread.
var ErrThrottled = errors.New("throttled")

// settle keeps the lock until a write has been seen to land or no longer can. Were the lock given up at once:
//  1. our write is held up on the way, and we time out;
//  2. another commit, maybe our own next, takes the lock and lands;
//  3. our write arrives and, having no condition, puts the pointer back, so that commit's rows are lost.
func (r *Registry) settle(ctx context.Context, l *lock, next string, u *Unsettled) error {
	patience := min(u.Within, r.timing.Settle)
	deadline := time.Now().Add(patience)
	r.log.Warn(fmt.Sprintf("A commit to %s got no clear answer, so the table is held for up to %s in case it still lands: %v", l.name, patience, u))
	for poll := 0; ; poll++ {
		last := !time.Now().Before(deadline)
		e, err := r.client.Describe(ctx, l.name)
		if (err == nil && e.Parameters[MetadataLocation] == next) || (errors.Is(err, lake.ErrNoTable) && next == "") {
			return nil
		}
		if last {
			return u.Err
		}
		if fault.Sleep(ctx, min(polls.After(poll), time.Until(deadline))) != nil {
			l.abandoned = true
			return u.Err
		}
	}
}

// List implements pointer.Registry.
func (r *Registry) List(ctx context.Context, namespace string) (names []lake.Name, err error) {
	databases := []string{strings.ToLower(namespace)}
	if namespace == "" {
		databases, err = r.client.Databases(ctx)
		if err != nil {
			return nil, err
		}
	}
	for _, database := range databases {
		entries, err := r.client.Tables(ctx, database)
		if err != nil {
			return nil, err
		}
		for table, e := range entries {
			if e.otherKind() == "" {
				names = append(names, lake.Name{Namespace: database, Table: table})
			}
		}
	}
	return names, nil
}

// Close implements pointer.Registry.
func (r *Registry) Close() error { return r.client.Close() }
