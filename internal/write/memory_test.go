package write

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestAReloadLeavesNothingOfThePreviousGeneration(t *testing.T) {
	var d domains
	var m memory
	for generation := range 100 {
		stream := &change.Stream{Pipeline: "p", Name: "s", Generation: strconv.Itoa(generation)}
		parts := []Part{{Origin: &change.Origin{Stream: stream, Count: 1}, Changes: make([]change.Change, 1)}}
		d.admit(parts, nil)
		m.learn(&staged{slots: []slot{{key: []byte{1, byte(generation)}, changed: true, memo: memo{order: parts[0].order}}}})
	}
	m.sweep()
	require.Len(t, d.streams, 1)
	require.Equal(t, 1, m.keys.Len())
}
