package drivers

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheOutputAloneLinksNoDriver(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "github.com/dlc-iceberg/dlc-connect/plugin/output").Output()
	require.NoError(t, err)
	require.Contains(t, string(deps), "internal/catalog/sqlcat\n")
	require.NotRegexp(t, "jackc/pgx|go-sql-driver", string(deps))
}
