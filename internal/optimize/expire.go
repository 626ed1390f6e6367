package optimize

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// expireSnapshots removes the snapshots that the retention no longer keeps. The committer then removes their files.
func expireSnapshots(ctx context.Context, p *pass) error {
	ids := p.config.Snapshots.Expired(p.committer.View(), time.Now())
	if len(ids) > 0 && !p.dryRun {
		// The earlier steps can take long, and a REST catalog does not refuse an expiry for a tag made meanwhile.
		if _, err := p.committer.Refresh(ctx); err != nil {
			return err
		}
		err := p.commitPatiently(ctx, func(_ context.Context, base *commit.View) (*commit.Change, error) {
			ids = p.config.Snapshots.Expired(base, time.Now())
			if len(ids) == 0 {
				return nil, nil
			}
			return &commit.Change{Expire: ids}, nil
		})
		if err != nil {
			return err
		}
	}
	p.work.SnapshotsExpired += int64(len(ids))
	return nil
}

// tableFile matches the names that Iceberg's writers give their files, and those of our own unfinished ones.
// Each is unique, so files are told apart by name alone: one location has many spellings.
var tableFile = regexp.MustCompile(`^((snap-)?(-?\d+-){0,3}[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[\w-]*` +
	`(\.gz)?\.(parquet|orc|avro|stats|puffin|metadata\.json)|[A-Z2-7]{26}\.tmp|` + keyorder.FilePattern + `|` + regexp.QuoteMeta(commit.PauseFile) + `)$`)

func isMetadata(uri string) bool { return strings.Contains(path.Base(uri), ".metadata.json") }

// removeOrphans removes old files that no snapshot names:
//  1. It lists the table's folders, and takes the old files as candidates.
//  2. It reads the table only then, and spares what that names. So a file that is committed meanwhile is either seen or young.
//  3. It removes nothing if the folders hold another table's metadata.
func removeOrphans(ctx context.Context, p *pass) error {
	view := p.committer.View()
	if !view.GCEnabled() {
		return nil
	}
	cutoff := time.Now().Add(-p.config.Orphans.MinAge)
	orphans, versions := map[string]lake.Object{}, map[string]bool{}
	for _, dir := range []string{"data", "metadata"} {
		err := view.Store.List(ctx, lake.Join(view.Metadata.Location(), dir), func(o lake.Object) error {
			name := path.Base(o.URI)
			if tableFile.MatchString(name) && o.Modified.Before(cutoff) && !o.Modified.IsZero() {
				orphans[name] = o
			}
			if isMetadata(name) {
				versions[o.URI] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	listed := view.Metadata.TableUUID()
	view, err := p.committer.Refresh(ctx)
	if err != nil || view.Metadata.TableUUID() != listed {
		return err
	}
	spare := func(uri string) {
		delete(orphans, path.Base(uri))
		delete(versions, uri)
	}
	if err := eachNeeded(ctx, p, view, spare); err != nil || len(orphans) == 0 {
		return err
	}
	for uri := range versions {
		if err := requireOwn(ctx, view, uri, spare); err != nil {
			return err
		}
	}
	var uris []string
	var size int64
	for _, o := range orphans {
		uris = append(uris, o.URI)
		size += o.Size
	}
	if !p.dryRun {
		if err := view.Store.Remove(ctx, uris...); err != nil {
			return err
		}
	}
	p.work.OrphansRemoved += int64(len(uris))
	p.work.OrphanBytes += size
	return nil
}

// eachNeeded calls visit with each file that the table names.
func eachNeeded(ctx context.Context, p *pass, view *commit.View, visit func(uri string)) error {
	visit(view.MetadataLocation)
	for entry := range view.Metadata.PreviousFiles() {
		visit(entry.MetadataFile)
	}
	for f := range view.Metadata.Statistics() {
		visit(f.StatisticsPath)
	}
	for f := range view.Metadata.PartitionStatistics() {
		visit(f.StatisticsPath)
	}
	orders, err := keyorder.Files(view)
	if err != nil {
		return err
	}
	for _, uri := range orders {
		visit(uri)
	}
	if err := eachReplacing(ctx, view, visit); err != nil {
		return err
	}
	heads := map[int64]bool{}
	for _, ref := range view.Metadata.Refs() {
		heads[ref.SnapshotID] = true
	}
	for _, s := range slices.Backward(view.Metadata.Snapshots()) {
		view = view.At(&s)
		err := view.EachPath(ctx, visit)
		// The ingest expires snapshots meanwhile. What later ones inherit from them, a branch's head has too.
		if errors.Is(err, fs.ErrNotExist) && !heads[s.SnapshotID] {
			if now, failed := p.committer.Refresh(ctx); failed == nil && now.Metadata.SnapshotByID(s.SnapshotID) == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
	}
	for _, uri := range p.committer.AwaitingRemoval() {
		visit(uri)
	}
	return nil
}

// eachReplacing calls visit with the files of the reloads that are under way.
func eachReplacing(ctx context.Context, view *commit.View, visit func(uri string)) error {
	records, err := replacement.All(view)
	for _, r := range records {
		if err := r.EachNeeded(ctx, view, visit); err != nil {
			return err
		}
	}
	return err
}

// requireOwn fails if a metadata file shows that another table keeps files in this one's folders, as when a
// table was renamed and a new one took its name.
func requireOwn(ctx context.Context, view *commit.View, uri string, spare func(uri string)) error {
	data, err := view.Store.Get(ctx, uri)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var r io.Reader = bytes.NewReader(data)
	if err == nil && strings.Contains(path.Base(uri), ".gz") {
		r, err = gzip.NewReader(r)
	}
	var other struct {
		UUID      string     `json:"table-uuid"`
		Snapshots []struct{} `json:"snapshots"`
	}
	if err == nil {
		err = json.NewDecoder(r).Decode(&other)
	}
	switch {
	case err != nil:
		return fmt.Errorf("cannot tell whose %s is; move it away: %w", uri, err)
	case strings.EqualFold(other.UUID, view.Metadata.TableUUID().String()):
		return nil
	case len(other.Snapshots) == 0:
		spare(uri)
		return nil
	}
	return fault.Refuse("%s belongs to another table, so no file below %s is removed; move or delete that table's files, "+
		"or set optimize.orphans.interval to 0s", uri, view.Metadata.Location())
}
