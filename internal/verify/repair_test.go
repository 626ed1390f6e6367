package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// reread plays the pipeline: it replaces the lake's rows of the keys by the source's.
func (w *world) reread(_ context.Context, _ lake.Name, _ change.Table, keys [][]byte) error {
	sent := map[string]bool{}
	for _, key := range keys {
		sent[string(key)] = true
		w.rereads = append(w.rereads, string(key))
	}
	isSent := func(row string) bool { return sent[string(project([]byte(row), w.shape.Key))] }
	w.lake = slices.DeleteFunc(w.lake, isSent)
	for _, row := range w.source {
		if isSent(row) {
			w.lake = append(w.lake, row)
		}
	}
	return nil
}

func repairing(source, lake string) *world {
	w := newWorld(source, lake)
	w.options.Repair = true
	return w
}

func TestRepairSendsOnlyTheKeysThatDiffer(t *testing.T) {
	w := repairing(`{"ID":1,"v":1} {"ID":2} {"ID":4}`, `{"id":1,"v":2} {"id":3} {"id":4}`)
	r := w.verify(t)
	require.Equal(t, Equal, r.Status)
	require.EqualValues(t, 3, r.Repaired)
	require.Empty(t, r.Examples)
	require.Equal(t, []string{`{"ID":1}`, `{"ID":2}`, `{"ID":3}`}, w.rereads)
}

func TestRowsThatCannotBeStoredAreNamedAndLeftOutOfARepair(t *testing.T) {
	w := newWorld(`{"v":"NaN","ID":1} {"ID":2,"v":"NaN"} {"ID":3,"v":3} {"ID":"x"}`, `{"id":1,"v":1} {"id":3,"v":0}`)
	r := w.verify(t)
	require.Equal(t, [5]int64{4, 0, 0, 1, 2}, [5]int64{r.SourceRows, r.Missing, r.Extra, r.Changed, r.Unstorable})
	require.Contains(t, r.Problems[0], "3 of the source's rows cannot be stored")
	require.Contains(t, lines(r)[0], `{"id":1}: the lake has an older row, and the source's cannot be stored: column "v"`)
	require.Contains(t, lines(r)[1], `{"id":2}: the source's row cannot be stored: column "v"`)
	require.Empty(t, r.NotRepaired)

	w.options.Repair = true
	for _, repaired := range []int64{1, 0} {
		r = w.verify(t)
		require.Equal(t, Different, r.Status)
		require.Equal(t, []string{`{"ID":3}`}, w.rereads)
		require.Equal(t, [3]int64{repaired, 0, 2}, [3]int64{r.Repaired, r.Changed, r.Unstorable})
		require.Equal(t, unstorableLeftOut, r.NotRepaired)
	}
}

func TestRepairGoesOnPastTheFirstBatch(t *testing.T) {
	w := repairing("", "")
	for id := range recheckKeys + 7 {
		w.source = append(w.source, fmt.Sprintf(`{"ID":%d}`, id))
	}
	r := w.verify(t)
	require.Equal(t, Equal, r.Status)
	require.EqualValues(t, recheckKeys+7, r.Repaired)
}

func TestWhatARepairLeavesIsStillADifference(t *testing.T) {
	for reason, arrange := range map[string]func(*world, *Input){
		"append table":          func(w *world, _ *Input) { w.stored.Append = true },
		"changes left to store": func(w *world, _ *Input) { w.stuck = true },
		"key is not among":      func(w *world, _ *Input) { w.options.Ignore = []string{"id"} },
		"still differ": func(_ *world, in *Input) {
			in.Reread = func(context.Context, lake.Name, change.Table, [][]byte) error { return nil }
		},
		"not running": func(_ *world, in *Input) {
			in.Reread = func(context.Context, lake.Name, change.Table, [][]byte) error { return errors.New("it is not running") }
		},
	} {
		w := repairing(`{"ID":1,"v":1}`, `{"id":1,"v":2}`)
		table := w.table()
		arrange(w, table.Sources[0].Input)
		r := Run(t.Context(), []Table{table}, w.options)[0]
		require.NotEqual(t, Equal, r.Status, reason)
		require.NotEmpty(t, r.Examples, reason)
		require.Zero(t, r.Repaired, reason)
		require.Contains(t, r.NotRepaired, reason)
	}
}

func TestAMergedRowIsAskedOfItsOwnSource(t *testing.T) {
	a := repairing(`{"ID":1,"v":1}`, `{"id":1,"v":1,"dropped":"shop.orders"} {"id":1,"v":3,"dropped":"shop.more"}`)
	b := newWorld(`{"ID":1,"v":2}`, "")
	b.shape.Table.Name = "more"
	table := a.table()
	table.Sources = append(table.Sources, b.table().Sources...)
	require.Contains(t, Run(t.Context(), []Table{table}, a.options)[0].NotRepaired, "no source_column")

	a.stored.Key, a.stored.Convert.SourceColumn = []string{"dropped", "id"}, "dropped"
	Run(t.Context(), []Table{table}, a.options)
	require.Empty(t, a.rereads)
	require.Equal(t, []string{`{"ID":1}`}, b.rereads)
}

func TestColumnsThatAreNotComparedAreNamed(t *testing.T) {
	w := newWorld(`{"ID":1,"v":1}`, `{"id":1,"v":2}`)
	w.options.Ignore = []string{"V"}
	table := w.table()
	table.Sources[0].Unread = []string{"doubled"}
	require.Equal(t, Different, Run(t.Context(), []Table{table}, w.options)[0].Status)

	w.options.Ignore = append(w.options.Ignore, "doubled")
	var printed strings.Builder
	Print(&printed, Run(t.Context(), []Table{table}, w.options))
	require.Equal(t, "equal  lake.orders  1 row; not compared: v, doubled, dropped\n", printed.String())

	w.options.Ignore = append(w.options.Ignore, "id")
	require.Equal(t, Failed, Run(t.Context(), []Table{table}, w.options)[0].Status)
}

func TestATableThatLacksChangesWhichThePositionHasPassedIsLagging(t *testing.T) {
	w := newWorld(`{"ID":1}`, "")
	w.options.Wait = time.Hour
	table := w.table()
	standings := []Standing{Held, Coming, Current}
	table.Sources[0].Input.Standing = func(context.Context, lake.Name) (Standing, error) {
		next := standings[0]
		standings = standings[1:]
		if next == Current {
			w.lake = w.source
		}
		return next, nil
	}
	require.Equal(t, Lagging, Run(t.Context(), []Table{table}, w.options)[0].Status)
	require.Equal(t, Equal, Run(t.Context(), []Table{table}, w.options)[0].Status)
}
