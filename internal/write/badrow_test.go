package write_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func strict(t *testing.T, s config.Settings, policy config.BadRowPolicy) *writer {
	s.Columns, s.OnBadRow = pins(t, "id", "INT", "n", "INT NOT NULL"), policy
	return newWriter(t, s)
}

func (w *writer) allowNulls() {
	w.outsider().Do(func(base *commit.View) *commit.Change {
		fields := slices.Clone(base.Schema.Fields())
		fields[1].Required = false
		return schema.Replace(base.Metadata, fields, base.Schema.IdentifierFieldIDs)
	})
}

func TestBlockWritesNothingUntilTheTableIsMended(t *testing.T) {
	w := strict(t, config.Defaults(), config.Block)
	finish := w.blocked([]write.Part{put(`{"id":1,"n":1}`), put(`{"id":2}`), put(`{"id":3,"n":3}`)}, "shop.orders", "DROP NOT NULL", "dead_letter")
	w.requireRows()
	w.allowNulls()
	finish()
	w.requireRows(`{"id":1,"n":1}`, `{"id":2,"n":null}`, `{"id":3,"n":3}`)
}

func TestRejectFailsTheWholeMessageAndEqualRowsAreEachWritten(t *testing.T) {
	w := strict(t, config.Defaults(), config.Reject)
	const same = `{"id":1,"n":1}`
	for range 2 {
		failed := w.try(put(same), packed(put(`{"id":2,"n":2}`), put(`{"id":3}`)), put(same))
		require.Len(t, failed, 1)
		require.ErrorContains(t, failed[1], "NOT NULL")
	}
	w.requireRows(same, same, same, same)
}

func TestARejectedChangeThatIsSentAgainNeverOverwritesANewerOne(t *testing.T) {
	w, stream := strict(t, upsertBy("id"), config.Reject), &change.Stream{Pipeline: "p", Name: "s"}
	from := func(seq uint64, parts ...write.Part) []write.Part {
		for i := range parts {
			parts[i] = numbered(parts[i], stream, seq+uint64(i), 0)
		}
		return parts
	}
	input := from(0, put(`{"id":1,"n":1}`), put(`{"id":2}`), put(`{"id":3}`), put(`{"id":4}`))
	require.Len(t, w.try(input...), 3)
	w.write(from(4, put(`{"id":1,"n":9}`), put(`{"id":2,"n":9}`), del(`{"id":3}`))...)
	w.allowNulls()
	w.write(input...)
	w.requireRows(`{"id":1,"n":9}`, `{"id":2,"n":9}`, `{"id":4,"n":null}`)
}

func TestDeadLettersAreStoredOnceAndTheRestLands(t *testing.T) {
	w := strict(t, config.Defaults(), config.DeadLetter)
	const bad = `{"id":2,"n":"two"}`
	for epoch := range uint64(2) {
		stream := &change.Stream{Pipeline: "p", Name: "s", Epoch: epoch}
		w.write(numbered(packed(put(`{"id":1,"n":1}`), put(bad), put(`{"id":3,"n":3}`)), stream, 10, 0), numbered(put(`{"id":4,`), stream, 13, 0))
		w = w.restart()
	}
	w.requireRows(`{"id":1,"n":1}`, `{"id":3,"n":3}`)
	type letter struct {
		Target, Position, Error string
		Record                  []byte
	}
	byPosition := map[string]letter{}
	rows := w.rowsOf(deadLetters)
	for _, row := range rows {
		var l letter
		require.NoError(t, json.Unmarshal([]byte(row), &l))
		byPosition[l.Position] = l
	}
	require.Len(t, rows, 2)
	require.Equal(t, "shop.orders", byPosition["s@11"].Target)
	require.Equal(t, bad, string(byPosition["s@11"].Record))
	require.Contains(t, byPosition["s@11"].Error, `column "n" (int) cannot hold "two"`)
	require.Equal(t, `{"id":4,`, string(byPosition["s@13"].Record))
}

func TestRowsFromWhichNoTableCanBeMadeAreBadRows(t *testing.T) {
	s := upsertBy("id")
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	failed := w.try(put(`{"name":"x"}`), put(`not json`), truncate())
	require.Len(t, failed, 2)
	require.ErrorContains(t, failed[0], "identifier_fields")
	require.ErrorContains(t, failed[1], "must be a JSON object")
	w.write(put(`{"id":1}`))
	w.requireRows(`{"id":1}`)
}

func TestAChangeWithoutItsKeyOrItsStoredRowIsABadRow(t *testing.T) {
	s := upsertBy("id", "region")
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	w.existing(false, upsertEnabled, "true").Append(row1)
	failed := w.try(del(`{"id":1,"region":null}`), put(`{"id":1,"n":5}`), update(`{"id":2,"region":"eu","n":`+change.Unchanged+`}`))
	require.ErrorContains(t, failed[0], "REPLICA IDENTITY FULL")
	require.ErrorContains(t, failed[1], `no value for the key column "region"`)
	require.ErrorContains(t, failed[2], "no row with its key")
	w.requireRows(row1)
}

