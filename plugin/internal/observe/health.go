package observe

import (
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// passing is how long a fault may last before its table counts as blocked. A refusal counts at once.
const passing = 3 * time.Second

// trouble is a retry loop that has not yet ended.
type trouble struct {
	table    string
	err      error
	since    time.Time
	blocking bool
}

// health knows which tables are blocked.
type health struct {
	blocked *service.MetricGauge

	mu       sync.Mutex
	troubles map[*fault.Loop]*trouble
	// changed is closed, and replaced, when there may be another answer from cause.
	changed chan struct{}
}

func newHealth(blocked *service.MetricGauge) *health {
	return &health{blocked: blocked, troubles: map[*fault.Loop]*trouble{}, changed: make(chan struct{})}
}

func (h *health) fail(loop *fault.Loop, table string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.troubles[loop]
	if t == nil {
		t = &trouble{table: table, since: time.Now()}
		h.troubles[loop] = t
	}
	earlier := t.table
	t.table, t.err = table, err
	t.blocking = t.blocking || fault.IsRefusal(err) || time.Since(t.since) >= passing
	h.update(earlier)
	h.update(table)
	h.notify()
}

func (h *health) clear(loop *fault.Loop) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.troubles[loop]; t != nil {
		delete(h.troubles, loop)
		h.update(t.table)
	}
}

// publish gives a table its series, so that dashboards show it before anything goes wrong.
func (h *health) publish(table string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.update(table)
}

func (h *health) update(table string) {
	var blocked int64
	for _, t := range h.troubles {
		if t.blocking && t.table == table {
			blocked = 1
		}
	}
	h.blocked.Set(blocked, table)
}

func (h *health) notify() {
	close(h.changed)
	h.changed = make(chan struct{})
}

// cause returns the oldest trouble that blocks a table, whose err is nil if none does.
func (h *health) cause() (oldest trouble, changed <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.troubles {
		if t.blocking && (oldest.err == nil || t.since.Before(oldest.since)) {
			oldest = *t
		}
	}
	return oldest, h.changed
}

// gist is the same for troubles that differ only in what varies from one attempt to the next.
func (t trouble) gist() string {
	if fault.IsRefusal(t.err) {
		return t.table + fault.Gist(t.err)
	}
	return "fault in " + t.table
}
