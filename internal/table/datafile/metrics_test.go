package datafile_test

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestBoundsOfVeryLongValuesAreCutAndStillHold(t *testing.T) {
	common := strings.Repeat("😀", 10_000)
	least, greatest := common+"a", common+"b"
	rows := []string{`{"a":"` + least + `"}`, `{"a":"` + greatest + `"}`}
	_, entry := written(t, iceberg.Properties{"write.metadata.metrics.default": "full"}, rows, types.String)
	lower, upper := string(entry.LowerBoundValues()[1]), string(entry.UpperBoundValues()[1])
	require.True(t, lower == strings.Repeat("😀", 4096) && lower <= least)
	require.True(t, upper == strings.Repeat("😀", 4095)+"😁" && upper >= greatest)
}
