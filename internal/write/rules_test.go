package write_test

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

const upsertEnabled = "write.upsert.enabled"

// existing creates shop.orders (id, region, n) as another program would.
func (w *writer) existing(partitioned bool, properties ...string) *tabletest.Table {
	def := tabletest.Orders(partitioned)
	for i := 0; i < len(properties); i += 2 {
		def.Properties[properties[i]] = properties[i+1]
	}
	return tabletest.Create(w.t, w.catalog, def)
}

const row1, row1b = `{"id":1,"region":"eu","n":1}`, `{"id":1,"region":"eu","n":2}`

func TestAppendAddsEveryRowInEitherFormatVersion(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		s := config.Defaults()
		s.Key = []string{"id"}
		w := newWriter(t, s)
		w.existing(true, "format-version", version)
		w.write(put(row1), msg(change.Insert, row1), truncate())
		w.write(msg(change.Load, row1b))
		w.requireRows(row1, row1, row1b)
		require.Equal(t, version, fmt.Sprint(w.view().Metadata.Version()))
	}
}

func TestRefusalsNameTheirRemedies(t *testing.T) {
	const alter = "ALTER TABLE shop.orders SET TBLPROPERTIES ('format-version'='2', 'write.upsert.enabled'='true')"
	for name, c := range map[string]struct {
		settings    config.Settings
		partitioned bool
		properties  []string
		want        []string
	}{
		"append to an upsert table": {config.Defaults(), false, []string{upsertEnabled, "TRUE"}, []string{"write_mode: upsert", "'write.upsert.enabled'='false'"}},
		"upsert to version 1":       {upsertBy("id"), false, []string{"format-version", "1", upsertEnabled, "true"}, []string{"version 1", alter, "upgrade_table: true"}},
		"upsert not enabled":        {upsertBy("id"), false, nil, []string{alter, "upgrade_table: true"}},
		"version 3":                 {config.Defaults(), false, []string{"format-version", "3"}, []string{"version 3", "versions 1 and 2"}},
		"key lacks the partition":   {upsertBy("id"), true, []string{upsertEnabled, "true"}, []string{"identifier_fields: [id, region]", "allow_partition_moves: true"}},
		"key is no column":          {upsertBy("code"), false, []string{upsertEnabled, "true"}, []string{`"code"`, "identifier_fields"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, c.settings)
			w.existing(c.partitioned, c.properties...)
			err := w.Validate(t.Context(), w.target)
			for _, want := range append(c.want, "shop.orders") {
				require.ErrorContains(t, err, want)
			}
		})
	}
}

func TestARefusedTableIsWrittenOnceMended(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	outsider := w.existing(false, "format-version", "1")
	finish := w.blocked([]write.Part{put(row1), update(row1b)}, "SET TBLPROPERTIES")
	outsider.Update(table.NewUpgradeFormatVersionUpdate(2), table.NewSetPropertiesUpdate(iceberg.Properties{upsertEnabled: "true"}))
	finish()
	w.requireRows(row1b)
}

func TestUpgradeTableKeepsAndReplacesOldRows(t *testing.T) {
	s := upsertBy("id")
	s.UpgradeTable = true
	w := newWriter(t, s)
	const row2 = `{"id":2,"region":"us","n":1}`
	w.existing(false, "format-version", "1").Append(row1, row1, row2)
	require.NoError(t, w.Validate(t.Context(), w.target))
	require.Equal(t, 2, w.view().Metadata.Version())
	w.write(update(row1b))
	w.requireRows(row1b, row2)
}

func TestAnUpdateInAppendModeIsABadRow(t *testing.T) {
	s := config.Defaults()
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	w.existing(false, "format-version", "1")
	failed := w.try(put(row1), update(row1b), del(row1))
	require.Len(t, failed, 2)
	for _, err := range failed {
		require.ErrorContains(t, err, "write_mode: upsert")
		require.ErrorContains(t, err, "ALTER TABLE shop.orders SET TBLPROPERTIES ('format-version'='2', 'write.upsert.enabled'='true')")
	}
	w.requireRows(row1)
}

func TestTheKeyComesFromTheConfigThenTheTableThenTheSource(t *testing.T) {
	byRegion := &change.Shape{Key: []string{"REGION"}}
	rows := []write.Part{from(byRegion, put(row1)), from(byRegion, put(`{"id":2,"region":"eu","n":1}`)), from(byRegion, put(`{"id":2,"region":"us","n":3}`))}
	for _, c := range []struct {
		key   []string
		own   string
		first string
	}{{[]string{"n"}, "id", `{"id":2,"region":"eu","n":1}`}, {nil, "`id`", row1}, {nil, "", `{"id":2,"region":"eu","n":1}`}} {
		w := newWriter(t, upsertBy(c.key...))
		w.existing(false, upsertEnabled, "true", "dlc.ao.data.govern.sorted.keys", c.own)
		w.write(rows...)
		w.requireRows(c.first, `{"id":2,"region":"us","n":3}`)
	}
	newWriter(t, upsertBy()).blocked([]write.Part{put(row1)}, "upserts need a key", "identifier_fields")
}

