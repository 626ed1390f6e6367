package commit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/cores"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

const (
	// Manifests are merged when this many hold a like number of files. An entry is then rewritten once for each
	// eightfold growth of the table, and a table has a few dozen manifests at most.
	mergeWidth = 8
	// A manifest of this size is left alone.
	fullManifest = 1 << 20
)

// snapshot is a snapshot being built on a base.
type snapshot struct {
	table.Snapshot
	base      *View
	manifests []*manifest
	// written lists the manifests and the list that were stored for it.
	written []string
}

func newSnapshot(base *View) *snapshot {
	s := &snapshot{base: base}
	s.SnapshotID = rand.Int64N(1<<63-1) + 1
	s.SchemaID = &base.Schema.ID
	// Iceberg refuses a snapshot from well before the last, which another machine's clock may have stamped.
	s.TimestampMs = max(time.Now().UnixMilli(), base.Metadata.LastUpdatedMillis())
	if base.Snapshot != nil {
		s.ParentSnapshotID = &base.Snapshot.SnapshotID
		s.TimestampMs = max(s.TimestampMs, base.Snapshot.TimestampMs+1)
	}
	if base.Metadata.Version() > 1 {
		s.SequenceNumber = base.Metadata.LastSequenceNumber() + 1
	}
	return s
}

// build stores the manifests and the manifest list that apply a change.
func (s *snapshot) build(ctx context.Context, c *Change) error {
	s.Summary = summarize(s.base, c)
	drafts, err := s.draft(ctx, c)
	if err != nil {
		return err
	}
	id := uuid.NewString()
	s.ManifestList = s.base.MetadataPath(fmt.Sprintf("snap-%d-1-%s.avro", s.SnapshotID, id))
	bodies, fresh := make([][]byte, len(drafts)+1), make([]*manifest, len(drafts))
	for i := range drafts {
		s.written = append(s.written, s.base.MetadataPath(fmt.Sprintf("%s-m%d.avro", id, i)))
	}
	s.written = append(s.written, s.ManifestList)
	err = cores.Each(len(drafts), func(i int) (err error) {
		fresh[i], bodies[i], err = drafts[i].encode(s.base, s.written[i], s.SnapshotID, s.SequenceNumber)
		return err
	})
	if err == nil {
		err = cores.Use(func() (err error) {
			bodies[len(drafts)], err = s.encodeList(append(fresh, s.manifests...))
			return err
		})
	}
	if err != nil {
		return fault.Refuse("encode the manifests of %s: %w", s.base.Name, err)
	}
	g, ctx := errgroup.WithContext(ctx)
	for i, body := range bodies {
		g.Go(func() error { return s.base.Store.Put(ctx, s.written[i], body) })
	}
	return g.Wait()
}

func (s *snapshot) encodeList(manifests []*manifest) (data []byte, err error) {
	files := make([]iceberg.ManifestFile, len(manifests))
	for i, m := range manifests {
		files[i] = withEmptyBounds(m.ManifestFile)
	}
	var out bytes.Buffer
	err = iceberg.WriteManifestList(s.base.Metadata.Version(), &out, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, files)
	if err == nil {
		// Only the encoded list has the new manifests' sequence numbers.
		s.manifests, err = parseList(out.Bytes(), manifests)
	}
	return out.Bytes(), err
}

// draft decides the new manifests, and leaves in s.manifests the ones that are carried over.
func (s *snapshot) draft(ctx context.Context, c *Change) ([]*draft, error) {
	removed := make(map[string]bool, len(c.Remove))
	for _, f := range c.Remove {
		removed[f.Path] = true
	}
	rewrites, err := s.choose(ctx, removed)
	if err != nil {
		return nil, err
	}
	drafts, err := inParallel(ctx, rewrites, func(ctx context.Context, group []*manifest) (*draft, error) { return s.rewrite(ctx, group, removed) })
	if err != nil {
		return nil, err
	}
	found := 0
	for _, d := range drafts {
		found += len(d.deleted)
	}
	if found < len(removed) {
		return nil, fmt.Errorf("%w: a file to be removed is no longer in %s", ErrAbandon, s.base.Name)
	}
	fresh := map[kind]*draft{}
	for _, f := range c.Add {
		k := kindOf(f)
		if fresh[k] == nil {
			fresh[k] = &draft{kind: k}
			drafts = slices.Insert(drafts, 0, fresh[k])
		}
		var seq *int64
		if own, ok := c.Seq[f.FilePath()]; ok && s.SequenceNumber > 0 {
			seq = &own
		}
		fresh[k].added = append(fresh[k].added, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.SnapshotID, seq, nil, f))
	}
	return slices.DeleteFunc(drafts, func(d *draft) bool { return len(d.added)+len(d.existing)+len(d.deleted) == 0 }), nil
}

