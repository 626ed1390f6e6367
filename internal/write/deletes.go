package write

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
)

// deleteWriter writes the deletes for the rows that a commit replaces: by position, which it finds in the key index, or
// by equality. It belongs to the goroutine that commits, or to the table's owner while no job is queued.
type deleteWriter struct {
	table *table
	index keyindex.Index
	// loaded is nil unless the table is in the append phase of append_then_upsert.
	loaded *loadedKeys
	// loadedBytes is the table's share of Sink.loadedBytes.
	loadedBytes int64
	keyWarning  sync.Once
}

// plan adds to an attempt the removal of the rows that its jobs replace.
func (d *deleteWriter) plan(ctx context.Context, a *attempt) error {
	clears := a.jobs[0].staged.Clears
	emptied := slices.ContainsFunc(clears, fold.Clearing.Total)
	if !emptied {
		if err := d.checkLoad(ctx, a); err != nil {
			return err
		}
	}
	positions, stored := datafile.Positions{}, [][]byte(nil)
	replaces := d.table.settings.Upserts() && !d.onlyAppends(a)
	if replaces {
		positions, stored = replaced(a.jobs)
	}
	if replaces && !a.layout.Equality && !emptied {
		if err := d.index.Sync(ctx, a.base, a.layout.Key); err != nil {
			return err
		}
		if err := d.index.Find(stored, func(_ int, f *datafile.File, position uint32) { positions.Add(f, position) }); err != nil {
			return err
		}
	}
	if len(clears) > 0 {
		if err := d.clear(ctx, a.base, a.layout, clears, a.change, positions); err != nil {
			return err
		}
	}
	if a.layout.Equality && !emptied {
		if err := d.deleteByKey(ctx, a); err != nil {
			return err
		}
	}
	group := datafile.Positions.Groups
	if a.layout.Equality || !d.table.settings.Upserts() {
		group = groupsByFile
	}
	return d.addFiles(ctx, a.base, a.change, iceberg.EntryContentPosDeletes, datafile.PositionColumns, group(positions))
}

// groupsByFile gives each data file a delete file of its own, for tables that another engine may compact. Iceberg's
// Java library takes one that names several to apply to its whole partition, and fails any compaction under way there.
func groupsByFile(positions datafile.Positions) (groups []*datafile.Group) {
	for f, deleted := range positions {
		groups = append(groups, datafile.Positions{f: deleted}.Groups()...)
	}
	return groups
}

// replaced returns the rows that the jobs replace in the files of the jobs before them, which an equality delete
// of the same commit would not reach, and the keys whose stored rows they replace.
func replaced(jobs []*job) (positions datafile.Positions, stored [][]byte) {
	type place struct {
		file     *datafile.File
		position uint32
	}
	positions, stored = datafile.Positions{}, make([][]byte, 0, len(jobs[0].staged.Slots()))
	var pending keyindex.Map[place]
	for n, j := range jobs {
		files := make([]*datafile.File, len(j.staged.files))
		for i, f := range j.staged.files {
			files[i] = datafile.Describe(f, 0)
		}
		slots := j.staged.Slots()
		for i := range slots {
			s := &slots[i]
			if !s.Changed {
				continue
			}
			if p, ok := pending.Get(s.Key); p.file != nil {
				positions.Add(p.file, p.position)
			} else if !ok {
				stored = append(stored, s.Key)
			}
			switch {
			case n == len(jobs)-1:
			case s.Live.Chunk == nil:
				pending.Set(s.Key, place{})
			default:
				pending.Set(s.Key, place{files[s.Group], s.Position})
			}
		}
	}
	return positions, stored
}

func (d *deleteWriter) addFiles(ctx context.Context, base *commit.View, c *commit.Change, content iceberg.ManifestEntryContent,
	columns []iceberg.NestedField, groups []*datafile.Group,
) error {
	if len(groups) == 0 {
		return nil
	}
	maker, err := datafile.NewMaker(base.Metadata, content, columns)
	if err != nil {
		return err
	}
	files, err := maker.Store(ctx, base.Store, d.table.sink.untilDone(d.table.name), groups)
	if err != nil {
		return err
	}
	for _, f := range files {
		c.Add = append(c.Add, f)
		c.Scratch = append(c.Scratch, f.FilePath())
	}
	return nil
}

