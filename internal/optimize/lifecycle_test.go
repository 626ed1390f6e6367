package optimize

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func keepFor(age time.Duration) Config {
	c := Defaults()
	c.Lifecycle = Lifecycle{Column: "B", MaxAge: age}
	return c
}

func aged(id int, age time.Duration) string {
	return fmt.Sprintf(`{"a":%d,"b":"%s"}`, id, time.Now().Add(-age).UTC().Format(time.RFC3339))
}

func timed() []iceberg.Type {
	return []iceberg.Type{iceberg.PrimitiveTypes.Int64, iceberg.PrimitiveTypes.TimestampTz}
}

func TestLifecycleRemovesOldRows(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		def := tabletest.Define(timed()...)
		def.Properties["format-version"] = version
		tb := tabletest.Create(t, laketest.Local(t), def)
		tb.Append(aged(1, 40*day), aged(2, 30*day+time.Hour))
		tb.Append(aged(3, 40*day), aged(4, 30*day-time.Hour))
		tb.Append(aged(5, 40*day), `{"a":6}`)
		tb.Append(aged(7, -day))
		rows := tb.Rows()

		dry, err := newOptimizer(t, keepFor(30*day)).Run(t.Context(), tb.Committer, Options{DryRun: true})
		require.NoError(t, err)
		require.EqualValues(t, 4, dry.RowsExpired)
		require.Equal(t, rows, tb.Rows())

		before := tb.View().SnapshotID()
		require.EqualValues(t, 4, run(t, tb, keepFor(30*day), Steady).RowsExpired)
		kept := strings.Join(tb.Rows(), "")
		require.ElementsMatch(t, []string{`"a":4`, `"a":6`, `"a":7`}, regexp.MustCompile(`"a":\d`).FindAllString(kept, -1))
		require.False(t, tb.Fresh().OnlyRewrittenSince(before))
		require.Zero(t, run(t, tb, keepFor(30*day), Steady))
	}
}

func TestLifecycleDropsWholeFilesUnread(t *testing.T) {
	byPartition := tabletest.Define(timed()...)
	byPartition.Spec, byPartition.Properties["write.metadata.metrics.default"] = tabletest.PartitionBy(2, iceberg.DayTransform{}), "none"
	for _, tb := range []*tabletest.Table{
		tabletest.Create(t, laketest.Local(t), tabletest.Define(timed()...)), tabletest.Create(t, laketest.Local(t), byPartition),
	} {
		old, young := aged(1, 33*day), aged(3, day)
		tb.Append(old, aged(2, 33*day))
		tb.Append(young)
		tb.Upsert(position, nil, old)
		data, _ := tb.Files()
		for _, f := range data {
			require.NoError(t, os.Remove(strings.TrimPrefix(f.Path, "file://")))
		}
		require.EqualValues(t, 1, run(t, tb, keepFor(30*day), Steady).RowsExpired)
		run(t, tb, keepFor(30*day), Steady)
		left, deletes := tb.Files()
		require.Equal(t, data[1:], left)
		require.Empty(t, deletes)
	}
}

func TestLifecycleSparesARowThatIsRenewedMeanwhile(t *testing.T) {
	for _, encoding := range encodings {
		tb := tabletest.Create(t, laketest.Local(t), tabletest.Define(timed()...))
		tb.Append(aged(1, 40*day), aged(2, 40*day), aged(3, 0))
		require.NoError(t, runOvertaken(t, tb, keepFor(30*day), func() { tb.Upsert(encoding, []string{aged(1, 0)}) }))
		require.ElementsMatch(t, []string{`"a":1`, `"a":3`}, regexp.MustCompile(`"a":\d`).FindAllString(strings.Join(tb.Rows(), ""), -1))
	}
}

func TestCutoffReadsColumnsWithoutAZoneInTheGivenOne(t *testing.T) {
	types, now := iceberg.PrimitiveTypes, time.Date(2024, 3, 10, 20, 0, 0, 0, time.UTC)
	l := Lifecycle{Column: "a", MaxAge: day, Zone: time.FixedZone("", 8*3600)}
	for kind, want := range map[iceberg.Type]int64{
		types.TimestampTz: time.Date(2024, 3, 9, 20, 0, 0, 0, time.UTC).UnixMicro(),
		types.Timestamp:   time.Date(2024, 3, 10, 4, 0, 0, 0, time.UTC).UnixMicro(),
		types.Date:        time.Date(2024, 3, 10, 0, 0, 0, 0, time.UTC).Unix() / 86400,
	} {
		limit, err := l.cutoff(&commit.View{Schema: tabletest.Define(kind).Schema}, now)
		require.NoError(t, err)
		require.Equal(t, want, limit.below, kind)
	}
}

func TestLifecycleNamesAColumnThatWillNotDo(t *testing.T) {
	tb, c := newTable(t, false), keepFor(day)
	for column, want := range map[string]string{"created": `no column "created"`, "region": `"region" of shop.orders is string`} {
		tb.Append(order(1, 0))
		tb.Append(order(2, 0))
		c.Lifecycle.Column = column
		work, err := newOptimizer(t, c).Run(t.Context(), tb.Committer, Options{Effort: Tidy})
		require.ErrorContains(t, err, want)
		require.NotZero(t, work.FilesRewritten, "the other steps run")
	}
	c.Lifecycle.Tables = regexp.MustCompile(`^shop\.events$`)
	require.Zero(t, run(t, tb, c, Tidy).RowsExpired)
}
