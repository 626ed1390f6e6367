package part

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

func TestAReloadLeavesNothingOfThePreviousGeneration(t *testing.T) {
	var d Sequencer
	var m order.Window
	for generation := range 100 {
		stream := &change.Stream{Pipeline: "p", Name: "s", Generation: strconv.Itoa(generation)}
		parts := []Part{{Origin: &change.Origin{Stream: stream, Count: 1}, Changes: make([]change.Change, 1)}}
		d.Admit(parts, nil)
		m.Record(nil, 1, func(int) []byte { return []byte{1, byte(generation)} }, func(int) *order.Memo { return &order.Memo{Order: parts[0].Order} })
	}
	m.Sweep()
	require.Len(t, d.streams, 1)
	require.Equal(t, 1, m.Len())
}
