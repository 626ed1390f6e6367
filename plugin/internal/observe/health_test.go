package observe

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

var orders = lake.Name{Namespace: "shop", Table: "orders"}

func newMonitor() *Monitor { return New(service.MockResources().Metrics()) }

func cause(m *Monitor) error {
	_, err := m.Blockage()
	return err
}

func TestARefusalBlocksAtOnceAndAFaultOnlyIfItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, failing, refused := newMonitor(), &fault.Loop{}, &fault.Loop{}
		m.Retried(orders, failing, errors.New("timeout"))
		changed, err := m.Blockage()
		require.NoError(t, err)

		time.Sleep(faultGrace)
		m.Retried(lake.Name{}, refused, fault.Refuse("no"))
		<-changed
		require.ErrorContains(t, cause(m), "the output is blocked: a write was refused")

		m.Retried(orders, failing, errors.New("timeout"))
		require.ErrorContains(t, cause(m), "table shop.orders is blocked: the catalog or storage fails", "it is the older one")

		m.Retried(orders, failing, fault.ErrConflict)
		require.ErrorContains(t, cause(m), "the output is blocked")
		m.Retried(lake.Name{}, refused, nil)
		require.NoError(t, cause(m))
	})
}

func TestTheCauseGivesTheKindOfErrorAndNoValue(t *testing.T) {
	onFile := func(errno error) error { return &fs.PathError{Op: "write", Path: "name=secret/1.parquet", Err: errno} }
	for kind, err := range map[string]error{
		"bad row":                          errors.New(`bad row in shop.orders: "secret" is not a number`),
		"table shop.orders does not exist": errors.New("table shop.orders does not exist: secret"),
		"no space left on device":          fmt.Errorf("%w: free space on the warehouse's disk", onFile(syscall.ENOSPC)),
		"read-only file system":            fmt.Errorf("%w: mount the warehouse for writing", onFile(syscall.EROFS)),
		"permission denied":                onFile(syscall.EACCES),
		"a write was refused":              errors.New("secret"),
	} {
		m := newMonitor()
		m.Retried(orders, &fault.Loop{}, fault.Refuse("%w", err))
		require.ErrorContains(t, cause(m), "table shop.orders is blocked: "+kind)
		require.NotContains(t, fmt.Sprint(cause(m)), "secret")
	}
}