// deleteByKey adds equality deletes for the keys that may have a stored row.
func (d *deleteWriter) deleteByKey(ctx context.Context, a *attempt) error {
	d.keyWarning.Do(func() {
		for _, f := range a.layout.Key {
			if kind := vector.KindOf(f.Type); kind == vector.Fixed || kind == vector.UUID {
				d.table.sink.options.Log.Warn(fmt.Sprintf("Table %s: Spark with Iceberg 1.5, which DLC runs, cannot apply equality deletes on column %q (%s), and fails "+
					"or returns deleted rows: set delete_encoding: position, or create the table with that column as VARBINARY or STRING", d.table.name, f.Name, f.Type))
			}
		}
	})
	manifests, err := a.base.Manifests(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(manifests, holdsData) {
		return nil
	}
	otherSpecs := slices.ContainsFunc(manifests, func(m iceberg.ManifestFile) bool {
		return holdsData(m) && int(m.PartitionSpecID()) != a.base.Spec.ID()
	})
	var keys []datafile.Rows
	for _, j := range a.jobs {
		if d.appends(a, j) {
			continue
		}
		slots := j.staged.Slots()
		for i := range slots {
			s := &slots[i]
			if !s.Changed {
				continue
			}
			if len(keys) == 0 || keys[len(keys)-1].Batch != s.Chunk.KeyRows {
				keys = append(keys, datafile.Rows{Batch: s.Chunk.KeyRows})
			}
			keys[len(keys)-1].Index = append(keys[len(keys)-1].Index, s.KeyRow)
		}
	}
	if err := d.anchor(ctx, a, keys); err != nil {
		return err
	}
	spec := a.base.Spec
	if otherSpecs && spec.NumFields() > 0 && len(keys) > 0 {
		spec = globalSpec(a.base, a.change)
	}
	return d.addFiles(ctx, a.base, a.change, iceberg.EntryContentEqDeletes, a.layout.Key, datafile.Split(spec, keys))
}

// anchor gives equality deletes an empty data file, if their commit has no other. When Iceberg's Java library commits a
// compaction, it drops the deletes that are older than all the data files that it did not rewrite, although those
// that landed meanwhile apply to its new files (apache/iceberg#10312). A data file of their own age prevents that.
func (d *deleteWriter) anchor(ctx context.Context, a *attempt, keys []datafile.Rows) error {
	if len(keys) == 0 || slices.ContainsFunc(a.jobs, func(j *job) bool { return len(j.staged.files) > 0 }) {
		return nil
	}
	first := datafile.Split(a.base.Spec, []datafile.Rows{{Batch: keys[0].Batch, Index: keys[0].Index[:1]}})
	return d.addFiles(ctx, a.base, a.change, iceberg.EntryContentData, a.base.Schema.Fields(), []*datafile.Group{{Partition: first[0].Partition}})
}

func holdsData(m iceberg.ManifestFile) bool {
	return m.ManifestContent() == iceberg.ManifestContentData && (m.HasAddedFiles() || m.HasExistingFiles())
}

// globalSpec returns a spec with no fields, under which a delete reaches the files of every spec, and has the
// commit add it if the table has none.
func globalSpec(base *commit.View, c *commit.Change) iceberg.PartitionSpec {
	id := 0
	for _, spec := range base.Metadata.PartitionSpecs() {
		if spec.NumFields() == 0 {
			return spec
		}
		id = max(id, spec.ID()+1)
	}
	spec := iceberg.NewPartitionSpecID(id)
	c.Updates = append(c.Updates, icetable.NewAddPartitionSpecUpdate(&spec, false))
	return spec
}

// advance tells the table's caches of a commit of ours. An index that is not told reads the commit's files instead.
func (d *deleteWriter) advance(a *attempt, landed commit.Landed) {
	d.noteLoad(a, landed.Snapshot.SnapshotID)
	if !d.index.Describes(a.base, a.layout.KeyIDs()) || len(a.jobs[0].staged.Clears) > 0 {
		return
	}
	defer d.index.Trim(d.table.sink.life)
	added := make([]*datafile.File, len(a.change.Add))
	for i, f := range a.change.Add {
		added[i] = datafile.Describe(f, landed.Snapshot.SequenceNumber)
	}
	byPath := d.index.Advance(landed.Snapshot.SnapshotID, added)
	for _, j := range a.jobs {
		ids := make([]keyindex.FileID, len(j.staged.files))
		for i, f := range j.staged.files {
			ids[i] = byPath[f.FilePath()]
		}
		placements := make([]keyindex.Placement, 0, len(j.staged.Slots()))
		slots := j.staged.Slots()
		for i := range slots {
			if s := &slots[i]; s.Live.Chunk != nil {
				placements = append(placements, keyindex.Placement{Key: s.Key, File: ids[s.Group], Position: s.Position})
			} else if s.Changed {
				placements = append(placements, keyindex.Placement{Key: s.Key})
			}
		}
		d.index.Record(placements)
	}
}
