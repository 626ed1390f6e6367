package status

import (
	"testing"

	"github.com/dlc-iceberg/dlc-connect/tests/rig/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