// choose returns the groups of manifests that each become one: those that lose a file, and each mergeWidth of one tier.
// A tier holds the manifests of one kind whose numbers of files lie between the same powers of eight.
func (s *snapshot) choose(ctx context.Context, removed map[string]bool) ([][]*manifest, error) {
	type tier struct {
		kind  kind
		level int
	}
	manifests, err := s.base.list(ctx)
	if err == nil && len(removed) > 0 {
		_, err = s.base.Files(ctx)
	}
	if err != nil {
		return nil, err
	}
	// The manifests that lose a file are a tier of their own, which is rewritten even if it is not full.
	const losing = -1
	var rewrites [][]*manifest
	rewritten, tiers := map[*manifest]bool{}, map[tier][]*manifest{}
	flush := func(t tier) {
		for _, m := range tiers[t] {
			rewritten[m] = true
		}
		rewrites = append(rewrites, tiers[t])
		delete(tiers, t)
	}
	for _, m := range manifests {
		t := tier{m.kind(), (bits.Len(uint(max(m.liveCount(), 1))) - 1) / 3}
		switch {
		case m.liveCount() == 0:
			rewritten[m] = true
			continue
		case len(removed) > 0 && slices.ContainsFunc(m.files, func(f *datafile.File) bool { return removed[f.Path] }):
			t.level = losing
		case m.Length() >= fullManifest || len(rewrites) >= parallelReads:
			// The limit on rewrites keeps one commit from paying for all that another writer left unmerged.
			continue
		}
		tiers[t] = append(tiers[t], m)
		if len(tiers[t]) == mergeWidth || m.Length() >= fullManifest {
			flush(t)
		}
	}
	for t := range tiers {
		if t.level == losing {
			flush(t)
		}
	}
	s.manifests = slices.DeleteFunc(slices.Clone(manifests), func(m *manifest) bool { return rewritten[m] })
	return rewrites, nil
}

// rewrite merges a group of manifests into one, which records the removed files as deleted.
func (s *snapshot) rewrite(ctx context.Context, group []*manifest, removed map[string]bool) (*draft, error) {
	each, err := inParallel(ctx, group, func(ctx context.Context, m *manifest) ([]iceberg.ManifestEntry, error) {
		return m.entries(ctx, s.base.Store, true)
	})
	d := &draft{kind: group[0].kind()}
	for _, entry := range slices.Concat(each...) {
		if removed[entry.DataFile().FilePath()] {
			d.deleted = append(d.deleted, entry)
		} else {
			d.existing = append(d.existing, entry)
		}
	}
	return d, err
}

// updates returns what makes the snapshot the head of the main branch, keeping the branch's retention settings.
func (s *snapshot) updates() []table.Update {
	var ref table.SnapshotRef
	if s.base.Snapshot != nil {
		ref = s.base.Metadata.Ref()
	}
	return []table.Update{
		table.NewAddSnapshotUpdate(&s.Snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, s.SnapshotID, table.BranchRef,
			orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep)),
	}
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// engineKey and engine mark, in a snapshot's summary, the snapshots that we made.
const engineKey, engine = "engine-name", "dlc-connect"

// Ours reports whether this program made a snapshot.
func Ours(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties[engineKey] == engine
}

// IsRewrite reports whether a snapshot only moved rows to other files, as a compaction does.
func IsRewrite(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Operation == table.OpReplace
}

// figures counts some files. Its arrays go by the files' content.
type figures struct {
	files, rows [3]int64
	bytes       int64
}

func (n *figures) add(content iceberg.ManifestEntryContent, rows, bytes int64) {
	n.files[content]++
	n.rows[content] += rows
	n.bytes += bytes
}

func summarize(base *View, c *Change) *table.Summary {
	const data, position, equality = iceberg.EntryContentData, iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes
	var added, removed figures
	for _, f := range c.Add {
		added.add(f.ContentType(), f.Count(), f.FileSizeBytes())
	}
	for _, f := range c.Remove {
		removed.add(f.Content, f.Rows, f.Size)
	}
	properties := iceberg.Properties{engineKey: engine}
	maps.Copy(properties, c.Summary)
	// Iceberg names a figure added-x, total-x, and either deleted-x or removed-x.
	record := func(name, removal string, added, removed int64) {
		if added > 0 {
			properties["added-"+name] = strconv.FormatInt(added, 10)
		}
		if removed > 0 {
			properties[removal+"-"+name] = strconv.FormatInt(removed, 10)
		}
		if total, ok := base.Total("total-" + name); ok {
			properties["total-"+name] = strconv.FormatInt(total+added-removed, 10)
		}
	}
	record("data-files", "deleted", added.files[data], removed.files[data])
	record("records", "deleted", added.rows[data], removed.rows[data])
	record("delete-files", "removed", added.files[position]+added.files[equality], removed.files[position]+removed.files[equality])
	record("position-deletes", "removed", added.rows[position], removed.rows[position])
	record("equality-deletes", "removed", added.rows[equality], removed.rows[equality])
	record("files-size", "removed", added.bytes, removed.bytes)

	deletes := len(c.Remove) > 0 || properties["added-delete-files"] != ""
	operation := table.OpAppend
	switch {
	case c.Replace:
		operation = table.OpReplace
	case deletes && added.files[data] > 0:
		operation = table.OpOverwrite
	case deletes:
		operation = table.OpDelete
	}
	return &table.Summary{Operation: operation, Properties: properties}
}

// Total returns one of the running totals in the snapshot's summary, such as total-records, if it has it.
func (v *View) Total(key string) (int64, bool) {
	if v.Snapshot == nil || v.Snapshot.Summary == nil {
		return 0, v.Snapshot == nil
	}
	n, err := strconv.ParseInt(v.Snapshot.Summary.Properties[key], 10, 64)
	return n, err == nil
}