func TestANewUpsertTable(t *testing.T) {
	s := upsertBy("ID")
	s.Properties = map[string]string{"owner": "sales"}
	w := newWriter(t, s)
	w.write(put(row1))
	view := w.view()
	require.Equal(t, 2, view.Metadata.Version())
	require.Subset(t, view.Properties, map[string]string{
		upsertEnabled: "true", "write.distribution-mode": "hash", "write.update.mode": "merge-on-read", "owner": "sales",
	})
	require.Equal(t, []string{"id"}, schema.OwnKey(view.Table))

	s.CreateTable = false
	w = newWriter(t, s)
	require.ErrorContains(t, w.Validate(t.Context(), w.target), "create_table: true")
}

func TestNotNullRefusesOnlyTheRowThatHoldsANull(t *testing.T) {
	s := config.Defaults()
	s.Columns, s.OnBadRow = pins(t, "id", "INT NOT NULL", "n", "INT"), config.Reject
	w := newWriter(t, s)
	failed := w.try(put(`{"id":1}`), put(`{"id":null,"n":2}`), put(`{"n":3}`))
	require.Len(t, failed, 2)
	require.ErrorContains(t, failed[1], `column "id" is NOT NULL`)
	require.ErrorContains(t, failed[2], "ALTER TABLE shop.orders ALTER COLUMN id DROP NOT NULL")
	w.requireRows(`{"id":1,"n":null}`)
}

func TestKeysOfEveryTypeSurviveARestart(t *testing.T) {
	for typ, values := range map[string][3]string{
		"DATE":           {`"2024-02-29"`, `"2024/02/29"`, `"1969-12-31"`},
		"TIME":           {`"13:05:00.5"`, `"13:05:00.500000"`, `"00:00:00"`},
		"TIMESTAMP":      {`"2024-02-29T13:05:00"`, `"2024-02-29 13:05:00.000"`, `"1900-01-01T00:00:00.000001"`},
		"TIMESTAMP_LTZ":  {`"2024-02-29T13:05:00Z"`, `"2024-02-29T21:05:00+08:00"`, `"2024-02-29T13:05:00.000001Z"`},
		"DECIMAL(38,2)":  {`"-1.50"`, `-1.5`, `"123456789012345678901234567890123456.78"`},
		"VARBINARY":      {`"AAE="`, `"AAE="`, `"AAEA"`},
		"BINARY(2)":      {`"AAE="`, `"AAE="`, `"AQA="`},
		"UUID":           {`"f79c3e09-677c-4bbd-a479-3f349cb785e7"`, `"F79C3E09-677C-4BBD-A479-3F349CB785E7"`, `"00000000-0000-0000-0000-000000000000"`},
		"BOOLEAN":        {`true`, `"true"`, `false`},
		"VARCHAR(10000)": {`"é and more than sixteen bytes"`, `"\u00e9 and more than sixteen bytes"`, `""`},
	} {
		for _, encoding := range []config.Encoding{config.Position, config.Equality} {
			t.Run(typ+" "+string(encoding), func(t *testing.T) {
				s := upsertBy("k")
				s.Columns, s.Encoding, s.PartitionBy = pins(t, "k", typ, "n", "INT"), encoding, partitions(t, "k")
				row := func(value string, n int) string { return fmt.Sprintf(`{"k":%s,"n":%d}`, value, n) }
				w := newWriter(t, s)
				w.write(put(row(values[0], 1)), put(row(values[2], 1)))
				w = w.restart()
				w.write(update(row(values[1], 2)))
				w.requireRows(row(values[0], 2), row(values[2], 1))
				w.write(del(row(values[1], 0)))
				w.requireRows(row(values[2], 1))
			})
		}
	}
}

func TestColumnsMatchByNameInAnyOrderAndCase(t *testing.T) {
	s := config.Defaults()
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	w.existing(false)
	failed := w.try(put(`{"N":1,"Region":"eu","ID":1}`), put(`{"id":2,"ID":3}`))
	require.ErrorContains(t, failed[1], `column "id" appears twice`)
	w.requireRows(row1)

	w = newWriter(t, s)
	def := tabletest.Orders(false)
	def.Schema = iceberg.NewSchema(0, def.Schema.Field(0), iceberg.NestedField{ID: 2, Name: "ID", Type: iceberg.PrimitiveTypes.Int64})
	tabletest.Create(t, w.catalog, def)
	require.ErrorContains(t, w.Validate(t.Context(), w.target), `"id" and "ID" differ only in letter case`)
}

func TestColumnsAreAddedAndWidenedUnderEarlierBatches(t *testing.T) {
	s := upsertBy("id")
	s.Columns, s.PartitionBy = pins(t, "id", "INT", "f", "FLOAT", "d", "DECIMAL(3,1)"), partitions(t, "id")
	w := newWriter(t, s)
	w.writeAll([][]write.Part{
		{put(`{"id":1,"f":0.5,"d":1.5}`), put(`{"id":2,"f":0.5,"d":1.5}`)},
		{put(`{"id":5000000000,"f":0.123456789012,"d":12345.5,"s":{"a":1}}`), update(`{"id":1,"d":2}`)},
		{put(`{"id":3,"s":{"b":[1]}}`), del(`{"id":2}`)},
	})
	w.requireRows(`{"id":1,"f":null,"d":"2.0","s":null}`, `{"id":3,"f":null,"d":null,"s":{"a":null,"b":[1]}}`,
		`{"id":5000000000,"f":0.123456789012,"d":"12345.5","s":{"a":1,"b":null}}`)
}
