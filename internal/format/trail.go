package format

import (
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// TrailPosition returns where a GoldenGate record stands in its trail, and its time in milliseconds. It reports
// false for any other change, and for a record that lacks either.
func TrailPosition(c *change.Change) (position, millis uint64, ok bool) {
	if !c.Shape.Partial || c.Record == nil || member(c.Record, "op_type") == nil {
		return 0, 0, false
	}
	position, err := strconv.ParseUint(textOf(member(c.Record, "pos")), 10, 64)
	if err != nil {
		return 0, 0, false
	}
	// The times are only compared with each other, so their zone does not matter.
	micros, err := vector.ParseInstant([]byte(textOf(member(c.Record, "op_ts"))), time.UTC)
	if err != nil || micros < 0 {
		return 0, 0, false
	}
	return position, uint64(micros / 1000), true
}
