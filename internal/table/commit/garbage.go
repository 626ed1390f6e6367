package commit

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// garbage is what only expired snapshots needed.
type garbage struct {
	// metadata holds manifests and their lists, and content the data and delete files.
	metadata, content []string
	// latest is the time of the newest of those snapshots, in milliseconds.
	latest int64
}

// findGarbage finds the files of the snapshots that before has and after lacks:
//  1. Their manifest lists are garbage.
//  2. The manifests that they list are candidates, unless a snapshot that is left wrote them.
//  3. The files that they removed from the table are candidates, even if the manifest that says so lives on.
//  4. Whatever a snapshot that is left still names is struck from the candidates.
func findGarbage(ctx context.Context, before, after *View) (g garbage, err error) {
	unlisted, dead := map[string]bool{}, map[string]bool{}
	expired := map[int64]bool{}
	for _, s := range before.Metadata.Snapshots() {
		if after.Metadata.SnapshotByID(s.SnapshotID) != nil {
			continue
		}
		manifests, err := before.At(&s).list(ctx)
		if err != nil {
			return g, err
		}
		expired[s.SnapshotID] = true
		g.metadata = append(g.metadata, s.ManifestList)
		g.latest = max(g.latest, s.TimestampMs)
		for _, m := range manifests {
			if after.Metadata.SnapshotByID(m.SnapshotID()) == nil {
				unlisted[m.FilePath()] = true
			}
			if m.SnapshotID() != s.SnapshotID || m.DeletedDataFiles() == 0 {
				continue
			}
			entries, err := m.entries(ctx, after.Store, false)
			if err != nil {
				return g, err
			}
			for _, entry := range entries {
				if entry.Status() == iceberg.EntryStatusDELETED {
					dead[entry.DataFile().FilePath()] = true
				}
			}
		}
	}
	seen, view := map[string]bool{}, after
	for _, s := range snapshotsToCheck(before, after, expired) {
		view = view.At(&s)
		manifests, err := view.list(ctx)
		if err != nil {
			return g, err
		}
		for _, m := range manifests {
			delete(unlisted, m.FilePath())
			if len(dead) == 0 || seen[m.FilePath()] {
				continue
			}
			seen[m.FilePath()] = true
			files, err := m.live(ctx, after.Table)
			if err != nil {
				return g, err
			}
			for _, f := range files {
				delete(dead, f.Path)
			}
		}
	}
	g.metadata = slices.AppendSeq(g.metadata, maps.Keys(unlisted))
	g.content = slices.Collect(maps.Keys(dead))
	return g, nil
}

// snapshotsToCheck returns the snapshots that between them name whatever the table has kept from the expired ones.
// A snapshot inherits files only from its parent. So if all the expired ones were in the main branch's history, the
// oldest and the newest of what is left of that history stand for those in between.
func snapshotsToCheck(before, after *View, expired map[int64]bool) []table.Snapshot {
	history, _ := before.Since(0)
	ancestors := 0
	for _, s := range history {
		if expired[s.SnapshotID] {
			ancestors++
		}
	}
	inner := map[int64]bool{}
	if line, _ := after.Since(0); ancestors == len(expired) && len(line) > 2 {
		for _, s := range line[1 : len(line)-1] {
			inner[s.SnapshotID] = true
		}
	}
	kept := slices.DeleteFunc(slices.Clone(after.Metadata.Snapshots()), func(s table.Snapshot) bool { return inner[s.SnapshotID] })
	slices.Reverse(kept) // The newest shares the most with what has been read.
	return kept
}
