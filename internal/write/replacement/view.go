package replacement

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// Planned returns the target with the schema and the properties that the swap will give it.
func (r *Record) Planned(target *commit.View) (*lake.Table, error) {
	if r.Schema == nil {
		return target.Table, nil
	}
	updates := schema.Replace(target.Metadata, r.Schema.Fields(), r.Schema.IdentifierFieldIDs).Updates
	planned := *target.Table
	var err error
	planned.Metadata, err = table.UpdateTableMetadata(target.Metadata, append(updates, table.NewSetPropertiesUpdate(merged(nil, r.Properties))), "")
	return &planned, err
}

// Table returns the replacement as a table: the planned target, with the replacement's rows and none of its own.
func (r *Record) Table(target *commit.View) (*lake.Table, error) {
	planned, err := r.Planned(target)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(planned.Metadata)
	if err != nil {
		return nil, err
	}
	var stored map[string]json.RawMessage
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, err
	}
	fields := map[string]any{}
	for name, value := range stored {
		fields[name] = value
	}
	for _, name := range []string{"current-snapshot-id", "refs", "snapshot-log", "metadata-log", "statistics", "partition-statistics"} {
		delete(fields, name)
	}
	// The key index and the stored orders go by the UUID.
	fields["table-uuid"] = uuid.NewSHA1(target.Metadata.TableUUID(), []byte(r.key))
	fields["properties"] = merged(inherited(planned.Metadata.Properties()), r.Written)
	fields["snapshots"] = r.Snapshots
	var head table.Snapshot
	if n := len(r.Snapshots); n > 0 {
		head = r.Snapshots[n-1]
		fields["current-snapshot-id"] = head.SnapshotID
	}
	if target.Metadata.Version() > 1 {
		fields["last-sequence-number"] = head.SequenceNumber
	}
	text, err = json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	meta, err := table.ParseMetadataBytes(text)
	return &lake.Table{Name: target.Name, Metadata: meta, Store: target.Store, Parameters: inherited(target.Parameters)}, err
}

// inherited leaves out the properties that are about the target's own rows and snapshots.
func inherited(properties map[string]string) map[string]string {
	own := []string{prefix, owners.StreamsPrefix, keyorder.Property, commit.HoldKey, commit.HeadKey, "history.expire.", "smart-optimizer.", "gc.enabled"}
	kept := maps.Clone(properties)
	for _, start := range own {
		maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, start) })
	}
	return kept
}

// View is Table, ready to be read.
func (r *Record) View(target *commit.View) (*commit.View, error) {
	t, err := r.Table(target)
	if err != nil {
		return nil, err
	}
	return commit.NewView(t), nil
}

// EachNeeded calls visit with each of the replacement's files. It fails if one that names others is missing, as
// when the load has moved on since target was read.
func (r *Record) EachNeeded(ctx context.Context, target *commit.View, visit func(uri string)) error {
	if len(r.Snapshots) == 0 {
		return nil
	}
	view, err := r.View(target)
	if err != nil {
		return err
	}
	orders, err := keyorder.Files(view)
	for _, uri := range orders {
		visit(uri)
	}
	for i := range r.Snapshots {
		view = view.At(&r.Snapshots[i])
		err = errors.Join(err, view.EachPath(ctx, visit))
	}
	return err
}

// Files returns the paths of as many of the replacement's files as can still be found.
func (r *Record) Files(ctx context.Context, target *commit.View) ([]string, error) {
	paths := map[string]bool{}
	err := r.EachNeeded(ctx, target, func(uri string) { paths[uri] = true })
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return slices.Collect(maps.Keys(paths)), err
}

// Intact reports whether the replacement has all its rows. Other engines take its files for orphans.
func (r *Record) Intact(ctx context.Context, target *commit.View) (bool, error) {
	const parallel = 16
	view, err := r.View(target)
	if err != nil || r.Lost {
		return false, err
	}
	files, err := view.Files(ctx)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallel)
	for _, f := range files {
		g.Go(func() error {
			// A store fetches the end of a file that it opens, so it is told of the first byte alone.
			file, err := view.Store.Open(ctx, f.Path, 1)
			if err != nil {
				return err
			}
			return file.Close()
		})
	}
	err = errors.Join(err, g.Wait())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
