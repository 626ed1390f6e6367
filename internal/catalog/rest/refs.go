package rest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// expiry is a commit that removes snapshots.
type expiry struct {
	base      *lake.Table
	snapshots []int64
}

func (e *expiry) landedIn(meta table.Metadata) bool {
	return !slices.ContainsFunc(e.snapshots, func(id int64) bool { return meta.SnapshotByID(id) != nil })
}

// restoreRefs puts back the tags and branches that an expiry has taken. No requirement of the protocol prevents this:
//  1. we read the table and choose a snapshot that nothing names;
//  2. another engine tags it;
//  3. the server removes the snapshot, and the tag with it.
//
// Callers delete the snapshot's files once they see it gone, so no version of the table reaches them before this has run.
func (c *Catalog) restoreRefs(ctx context.Context, t *lake.Table) (*lake.Table, error) {
	pending, _ := c.expiries.Load(t.Name)
	e, _ := pending.(*expiry)
	if e == nil || !e.landedIn(t.Metadata) {
		return t, nil
	}
	before, err := e.versionBefore(ctx, t)
	if err != nil {
		return nil, fmt.Errorf("look for tags made while snapshots expired: %w", err)
	}
	if reqs, updates := e.restoration(before, t.Metadata); len(updates) > 0 {
		t, err = c.commit(ctx, t, reqs, updates)
		if errors.Is(err, fault.ErrConflict) {
			err = errors.New(err.Error()) // To callers, ErrConflict would say that the expiry itself did not land.
		}
		if err != nil {
			return nil, fmt.Errorf("restore a tag made while snapshots expired: %w", err)
		}
	}
	c.expiries.CompareAndDelete(t.Name, e)
	return t, nil
}

// versionBefore returns the metadata to which the server applied the expiry. Nearly always that is the base,
// and nothing is read.
func (e *expiry) versionBefore(ctx context.Context, t *lake.Table) (table.Metadata, error) {
	if t.Metadata.TableUUID() != e.base.Metadata.TableUUID() {
		return e.base.Metadata, nil
	}
	for _, entry := range slices.Backward(slices.Collect(t.Metadata.PreviousFiles())) {
		if entry.MetadataFile == e.base.MetadataLocation {
			break
		}
		meta, err := pointer.ReadMetadata(ctx, t.Store, entry.MetadataFile)
		if errors.Is(err, fs.ErrNotExist) || fault.IsRefusal(err) {
			break // The server does not show its older versions.
		}
		if err != nil || !e.landedIn(meta) {
			return meta, err
		}
	}
	return e.base.Metadata, nil
}

// restoration adds again the expired snapshots that refs came to name, and those refs. A snapshot keeps its id and
// its files, but servers take it only with a new sequence number and time.
func (e *expiry) restoration(before, now table.Metadata) (reqs []table.Requirement, updates []table.Update) {
	known, standing := maps.Collect(e.base.Metadata.Refs()), maps.Collect(now.Refs())
	sequence, added := now.LastSequenceNumber(), map[int64]bool{}
	for name, ref := range before.Refs() {
		_, remade := standing[name]
		if remade || known[name].SnapshotID == ref.SnapshotID || !slices.Contains(e.snapshots, ref.SnapshotID) {
			continue
		}
		if !added[ref.SnapshotID] {
			added[ref.SnapshotID] = true
			snapshot := *before.SnapshotByID(ref.SnapshotID)
			snapshot.TimestampMs = max(time.Now().UnixMilli(), now.LastUpdatedMillis())
			if now.Version() > 1 {
				sequence++
				snapshot.SequenceNumber = sequence
			}
			updates = append(updates, table.NewAddSnapshotUpdate(&snapshot))
		}
		reqs = append(reqs, table.AssertRefSnapshotID(name, nil))
		updates = append(updates, table.NewSetSnapshotRefUpdate(name, ref.SnapshotID, ref.SnapshotRefType,
			orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep)))
	}
	if head := now.CurrentSnapshot(); head != nil {
		// The sequence numbers are free only while the main branch stands still.
		reqs = append(reqs, table.AssertRefSnapshotID(table.MainBranch, &head.SnapshotID))
	}
	return reqs, updates
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
