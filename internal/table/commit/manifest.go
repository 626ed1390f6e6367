package commit

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/cores"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// keptBytes is the size up to which a manifest that we wrote stays in memory, since it will soon be merged.
const keptBytes = 16 << 10

type manifest struct {
	iceberg.ManifestFile
	*contents
}

// contents is what has been read of a manifest. Views share it.
type contents struct {
	// data is the encoded manifest, if it is at most keptBytes and we wrote it.
	data []byte

	mu    sync.Mutex
	files []*datafile.File
	read  bool
}

func (m *manifest) entries(ctx context.Context, store lake.Store, onlyLive bool) (entries []iceberg.ManifestEntry, err error) {
	data := m.data
	if data == nil {
		data, err = store.Get(ctx, m.FilePath())
		if err != nil {
			return nil, fmt.Errorf("read a manifest: %w", err)
		}
	}
	err = cores.Use(func() error {
		entries, err = iceberg.ReadManifest(m.ManifestFile, bytes.NewReader(data), onlyLive)
		return err
	})
	if err != nil {
		return nil, fault.Refuse("read %s: %w", m.FilePath(), err)
	}
	return entries, nil
}

// live returns the manifest's live files, which it reads only once.
func (m *manifest) live(ctx context.Context, t *lake.Table) ([]*datafile.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.read {
		entries, err := m.entries(ctx, t.Store, true)
		if err != nil {
			return nil, err
		}
		spec := t.Metadata.PartitionSpecByID(int(m.PartitionSpecID()))
		for _, entry := range entries {
			m.files = append(m.files, describe(entry, entry.SequenceNum(), spec))
		}
		m.read = true
	}
	return m.files, nil
}

// describe is datafile.Describe with what only the file's spec can tell.
func describe(entry iceberg.ManifestEntry, seq int64, spec *iceberg.PartitionSpec) *datafile.File {
	f := datafile.Describe(entry.DataFile(), seq)
	f.Partition.Void = spec != nil && spec.NumFields() > 0 && spec.IsUnpartitioned()
	return f
}

// liveCount returns the number of live files, or -1 if the list, as may one of version 1, does not say.
func (m *manifest) liveCount() int {
	if m.AddedDataFiles() < 0 || m.ExistingDataFiles() < 0 {
		return -1
	}
	return int(m.AddedDataFiles() + m.ExistingDataFiles())
}

// kind is what the files of one manifest have in common.
type kind struct {
	content iceberg.ManifestContent
	spec    int
}

func (m *manifest) kind() kind { return kind{m.ManifestContent(), int(m.PartitionSpecID())} }

func kindOf(f iceberg.DataFile) kind {
	if f.ContentType() == iceberg.EntryContentData {
		return kind{iceberg.ManifestContentData, int(f.SpecID())}
	}
	return kind{iceberg.ManifestContentDeletes, int(f.SpecID())}
}

// draft is a manifest to be written.
type draft struct {
	kind                     kind
	added, existing, deleted []iceberg.ManifestEntry
}

// encode returns the manifest and its bytes. Seq is the new snapshot's sequence number.
func (d *draft) encode(base *View, path string, snapshotID, seq int64) (*manifest, []byte, error) {
	spec := avroSpec(base, d.kind.spec)
	schema, err := withDroppedSources(base, spec)
	if err != nil {
		return nil, nil, err
	}
	var out bytes.Buffer
	w, err := iceberg.NewManifestWriter(base.Metadata.Version(), &out, spec, schema, snapshotID,
		iceberg.WithManifestWriterContent(d.kind.content))
	if err != nil {
		return nil, nil, err
	}
	m := &manifest{contents: &contents{read: base.keepFiles.Load()}}
	for _, step := range []struct {
		entries []iceberg.ManifestEntry
		write   func(iceberg.ManifestEntry) error
		live    bool
	}{{d.added, w.Add, true}, {d.existing, w.Existing, true}, {d.deleted, w.Delete, false}} {
		for _, entry := range step.entries {
			if err := step.write(entry); err != nil {
				return nil, nil, err
			}
			if m.read && step.live {
				own := entry.SequenceNum()
				if own < 0 {
					own = seq
				}
				m.files = append(m.files, describe(entry, own, &spec))
			}
		}
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	if out.Len() <= keptBytes {
		m.data = out.Bytes()
	}
	m.ManifestFile, err = w.ToManifestFile(path, int64(out.Len()))
	return m, out.Bytes(), err
}

// withEmptyBounds has a partition bound of "" written as such. iceberg-go holds it as a nil slice, which is
// written as null, and engines then skip the manifest as one whose partitions are all null.
func withEmptyBounds(f iceberg.ManifestFile) iceberg.ManifestFile {
	summaries, mended := f.Partitions(), false
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound, mended = []byte{}, true
			}
		}
	}
	if !mended {
		return f
	}
	return iceberg.NewManifestFile(f.Version(), f.FilePath(), f.Length(), f.PartitionSpecID(), f.SnapshotID()).
		Content(f.ManifestContent()).SequenceNum(f.SequenceNum(), f.MinSequenceNum()).Partitions(summaries).
		AddedFiles(f.AddedDataFiles()).ExistingFiles(f.ExistingDataFiles()).DeletedFiles(f.DeletedDataFiles()).
		AddedRows(f.AddedRows()).ExistingRows(f.ExistingRows()).DeletedRows(f.DeletedRows()).Build()
}

// avroSpec returns a partition spec with names that Avro accepts, which iceberg-go does not see to.
// Readers match partition fields by id.
func avroSpec(base *View, id int) iceberg.PartitionSpec {
	var fields []iceberg.PartitionField
	if spec := base.Metadata.PartitionSpecByID(id); spec != nil {
		for _, f := range spec.Fields() {
			name := datafile.AvroName(f.Name, func(rune) bool { return false })
			fields = append(fields, iceberg.PartitionField{SourceIDs: f.SourceIDs, FieldID: f.FieldID, Name: name, Transform: f.Transform})
		}
	}
	return iceberg.NewPartitionSpecID(id, fields...)
}

// withDroppedSources returns the table's schema with the dropped columns that a spec is made from. Without their
// types iceberg-go writes the partition values as null, which parts delete files from the data that they apply to.
func withDroppedSources(base *View, spec iceberg.PartitionSpec) (*iceberg.Schema, error) {
	schema := base.Schema
	for _, f := range spec.Fields() {
		id := f.SourceID()
		if _, ok := schema.FindTypeByID(id); ok {
			continue
		}
		var last iceberg.Type
		if earlier := lastWith(base.schemasByID(), id); earlier != nil {
			last, _ = earlier.FindTypeByID(id)
		}
		switch f.Transform.(type) {
		case iceberg.IdentityTransform, iceberg.TruncateTransform:
			if last == nil {
				return nil, fmt.Errorf("the type of the dropped column behind the partition field %q is no longer on record: "+
					"run Spark's rewrite_data_files on the table", f.Name)
			}
		}
		if last != nil {
			dropped := iceberg.NestedField{ID: id, Name: fmt.Sprint("_dropped_", id), Type: last}
			schema = iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, append(schema.Fields(), dropped)...)
		}
	}
	return schema, nil
}
