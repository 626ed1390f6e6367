package shim

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

var (
	hurry  = make(chan struct{})
	hasten = sync.OnceFunc(func() { close(hurry) })
)

// Hurry is closed when components that are closing should drop the work that can wait.
func Hurry() <-chan struct{} { return hurry }

// Shutdown stands in for a deadline on Close. Benthos closes an output with none, and then exits under it when
// shutdown_timeout has passed. Shutdown closes Hurry at half of that time, which leaves the rest for saving state.
type Shutdown struct{ patience time.Duration }

// Configure reads the timeouts from the main configuration.
func (s *Shutdown) Configure(conf *service.ParsedConfig) {
	// An empty field is zero, and Benthos refuses a malformed one.
	delay, _ := conf.FieldDuration("shutdown_delay")
	timeout, _ := conf.FieldDuration("shutdown_timeout")
	s.patience = delay + timeout/2
}

// Listen must run only as Benthos itself begins to listen, since an earlier signal would no longer end the process.
func (s *Shutdown) Listen() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		time.AfterFunc(s.patience, hasten)
	}()
}
