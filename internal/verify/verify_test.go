package verify

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// world is a source table and its lake table, as JSON rows.
type world struct {
	source, lake []string
	shape        *change.Shape
	stored       *Stored
	// onWait plays the pipeline, or other writers, while the comparison waits. stuck keeps it from catching up.
	onWait func()
	stuck  bool
	scans  int
	// rereads holds the keys that repairs have sent.
	rereads []string
	options Options
}

func newWorld(source, lake string) *world {
	w := &world{source: strings.Fields(source), lake: strings.Fields(lake), onWait: func() {}, options: Options{Examples: 10}}
	w.shape = &change.Shape{Table: change.Table{Database: "shop", Name: "orders"}, Key: []string{"ID"}, Fields: []change.Field{
		{Name: "ID", Type: iceberg.PrimitiveTypes.Int64}, {Name: "v", Type: iceberg.DecimalTypeOf(9, 2)},
	}}
	columns := []iceberg.NestedField{
		{ID: 1, Name: "v", Type: iceberg.DecimalTypeOf(9, 2)},
		{ID: 2, Name: "id", Type: iceberg.PrimitiveTypes.Int64},
		{ID: 3, Name: "dropped", Type: iceberg.PrimitiveTypes.String},
	}
	w.stored = &Stored{Columns: columns, Key: []string{"id"}, Scan: w.scanLake}
	return w
}

func (w *world) scanLake(_ context.Context, choose scan.Choice, visit func(scan.Batch) error) error {
	// A file never changes, so its rows are its name.
	file := &datafile.File{Path: strings.Join(w.lake, " ")}
	columns, read := choose(file.Path)
	if !read {
		return nil
	}
	converter := vector.NewConverter(columns, vector.Options{IgnoreUnknown: true})
	for _, row := range w.lake {
		if _, err := converter.Append([]byte(row), w.shape, vector.AbsentIsNull); err != nil {
			return err
		}
	}
	return visit(scan.Batch{Rows: datafile.Rows{Batch: converter.Batch, Index: converter.Batch.All()}, File: file})
}

