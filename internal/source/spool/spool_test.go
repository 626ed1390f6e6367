package spool

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASpoolKeepsLittleInMemoryAndCanBeCutBackIntoItsFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var s Spool[byte]
	defer s.Reset()
	body := func(n byte) []byte { return bytes.Repeat([]byte{n}, 300_000) }
	var savepoint int64
	for n := range byte(100) {
		if n == 20 {
			savepoint = s.Size()
		}
		require.NoError(t, s.Add(0, body(n)))
		require.LessOrEqual(t, cap(s.records), 2*maxMemory)
	}
	s.Truncate(savepoint)
	for n := range byte(20) {
		require.NoError(t, s.Add(0, body(20+n)))
	}
	var next byte
	require.NoError(t, s.Each(func(_ byte, got []byte) error {
		require.True(t, bytes.Equal(body(next), got), "event %d", next)
		next++
		return nil
	}))
	require.EqualValues(t, 40, next)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
