package ledger

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

func TestARowSetAgreesWithAMapAfterBeingStored(t *testing.T) {
	const numbers, pieces = 4, 20
	random := rand.New(rand.NewPCG(1, 4))
	fill := func() (*rowSet, map[part.RowID]bool) {
		set, model := &rowSet{}, map[part.RowID]bool{}
		for range random.IntN(12) {
			number, from := 1<<40+random.Uint64N(numbers), random.Uint64N(pieces-3)
			to := from + 1 + random.Uint64N(3)
			set.add(number, span{from, to})
			for piece := from; piece < to; piece++ {
				model[part.RowID{Number: number, Piece: piece}] = true
			}
		}
		return set, model
	}
	for range 500 {
		a, inA := fill()
		b, inB := fill()
		intersects := a.intersects(b)
		a.addAll(b)
		a.dropBelow(1<<40 + 1)
		text, err := json.Marshal(a)
		require.NoError(t, err)
		stored := &rowSet{}
		require.NoError(t, json.Unmarshal(text, stored))
		shared := false
		for i := range uint64(numbers * pieces) {
			id := part.RowID{Number: 1<<40 + i/pieces, Piece: i % pieces}
			shared = shared || inA[id] && inB[id]
			require.Equal(t, (inA[id] || inB[id]) && i >= pieces, stored.has(id))
		}
		require.Equal(t, shared, intersects)
	}
}