func (w *world) Scan(_ context.Context, _ *change.Shape, visit func([]byte) error) error {
	w.scans++
	for _, row := range w.source {
		if err := visit([]byte(row)); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) Lookup(_ context.Context, shape *change.Shape, keys [][]byte, visit func([]byte) error) error {
	wanted := map[string]bool{}
	for _, key := range keys {
		wanted[string(key)] = true
	}
	for _, row := range w.source {
		if wanted[string(project([]byte(row), shape.Key))] {
			if err := visit([]byte(row)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *world) Now(context.Context) (func([]byte) (bool, error), error) {
	w.onWait()
	return func([]byte) (bool, error) { return !w.stuck, nil }, nil
}

func (w *world) table() Table {
	input := &Input{Scanner: w, Reread: w.reread, State: func(context.Context) ([]byte, error) { return nil, nil }}
	return Table{Name: lake.Name{Namespace: "lake", Table: "orders"}, Sources: []Source{{Input: input, Shape: w.shape}}, Open: func(context.Context) (*Stored, error) { return w.stored, nil }}
}

func (w *world) verify(t *testing.T) Result {
	return Run(t.Context(), []Table{w.table()}, w.options)[0]
}

func lines(r Result) (lines []string) {
	for _, d := range r.Examples {
		lines = append(lines, d.String())
	}
	return lines
}

func TestSpellingAndOrderDoNotMatter(t *testing.T) {
	w := newWorld(`{"ID":1,"v":1.5} {"ID":2,"v":null}`, `{"id":2,"dropped":"x"} {"id":1,"v":"1.50"}`)
	w.onWait = func() { t.Error("equal tables need no wait") }
	require.Equal(t, Result{Table: "lake.orders", Sources: []string{"shop.orders"}, Status: Equal, SourceRows: 2, LakeRows: 2, NotCompared: []string{"dropped"}}, w.verify(t))
}

func TestEachKindOfDifferenceIsNamed(t *testing.T) {
	w := newWorld(`{"ID":1,"v":19.9} {"ID":2} {"ID":4} {"ID":9007199254740993} {"ID":10,"v":0}`,
		`{"id":1,"v":19.09} {"id":3} {"id":4} {"id":4} {"id":9007199254740993} {"id":10}`)
	r := w.verify(t)
	require.Equal(t, Different, r.Status)
	require.Equal(t, []string{
		`{"id":1} v: source "19.90", lake "19.09"`,
		`{"id":2}: missing from the lake`,
		`{"id":3}: only in the lake`,
		`{"id":4}: 1 in the source, 2 in the lake`,
		`{"id":10} v: source "0.00", lake null`,
	}, lines(r))
	require.Equal(t, [3]int64{1, 2, 2}, [3]int64{r.Missing, r.Extra, r.Changed})
	require.Equal(t, 1, w.scans, "the keys are looked up")
}

func TestLagIsNoDifference(t *testing.T) {
	w := newWorld(`{"ID":1,"v":2} {"ID":2}`, `{"id":1,"v":1} {"id":3}`)
	w.stuck, w.options.Wait = true, time.Millisecond
	r := w.verify(t)
	require.Equal(t, Lagging, r.Status)
	require.Len(t, r.Examples, 3)

	w.stuck, w.onWait = false, func() { w.lake = w.source }
	require.Equal(t, Equal, w.verify(t).Status)
}

func TestRowThatKeepsChangingIsBusyAndHidesNoOther(t *testing.T) {
	w := newWorld(`{"ID":1,"v":0} {"ID":2,"v":5}`, `{"id":1,"v":-1} {"id":2,"v":5}`)
	n := 0
	w.onWait = func() {
		n += 2
		w.lake[0], w.source[0] = fmt.Sprintf(`{"id":1,"v":%d}`, n-1), fmt.Sprintf(`{"ID":1,"v":%d}`, n)
	}
	r := w.verify(t)
	require.Equal(t, Equal, r.Status)
	require.EqualValues(t, 1, r.Busy)

	w.lake[1] = `{"id":2,"v":6}`
	require.Equal(t, []string{`{"id":2} v: source "5.00", lake "6.00"`}, lines(w.verify(t)))
}

func TestRowThatChangesAndChangesBackIsNoDifference(t *testing.T) {
	w := newWorld(`{"ID":1,"v":0}`, `{"id":1,"v":1}`)
	w.onWait = func() { w.onWait = func() { w.lake = w.source } }
	require.Equal(t, Equal, w.verify(t).Status)
}

func TestTableWithNoKeyIsAMultiset(t *testing.T) {
	w := newWorld(`{"ID":1} {"ID":1} {"ID":2} {"ID":2}`, `{"id":1} {"id":1} {"id":2} {"id":3}`)
	w.shape.Key, w.stored.Key, w.stored.Append = nil, nil, true
	lacking := `{"v":null,"id":2}: 2 in the source, 1 in the lake`
	require.ElementsMatch(t, []string{lacking, `{"v":null,"id":3}: only in the lake`}, lines(w.verify(t)))
	w.options.AllowHistory = true
	require.Equal(t, []string{lacking}, lines(w.verify(t)))
}

func TestEqualRowsOfATableWithNoKeyAreEachCounted(t *testing.T) {
	w := newWorld(`{"ID":1} {"ID":1} {"ID":1} {"ID":1} {"ID":2}`, `{"id":1} {"id":2} {"id":2} {"id":2}`)
	w.shape.Key, w.stored.Key, w.stored.Append = nil, nil, true
	r := w.verify(t)
	require.Equal(t, [3]int64{3, 2, 0}, [3]int64{r.Missing, r.Extra, r.Changed})
	require.Len(t, r.Examples, 2)
}

func TestHistoryIsAllowedInAppendTablesOnly(t *testing.T) {
	w := newWorld(`{"ID":1,"v":2}`, `{"id":1,"v":1} {"id":1,"v":2}`)
	w.options.AllowHistory = true
	require.Equal(t, Different, w.verify(t).Status)
	w.stored.Append = true
	require.Equal(t, Equal, w.verify(t).Status)
}

func TestMergedSourcesAreToldApartByTheSourceColumn(t *testing.T) {
	a := newWorld(`{"ID":1,"v":1}`, `{"id":1,"v":1,"dropped":"shop.orders"} {"id":1,"v":3,"dropped":"shop.more"}`)
	a.stored.Key, a.stored.Convert.SourceColumn = []string{"dropped", "id"}, "dropped"
	b := newWorld(`{"ID":1,"v":2}`, "")
	b.shape.Table.Name = "more"
	table := a.table()
	table.Sources = append(table.Sources, b.table().Sources...)
	require.Equal(t, []string{`{"id":1,"dropped":"shop.more"} v: source "2.00", lake "3.00"`}, lines(Run(t.Context(), []Table{table}, a.options)[0]))
}

func TestProblemsOfTheWholeTable(t *testing.T) {
	w := newWorld(`{"ID":1,"v":"NaN"} {"ID":2,"note":"x"}`, `{"id":2}`)
	w.shape.Fields = append(w.shape.Fields, change.Field{Name: "note"})
	r := w.verify(t)
	require.Equal(t, Different, r.Status)
	require.Len(t, r.Problems, 2)
	require.Equal(t, `the table lacks the column "note"`, r.Problems[0])
	require.Contains(t, r.Problems[1], `shop.orders {"ID":1}: column "v"`)

	w.options.Ignore, w.lake = []string{"NOTE", "v"}, append(w.lake, `{"id":1}`)
	require.Equal(t, Equal, w.verify(t).Status)

	stored := w.stored
	w.stored = nil
	require.Equal(t, []string{"the table does not exist"}, w.verify(t).Problems)
	w.onWait = func() { w.stored = stored }
	require.Equal(t, Equal, w.verify(t).Status)

	stored.Scan = func(context.Context, scan.Choice, func(scan.Batch) error) error {
		return errors.New("no such file")
	}
	require.Equal(t, Failed, w.verify(t).Status)
}

func TestColumnsThatThePipelineRenamesOrLeavesOut(t *testing.T) {
	w := newWorld(`{"ID":1,"price":2,"note":"x"}`, `{"id":1,"v":3}`)
	w.shape.Fields = []change.Field{w.shape.Fields[0], {Name: "price"}, {Name: "note"}}
	w.stored.Convert.Aliases = map[change.Table]map[string]int{w.shape.Table: {"price": 1, "note": 0}}
	r := w.verify(t)
	require.Empty(t, r.Problems)
	require.Equal(t, []string{`{"id":1} v: source "2.00", lake "3.00"`}, lines(r))
}

func TestTableThatIsAlteredMeanwhileIsReadAgain(t *testing.T) {
	w := newWorld(`{"ID":1}`, `{"id":1}`)
	w.stored.Scan = func(context.Context, scan.Choice, func(scan.Batch) error) error {
		return errAltered
	}
	require.Equal(t, Failed, w.verify(t).Status)
	w.onWait = func() { w.stored.Scan = w.scanLake }
	require.Equal(t, Equal, w.verify(t).Status)
}

func TestManyDifferencesAreCountedButFewAreKept(t *testing.T) {
	w := newWorld("", "")
	for id := range recheckKeys + 7 {
		w.source = append(w.source, fmt.Sprintf(`{"ID":%d}`, id))
	}
	r := w.verify(t)
	require.Equal(t, [2]int64{recheckKeys, 7}, [2]int64{r.Missing, r.Unconfirmed})
	require.Len(t, r.Examples, w.options.Examples)
}

func TestSplitPilesFindTheSameKeysAsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	p, err := newSpillFile()
	require.NoError(t, err)
	defer p.close()
	var want, got []string
	for id := range uint64(3000) {
		key, copies := fmt.Append(nil, id), 1+100*int(1/(id+1)) // The first key alone is over the limit.
		for range copies {
			require.NoError(t, p.add(record{key, 2 * id, false}))
			require.NoError(t, p.add(record{key, 2 * id, true}))
		}
		if random.IntN(20) == 0 {
			want = append(want, string(key))
			require.NoError(t, p.add(record{key, 2*id + random.Uint64N(2), random.IntN(2) == 0}))
		}
	}
	require.NoError(t, p.unmatched(50, false, func(key string) error {
		got = append(got, key)
		return nil
	}))
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(t, want, got)
}

func TestLongValuesAreShownWhereTheyDiffer(t *testing.T) {
	same := strings.Repeat("订", 1000)
	d := Difference{Kind: Changed, Key: []byte("{}"), Columns: []Values{{"body", []byte(same + "a" + same), []byte(same + "b" + same)}}}
	require.Regexp(t, `^\{\} body: source …订{14}a订{13}…, lake …订{14}b订{13}…$`, d.String())
}
