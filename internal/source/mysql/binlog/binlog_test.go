package binlog

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPositionKeepsGapsInItsGTIDsAndSurvivesSaving(t *testing.T) {
	const a, b = "3e11fa47-71ca-11e1-9e33-c80aa9429562", "7a11fa47-71ca-11e1-9e33-c80aa9429562"
	start := Position{Offset{"binlog.000002", 4}, newGTIDs(false, a+":1-5")}
	p := start
	for _, id := range []struct {
		origin string
		number uint64
	}{{a, 6}, {a, 7}, {b, 1}, {a, 9}} {
		var err error
		p.GTIDs, err = p.GTIDs.with(id.origin, id.number)
		require.NoError(t, err)
	}
	text, err := json.Marshal(p)
	require.NoError(t, err)
	require.JSONEq(t, `{"file":"binlog.000002","pos":4,"gtid_flavor":"mysql","gtids":"`+a+`:1-7:9,`+b+`:1"}`, string(text))

	var saved Position
	require.NoError(t, json.Unmarshal(text, &saved))
	for other, want := range map[Position]bool{start: true, p: true, {GTIDs: newGTIDs(false, a+":1-8")}: false} {
		reached, err := saved.Reached(other)
		require.NoError(t, err)
		require.Equal(t, want, reached, "%v", other)
	}
}

func TestFileNumbersAreOrderedPastSixDigits(t *testing.T) {
	require.True(t, Offset{"binlog.999999", 500}.Before(Offset{"binlog.1000000", 4}))
}
