package replacement

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// summaryKey marks the snapshots of a target that only record a commit to a replacement.
const summaryKey = "dlc-connect.replacement"

// Catalog is a commit.Catalog that holds one replacement. A commit to it is a commit of its Record to the target.
//
// A replacement may be taken away, as when its target is dropped or a newer process starts another. It can then never be
// swapped in, but the rows on their way to it must come to an end. So it goes on in memory, empty.
type Catalog struct {
	target *commit.Committer
	policy fault.Policy
	// start is the record as the load found it.
	start *Record
	// suspect says that a file could not be found.
	suspect atomic.Bool

	mu sync.Mutex
	// inMemory is nil until the replacement has been taken away.
	inMemory *lake.Table
}

// NewCatalog returns the catalog of a replacement whose load has begun.
func NewCatalog(target *commit.Committer, r *Record, policy fault.Policy) *Catalog {
	return &Catalog{target: target, policy: policy, start: r}
}

var errGone = fmt.Errorf("%w: the replacement is gone", commit.ErrAbandon)

// record returns the replacement's record in a version of the target, or errGone.
func (c *Catalog) record(target *commit.View) (*Record, error) {
	r, err := parse(target, c.start.key)
	if err == nil && r.ID != c.start.ID {
		return nil, errGone
	}
	return r, err
}

// Load implements commit.Catalog.
func (c *Catalog) Load(ctx context.Context, _ lake.Name) (*lake.Table, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inMemory != nil {
		return c.inMemory, nil
	}
	target, err := c.target.Refresh(ctx)
	if err == nil && c.suspect.Load() {
		target, err = c.emptyIfLost(ctx)
	}
	var t *lake.Table
	if err == nil {
		t, err = c.tableIn(target)
	}
	if errors.Is(err, errGone) || errors.Is(err, lake.ErrNoTable) {
		return c.leave()
	}
	return t, err
}

func (c *Catalog) tableIn(target *commit.View) (*lake.Table, error) {
	r, err := c.record(target)
	if err != nil {
		return nil, err
	}
	t, err := r.Table(target)
	if err == nil {
		t.Store = watchedStore{t.Store, &c.suspect}
	}
	return t, err
}

// leave moves the replacement to memory. It is given the target's ledger, which shows an older process that it is one.
func (c *Catalog) leave() (*lake.Table, error) {
	target := c.target.View()
	empty := Record{key: c.start.key, Schema: c.start.Schema, Properties: c.start.Properties, Written: iceberg.Properties{}}
	for key, value := range target.Properties {
		if strings.HasPrefix(key, owners.StreamsPrefix) {
			empty.Written[key] = value
		}
	}
	t, err := empty.Table(target)
	if err == nil {
		c.inMemory = t
	}
	return t, err
}

// emptyIfLost marks a replacement that lacks a file, and empties it so that the writer has no more need of that.
func (c *Catalog) emptyIfLost(ctx context.Context) (*commit.View, error) {
	landed, err := c.target.Commit(ctx, c.policy, func(ctx context.Context, target *commit.View) (*commit.Change, error) {
		r, err := c.record(target)
		if err != nil {
			return nil, err
		}
		r.Lost = false
		if intact, err := r.Intact(ctx, target); intact || err != nil {
			return nil, err
		}
		change := &commit.Change{}
		change.Obsolete, err = r.Files(ctx, target)
		if err != nil {
			return nil, err
		}
		r.Lost, r.Snapshots = true, nil
		return change, save(r, target, change)
	})
	c.suspect.Store(err != nil)
	return landed.View, err
}

// Commit implements commit.Catalog.
func (c *Catalog) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inMemory != nil {
		next := *c.inMemory
		var err error
		next.Metadata, err = apply(next.Metadata, reqs, updates)
		if err != nil {
			return nil, conflict(base.Name, err)
		}
		c.inMemory = &next
		return c.inMemory, nil
	}
	landed, err := c.target.Commit(ctx, c.policy, func(_ context.Context, target *commit.View) (*commit.Change, error) {
		return c.plan(target, reqs, updates)
	})
	if err != nil {
		return nil, conflict(base.Name, err)
	}
	t, err := c.tableIn(landed.View)
	return t, conflict(base.Name, err)
}

// conflict has the writer load the replacement again if its commit no longer applies.
func conflict(name lake.Name, err error) error {
	if errors.Is(err, commit.ErrAbandon) || errors.Is(err, lake.ErrNoTable) {
		return fmt.Errorf("%w: the replacement of %s has changed", fault.ErrConflict, name)
	}
	return err
}

func apply(meta table.Metadata, reqs []table.Requirement, updates []table.Update) (table.Metadata, error) {
	for _, req := range reqs {
		if err := req.Validate(meta); err != nil {
			return nil, fmt.Errorf("%w: %w", commit.ErrAbandon, err)
		}
	}
	return table.UpdateTableMetadata(meta, updates, "")
}

// plan turns a commit to the replacement into one to the target.
func (c *Catalog) plan(target *commit.View, reqs []table.Requirement, updates []table.Update) (*commit.Change, error) {
	r, err := c.record(target)
	if err != nil {
		return nil, err
	}
	before, err := r.View(target)
	if err != nil {
		return nil, err
	}
	after, err := apply(before.Metadata, reqs, updates)
	if err != nil {
		return nil, err
	}
	change := &commit.Change{}
	switch s := after.CurrentSchema(); {
	case s.ID == before.Schema.ID:
	case r.Schema != nil:
		r.Schema = s
	default:
		change = schema.Replace(target.Metadata, s.Fields(), s.IdentifierFieldIDs)
	}
	if after.Version() > before.Metadata.Version() {
		change.Updates = append(change.Updates, table.NewUpgradeFormatVersionUpdate(after.Version()))
	}
	r.Snapshots = after.Snapshots()
	r.Written = merged(r.Written, nil)
	for key, value := range after.Properties() {
		if value != before.Properties[key] {
			r.Written[key] = value
		}
	}
	return change, save(r, target, change)
}

// save is Record.Save, on the condition that the record is still as target has it. A REST catalog pins no property,
// so there the commit makes a snapshot.
func save(r *Record, target *commit.View, c *commit.Change) error {
	if target.ServerWritten {
		c.Replace, c.Summary = true, iceberg.Properties{summaryKey: r.ID}
	}
	return r.Save(target, c)
}

// watchedStore notes that a file which rows depend on is missing.
type watchedStore struct {
	lake.Store
	missing *atomic.Bool
}

func (s watchedStore) Get(ctx context.Context, uri string) ([]byte, error) {
	data, err := s.Store.Get(ctx, uri)
	s.note(uri, err)
	return data, err
}

func (s watchedStore) Open(ctx context.Context, uri string, size int64) (lake.File, error) {
	f, err := s.Store.Open(ctx, uri, size)
	s.note(uri, err)
	return f, err
}

func (s watchedStore) note(uri string, err error) {
	if errors.Is(err, fs.ErrNotExist) && !strings.HasSuffix(uri, commit.PauseFile) {
		s.missing.Store(true)
	}
}