func TestRowsPastTheLimitOfColumnsAreBadRows(t *testing.T) {
	s := config.Defaults()
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	wide := map[string]int{}
	for i := range schema.MaxColumns + 1 {
		wide[fmt.Sprint("c", i)] = i
	}
	body, err := json.Marshal(wide)
	require.NoError(t, err)
	failed := w.try(put(string(body)), put(`{"id":1}`))
	require.ErrorContains(t, failed[0], "4096")
	require.Equal(t, []iceberg.NestedField{{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}}, w.view().Schema.Fields())
	require.ErrorContains(t, w.try(put(string(body)))[0], "4096")
	w.requireRows(`{"id":1}`)
}

func TestABrokenRowDecidesNoColumn(t *testing.T) {
	s := config.Defaults()
	s.OnBadRow = config.DeadLetter
	w := newWriter(t, s)
	w.write(put(`{"n":1}`), put(`{"n":"x","stray":2,"cut`), put(`{"n":3}`))
	w.write(put(`{"n":4,"m":4}`), put(`{"m":"x","stray":2`), put(`{"stray":2,"cut`), put(`{"stray":2} x`))
	w.requireRows(`{"n":1,"m":null}`, `{"n":3,"m":null}`, `{"n":4,"m":4}`)
	letters := w.rowsOf(deadLetters)
	require.Len(t, letters, 4)
	for _, letter := range letters {
		require.NotContains(t, letter, "cannot be added")
	}
}

func TestADottedNameThatClashesWithANestedFieldIsABadRow(t *testing.T) {
	const dotted, nested = `{"id":1,"log.level":"info"}`, `{"id":2,"log":{"Level":"warn"}}`
	s := config.Defaults()
	s.OnBadRow = config.Reject
	for name, c := range map[string]struct {
		earlier     []write.Part
		good, wrong string
		want        []string
	}{
		"new table":  {nil, dotted, nested, []string{dotted}},
		"new struct": {[]write.Part{put(dotted)}, dotted, nested, []string{dotted, dotted}},
		"new column": {[]write.Part{put(nested)}, nested, dotted, []string{nested, nested}},
		"new member": {
			[]write.Part{put(`{"log":{"n":1},"log.level":"info"}`)}, `{"log":{"n":2}}`, `{"log":{"level":"warn"}}`,
			[]string{`{"log":{"n":1},"log.level":"info"}`, `{"log":{"n":2},"log.level":null}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, s)
			w.write(c.earlier...)
			failed := w.try(put(c.good), put(c.wrong))
			require.Len(t, failed, 1)
			require.ErrorContains(t, failed[1], "rename one")
			w.requireRows(c.want...)
		})
	}
	require.ErrorContains(t, newWriter(t, s).try(put(`{"a":{"b.c":1,"b":{"c":2}}}`))[0], `"a.b.c"`)
}

func TestNoColumnTakesThePartitionFieldsName(t *testing.T) {
	const row = `{"at":"2024-01-02","n":1}`
	s := config.Defaults()
	s.OnBadRow, s.PartitionBy = config.Reject, partitions(t, "day(at)")
	w := newWriter(t, s)
	w.write(put(row))
	rename := msg(change.Alter, "")
	rename.Changes[0].Statement = &change.Statement{Renamed: map[string]string{"n": "at_day"}}
	failed := w.try(put(`{"at":"2024-01-02","at_day":2}`), rename, put(row))
	require.Len(t, failed, 2)
	for _, err := range failed {
		require.ErrorContains(t, err, `partition field named "at_day"`)
	}
	w.requireRows(row, row)
}

func TestOnlyAMessageThatMayStillComeExcusesAMissingRow(t *testing.T) {
	for name, c := range map[string]struct {
		tombstone bool
		unused    uint64
		sentAgain int
	}{
		"a message on its way": {sentAgain: 1},
		"a tombstone":          {tombstone: true},
		"a transaction marker": {unused: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := upsertBy("id")
			s.OnBadRow = config.DeadLetter
			w, stream := newWriter(t, s), &change.Stream{Pipeline: "p", Name: "s"}
			w.write(numbered(put(`{"id":1,"note":"a"}`), stream, 0, 0))
			partial := numbered(update(`{"id":2,"note":`+change.Unchanged+`}`), stream, 2, 0)
			partial.Origin.Unused = c.unused
			var empty []*change.Origin
			if c.tombstone {
				empty = append(empty, &change.Origin{Stream: stream, Seq: 1, Count: 1})
			}
			b, err := w.Submit(w.context(), w.batch([]write.Part{partial}), empty...)
			require.NoError(t, err)
			failed, err := b.Wait(w.context())
			require.NoError(t, err)
			require.Len(t, failed, c.sentAgain)
			w.requireRows(`{"id":1,"note":"a"}`)
			require.Len(t, w.rowsOf(deadLetters), 1-c.sentAgain)
		})
	}
}

func TestATombstonesDeadLetterIsReplayedAsADelete(t *testing.T) {
	w := strict(t, upsertBy("id"), config.DeadLetter)
	w.write(put(`{"id":1,"n":1}`), del(`{"id":"one"}`))
	letters := w.rowsOf(deadLetters)
	require.Len(t, letters, 1)
	require.Contains(t, letters[0], `"metadata":{"operation":"delete"}`)
}
