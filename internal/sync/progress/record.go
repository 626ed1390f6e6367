package progress

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// The keys of a progress table's snapshot summary.
const (
	versionKey = "dlc-connect.progress.version"
	epochKey   = "dlc-connect.progress.epoch"
	stateKey   = "dlc-connect.progress.state"
)

// record is what a progress table holds. The zero value is that of a new table.
type record struct {
	epoch uint64
	// packed is the state in gzip and base64, or empty.
	packed string
}

func pack(state []byte) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(state) // A bytes.Buffer does not fail.
	_ = w.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func (r record) state() ([]byte, error) {
	if r.packed == "" {
		return nil, nil
	}
	var state []byte
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(r.packed)))
	if err == nil {
		state, err = io.ReadAll(unpacked)
	}
	if err != nil {
		return nil, fault.Refuse("the saved position is damaged: %w", err)
	}
	return state, nil
}

// readRecord finds the latest record, below any snapshots that other writers have added.
func readRecord(t *lake.Table) (record, error) {
	snapshot := t.Metadata.CurrentSnapshot()
	if snapshot == nil {
		return record{}, nil
	}
	for snapshot != nil {
		if snapshot.Summary != nil && snapshot.Summary.Properties[versionKey] != "" {
			r, err := parseRecord(snapshot.Summary.Properties)
			if err != nil {
				return r, fault.Refuse("read the position in %s: %w", t.Name, err)
			}
			return r, nil
		}
		if snapshot.ParentSnapshotID == nil {
			break
		}
		snapshot = t.Metadata.SnapshotByID(*snapshot.ParentSnapshotID)
	}
	return record{}, fault.Refuse("%s was written by another program and holds no position: drop it to start afresh", t.Name)
}

func parseRecord(summary iceberg.Properties) (record, error) {
	found, err := strconv.Atoi(summary[versionKey])
	if err == nil {
		err = checkVersion(found)
	}
	if err != nil {
		return record{}, err
	}
	epoch, err := strconv.ParseUint(summary[epochKey], 10, 64)
	return record{epoch: epoch, packed: summary[stateKey]}, err
}

// writeRecord replaces base's snapshots by one that holds r. It returns nil with any error.
func writeRecord(ctx context.Context, catalog lake.Catalog, base *lake.Table, r record) (*lake.Table, error) {
	meta := base.Metadata
	snapshot := &table.Snapshot{
		SnapshotID:  1 + rand.Int64N(math.MaxInt64), //nolint:gosec // An id, not a secret.
		TimestampMs: max(time.Now().UnixMilli(), meta.LastUpdatedMillis()),
		Summary: &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{
			versionKey: strconv.Itoa(version),
			epochKey:   strconv.FormatUint(r.epoch, 10),
			stateKey:   r.packed,
		}},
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
