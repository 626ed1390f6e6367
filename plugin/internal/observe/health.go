package observe

import (
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// faultGrace is how long a fault may last before its table counts as blocked. A refusal counts at once.
const faultGrace = 3 * time.Second

// failure is the latest error of a retry loop that has not yet ended.
type failure struct {
	table    string
	err      error
	since    time.Time
	blocking bool
}

// health knows which tables are blocked.
type health struct {
	blocked *service.MetricGauge

	mu       sync.Mutex
	failures map[*fault.Loop]*failure
	// changed is closed, and replaced, at each failed attempt.
	changed chan struct{}
}

func newHealth(blocked *service.MetricGauge) *health {
	return &health{blocked: blocked, failures: map[*fault.Loop]*failure{}, changed: make(chan struct{})}
}

// fail records a failed attempt of a loop.
func (h *health) fail(loop *fault.Loop, table string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.failures[loop]
	if f == nil {
		f = &failure{table: table, since: time.Now()}
		h.failures[loop] = f
	}
	earlier := f.table
	f.table, f.err = table, err
	f.blocking = f.blocking || fault.IsRefusal(err) || time.Since(f.since) >= faultGrace
	h.update(earlier)
	h.update(table)
	close(h.changed)
	h.changed = make(chan struct{})
}

// clear records that a loop has ended, or is getting through.
func (h *health) clear(loop *fault.Loop) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.failures[loop]; f != nil {
		delete(h.failures, loop)
		h.update(f.table)
	}
}

// publish gives a table its series, so that dashboards show it before anything goes wrong.
func (h *health) publish(table string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.update(table)
}

// update sets a table's gauge. The caller holds the lock.
func (h *health) update(table string) {
	var blocked int64
	for _, f := range h.failures {
		if f.blocking && f.table == table {
			blocked = 1
		}
	}
	h.blocked.Set(blocked, table)
}

// Blockage says why the table that has been blocked longest is so, or returns nil. It is a shim.Blockage.
func (m *Monitor) Blockage() (changed <-chan struct{}, cause error) {
	h := m.health
	h.mu.Lock()
	defer h.mu.Unlock()
	var oldest *failure
	for _, f := range h.failures {
		if f.blocking && (oldest == nil || f.since.Before(oldest.since)) {
			oldest = f
		}
	}
	if oldest == nil {
		return h.changed, nil
	}
	return h.changed, blockedError(*oldest)
}
