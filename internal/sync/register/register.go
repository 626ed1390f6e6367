// Package register keeps one small value in the lake, which processes can compare and swap.
//
// The value is the summary of the only snapshot of a table that has no rows. Every catalog can commit a snapshot on the
// condition that the last one still stands, which is not so for a table property. Expiry spares a current snapshot.
package register

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// PipelineKey is the table property that holds the id of a register's pipeline.
const PipelineKey = "dlc-connect.pipeline"

// Definition describes the table of one of a pipeline's registers.
func Definition(pipeline, comment string) lake.Definition {
	return lake.Definition{
		Schema: iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "unused", Type: iceberg.PrimitiveTypes.String}),
		Spec:   *iceberg.UnpartitionedSpec,
		Properties: iceberg.Properties{
			"format-version":                     "2",
			"comment":                            comment,
			PipelineKey:                          pipeline,
			table.MetadataPreviousVersionsMaxKey: "10",
			table.MetadataDeleteAfterCommitEnabledKey: "true",
		},
	}
}

// Load returns a register's table.
func Load(ctx context.Context, catalog lake.Catalog, name lake.Name) (*lake.Table, error) {
	t, err := catalog.Load(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		// Writers remove old metadata files, and may have overtaken a slow read.
		return catalog.Load(ctx, name)
	}
	return t, err
}

// Read returns the latest summary that has the key, below any snapshots that other programs have added, or nil.
func Read(t *lake.Table, key string) iceberg.Properties {
	snapshot := t.Metadata.CurrentSnapshot()
	for snapshot != nil {
		if snapshot.Summary != nil && snapshot.Summary.Properties[key] != "" {
			return snapshot.Summary.Properties
		}
		if snapshot.ParentSnapshotID == nil {
			break
		}
		snapshot = t.Metadata.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	return nil
}

// Write replaces base's snapshots by one with the given summary. It returns nil with any error, which is
// fault.ErrConflict if another writer came first.
func Write(ctx context.Context, catalog lake.Catalog, base *lake.Table, summary iceberg.Properties) (*lake.Table, error) {
	meta := base.Metadata
	snapshot := &table.Snapshot{
		SnapshotID:  1 + rand.Int64N(math.MaxInt64), //nolint:gosec // An id, not a secret.
		TimestampMs: max(time.Now().UnixMilli(), meta.LastUpdatedMillis()),
		Summary:     &table.Summary{Operation: table.OpAppend, Properties: summary},
	}
	if meta.Version() > 1 {
		snapshot.SequenceNumber = meta.LastSequenceNumber() + 1
	}
	if current := meta.CurrentSnapshot(); current != nil {
		snapshot.ParentSnapshotID, snapshot.ManifestList = &current.SnapshotID, current.ManifestList
	} else if err := writeEmptyList(ctx, base, snapshot); err != nil {
		return nil, err
	}
	updates := []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0),
	}
	var old []int64
	for _, s := range meta.Snapshots() {
		old = append(old, s.SnapshotID)
	}
	if len(old) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(old, false))
	}
	next, err := catalog.Commit(ctx, base, []table.Requirement{
		table.AssertTableUUID(meta.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshot.ParentSnapshotID),
	}, updates)
	if err != nil {
		return nil, err
	}
	removeOldMetadata(ctx, base, next)
	return next, nil
}

// writeEmptyList gives the first snapshot the manifest list that all later ones share.
func writeEmptyList(ctx context.Context, t *lake.Table, s *table.Snapshot) error {
	var list bytes.Buffer
	if err := iceberg.WriteManifestList(t.Metadata.Version(), &list, s.SnapshotID, nil, &s.SequenceNumber, 0, nil); err != nil {
		return fmt.Errorf("encode a manifest list: %w", err)
	}
	// Table buckets take only names of the form that Iceberg's writers use.
	s.ManifestList = lake.Join(t.Metadata.Location(), "metadata", fmt.Sprintf("snap-%d-1-%s.avro", s.SnapshotID, uuid.New()))
	return t.Store.Put(ctx, s.ManifestList, list.Bytes())
}

// removeOldMetadata deletes the metadata files that a commit has dropped from the table's log.
func removeOldMetadata(ctx context.Context, base, next *lake.Table) {
	kept := map[string]bool{}
	for entry := range next.Metadata.PreviousFiles() {
		kept[entry.MetadataFile] = true
	}
	for entry := range base.Metadata.PreviousFiles() {
		if !kept[entry.MetadataFile] {
			_ = next.Store.Remove(ctx, entry.MetadataFile) // Left behind, it is only an orphan.
		}
	}
}
