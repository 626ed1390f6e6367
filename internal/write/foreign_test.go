package write_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func TestARollbackIsAbsorbed(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(put(`{"id":1,"n":1}`), put(`{"id":2,"n":1}`))
	before := w.view().SnapshotID()
	w.write(put(`{"id":1,"n":2}`), del(`{"id":2}`))
	w.outsider().SetRef(table.MainBranch, table.BranchRef, before)
	w.write(del(`{"id":2}`))
	w.write(put(`{"id":1,"n":3}`))
	w.requireRows(`{"id":1,"n":3}`)
}

func TestAPartialUpdateKeepsWhatAnotherWriterStored(t *testing.T) {
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		s := upsertBy("id")
		s.Encoding = encoding
		w := newWriter(t, s)
		partial := &change.Shape{Partial: true}
		w.write(put(row1))
		w.write(from(partial, update(`{"id":1,"n":2}`)))
		w.outsider().Upsert(iceberg.EntryContentEqDeletes, []string{`{"id":1,"region":"us","n":3}`})
		w.write(from(partial, update(`{"id":1,"n":4}`)))
		w.requireRows(`{"id":1,"region":"us","n":4}`)
	}
}

func TestValuesReachAColumnThatAnotherWriterDroppedAndAddedAgain(t *testing.T) {
	w := newWriter(t, config.Defaults())
	w.write(put(`{"id":1,"note":"a"}`))
	fields := w.view().Schema.Fields()
	fields[1].ID = 3
	w.outsider().Update(table.NewAddSchemaUpdate(iceberg.NewSchema(1, fields...)), table.NewSetCurrentSchemaUpdate(1))
	w.write(put(`{"id":2,"note":"b"}`))
	w.requireRows(`{"id":1,"note":null}`, `{"id":2,"note":"b"}`)
}

func TestDeletesReachFilesOfAnEarlierPartitionSpec(t *testing.T) {
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		s := upsertBy("id", "region")
		s.Encoding = encoding
		w := newWriter(t, s)
		outsider := w.existing(true, upsertEnabled, "true")
		w.write(put(row1))
		spec := iceberg.NewPartitionSpecID(1, iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1001, Name: "b", Transform: iceberg.BucketTransform{NumBuckets: 4}})
		outsider.Update(table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(1))
		w.write(put(row1b))
		w.requireRows(row1b)
		w.write(put(row1))
		w.requireRows(row1)
	}
}

func TestAnOutsideOptimizerMeansEqualityDeletes(t *testing.T) {
	for property, want := range map[string]iceberg.ManifestEntryContent{"enable": iceberg.EntryContentEqDeletes, "disable": iceberg.EntryContentPosDeletes} {
		w := newWriter(t, upsertBy("id"))
		outsider := w.existing(false, upsertEnabled, "true", "smart-optimizer.written.enable", property)
		w.write(put(row1))
		w.write(put(row1b))
		_, deletes := outsider.Files()
		require.Len(t, deletes, 1)
		require.Equal(t, want, deletes[0].Content)
	}
}

func TestALoadIsAppendedOnlyWhileThatIsSafe(t *testing.T) {
	load := func(from, to, n int) (parts []write.Part, rows []string) {
		for id := from; id < to; id++ {
			rows = append(rows, fmt.Sprintf(`{"id":%d,"n":%d}`, id, n))
			parts = append(parts, msg(change.Load, rows[id-from]))
		}
		return parts, rows
	}
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		s := upsertBy("id")
		s.Mode, s.Encoding = config.AppendThenUpsert, encoding
		w := newWriter(t, s)
		for id := 0; id < 30; id += 10 {
			parts, _ := load(id, id+10, 1)
			w.write(parts...)
		}
		_, deletes := tabletest.Open(t, w.catalog).Files()
		require.Empty(t, deletes)
		for n, interrupt := range []func(){func() {}, func() { w = w.restart() }, func() { w.write(msg(change.Insert, `{"id":39,"n":0}`)) }} {
			interrupt()
			parts, rows := load(0, 30+5*n, 2+n)
			w.write(parts...)
			w.requireRows(rows...)
		}
	}
}

func TestEqualityDeletesAlwaysComeWithADataFileOfTheirAge(t *testing.T) {
	s := upsertBy("id", "p")
	s.Encoding, s.PartitionBy = config.Equality, partitions(t, "p")
	w := newWriter(t, s)
	w.write(put(`{"id":1,"p":"eu"}`), put(`{"id":2,"p":"us"}`))
	w.write(del(`{"id":2,"p":"us"}`))
	data, deletes := w.outsider().Files()
	require.Len(t, data, 3)
	require.Zero(t, data[2].Rows)
	require.Equal(t, deletes[0].Seq, data[2].Seq)
	require.Equal(t, deletes[0].Partition, data[2].Partition)
	w.requireRows(`{"id":1,"p":"eu"}`)
}
