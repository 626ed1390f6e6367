package lake

import (
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// NotIceberg refuses a catalog entry of another kind, such as "a view".
func NotIceberg(name Name, kind string) error {
	return fault.Refuse("%s is %s, not an Iceberg table: DESC FORMATTED %s shows what it is; write to another name, or replace it with an Iceberg table",
		name, kind, name)
}
