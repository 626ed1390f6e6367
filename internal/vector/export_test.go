package vector

import (
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// AppendFast converts the value at the start of b by the fast path alone.
func (v *Vector) AppendFast(b []byte) bool { return appendFast(v, b, 0, time.UTC) >= 0 }

// AppendGeneral converts the value at the start of b by the general path alone.
func (v *Vector) AppendGeneral(b []byte) bool {
	end, err := jsonscan.End(b, 0)
	return err == nil && appendPrimitive(v, b[:end], time.UTC) == nil
}
