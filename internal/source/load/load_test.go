package load

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

func TestBookmarkNeverPassesAChunkThatIsNotDone(t *testing.T) {
	var chunks Chunks[int]
	first, second, last := chunks.Add(10, false), chunks.Add(20, false), chunks.Add(0, true)
	last()
	second()
	_, moved := chunks.Advance()
	require.False(t, moved)
	require.False(t, chunks.Complete())
	first()
	bookmark, moved := chunks.Advance()
	require.True(t, moved)
	require.Equal(t, 20, bookmark)
	require.True(t, chunks.Complete())
}

func TestThrottleKeepsToItsRateAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var throttle Throttle
		for range 2 {
			began := time.Now()
			for range 100 {
				require.NoError(t, throttle.Wait(t.Context(), 50, 500))
			}
			require.Equal(t, 9*time.Second, time.Since(began), "the first second's rows pass at once")
			time.Sleep(time.Hour)
		}
	})
}

func TestWindowDropsTheKeysThatChangedSinceItOpened(t *testing.T) {
	shape := &change.Shape{Fields: []change.Field{
		{Name: "note", Type: iceberg.PrimitiveTypes.String},
		{Name: "price", Type: iceberg.DecimalTypeOf(9, 2)},
		{Name: "name", Type: iceberg.PrimitiveTypes.String},
	}}
	key := []string{"name", "price"}
	row := func(cents int64, name string) typed.Row {
		return typed.Row{}.Null().Decimal(cents, 2).Text([]byte(name))
	}
	var windows Windows
	windows.Note(change.Change{Shape: shape, Row: row(100, "a"), Typed: true})
	w := windows.Open(key)
	windows.Note(change.Change{Shape: shape, Row: []byte(`{"name":"\u00e9","price":10}`)})
	windows.Note(change.Change{Shape: shape, Before: row(150, "old"), Row: row(150, "new"), Typed: true})

	var block typed.Block
	for _, r := range []typed.Row{row(1000, "é"), row(100, "a"), row(150, "old"), row(100, "é"), row(150, "new")} {
		block = block.Append(r)
	}
	kept, removed := w.Filter(shape, block)
	require.Equal(t, 3, removed)
	require.Equal(t, typed.Block{}.Append(row(100, "a")).Append(row(100, "é")), kept)

	windows.CloseAll()
	require.True(t, w.Stale())
}
