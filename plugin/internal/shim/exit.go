package shim

import (
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Benthos has no way for an input to fail for good. It retries every error but ErrEndOfInput, and takes that one for
// success. So an input that gives up returns ErrEndOfInput and sets this flag, which cli.Run makes the exit status.
var failed atomic.Bool

// Fail records that a component has stopped on an error, which it has logged.
func Fail() { failed.Store(true) }

// Failed reports whether Fail has been called.
func Failed() bool { return failed.Load() }

// stoppedLag is beyond any alert's threshold. It is finite, since some exporters keep only integers.
const stoppedLag = 1_000_000_000

// StopInput logs why an input gives up, and returns the error that ends it. In a broker or in streams mode the
// process goes on, so the lag is what raises an alert.
func StopInput(res *service.Resources, lag *service.MetricGauge, cause error) error {
	res.Logger().Errorf("The input has stopped: %v", cause)
	lag.Set(stoppedLag)
	Fail()
	noteStopped(res)
	return service.ErrEndOfInput
}
