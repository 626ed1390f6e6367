// Package takeover runs two and three writers of one pipeline against one table, a step at a time in an order that
// a seed fixes, and holds the table to the source. The sink, the mirror and the commit loop are the real ones.
// The inputs, the catalog and storage are models.
package takeover

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

var (
	histories = flag.Uint64("histories", 300, "how many histories to run")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history; 0 takes a fresh one")
)

// scenario is the kind of pipeline that a history has.
type scenario struct {
	database                                     bool
	partitions, processes                        int
	appends, partial, filters, shuffles, reloads bool
}

// history is one run. Only its own goroutine changes it, and only while all others are blocked.
type history struct {
	*rand.Rand
	scenario
	t          *testing.T
	lake       *memoryLake
	target     *route.Target
	logs       []*partition
	writers    []*writer
	epoch      uint64
	goroutines sync.WaitGroup
	trace      []string
	// shown holds the last version of each key that the table has shown, as of the metadata watched.
	shown   map[int]sighting
	watched table.Metadata
}

// action is a step that a writer can take next.
type action struct {
	writer *writer
	name   string
	weight int
	do     func()
}

// usual is the weight of most actions.
const usual = 10

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{t: t, shown: map[int]sighting{}, Rand: rand.New(rand.NewPCG(seed, 0)), lake: &memoryLake{files: map[string][]byte{}}}
	h.scenario = scenario{
		database: seed%2 == 0, partitions: 1, processes: 2 + int(seed/2%2),
		appends: h.IntN(8) == 0, partial: h.IntN(2) == 0, filters: h.IntN(3) == 0, shuffles: h.IntN(3) == 0,
	}
	if h.database {
		h.reloads = h.IntN(2) == 0
	} else {
		h.partitions += h.IntN(2)
	}
	settings := config.Defaults()
	if !h.appends {
		settings.Mode = []config.Mode{config.Upsert, config.AppendThenUpsert}[h.IntN(2)]
		settings.Encoding = []config.Encoding{config.Position, config.Equality}[h.IntN(2)]
	}
	h.target = &route.Target{Name: tabletest.Name, Settings: &settings}
	h.note("%+v, %s, %s deletes", h.scenario, settings.Mode, settings.Encoding)
	for i := range h.partitions {
		h.logs = append(h.logs, newPartition(h.Rand, h.scenario, i))
		for n, e := range h.logs[i].log {
			h.note("%s event %d: %s", h.logs[i].name, n, e)
		}
	}
	return h
}

func (h *history) note(format string, args ...any) {
	h.trace = append(h.trace, fmt.Sprintf(format, args...))
}

// run plays the history until no writer, old or new, has anything left to do.
func (h *history) run() error {
	const maxSteps = 5000
	defer h.goroutines.Wait()
	defer func() {
		for _, w := range h.writers {
			w.kill()
		}
	}()
	first := h.newWriter()
	for _, p := range h.logs {
		first.claim(p)
	}
	takeovers := h.processes - 1
	if !h.database {
		takeovers += h.IntN(2)
	}
	for step := range maxSteps {
		// Time is the bubble's. Every pause between attempts is over by then.
		time.Sleep(10 * time.Second)
		synctest.Wait()
		if err := h.watch(); err != nil {
			return err
		}
		actions := h.actions(step)
		switch {
		case takeovers > 0 && (len(actions) == 0 || h.IntN(25) == 0):
			takeovers--
			h.takeOver()
		case len(actions) == 0:
			return h.requireFinished()
		default:
			h.take(actions, step)
		}
	}
	return fmt.Errorf("the writers are not done after %d steps", maxSteps)
}

// actions lists what the writers that are not frozen can do, or else what the frozen ones can.
func (h *history) actions(step int) []action {
	var awake, frozen []action
	for _, w := range h.writers {
		own := w.actions()
		// Goroutines that one step wakes reach their stalls in any order.
		slices.SortStableFunc(own, func(a, b action) int { return cmp.Compare(a.name, b.name) })
		if w.frozen > step {
			frozen = append(frozen, own...)
		} else {
			awake = append(awake, own...)
		}
	}
	if len(awake) == 0 {
		return frozen
	}
	return awake
}

func (h *history) take(actions []action, step int) {
	var lots []action
	for _, a := range actions {
		lots = append(lots, slices.Repeat([]action{a}, a.weight)...)
	}
	a := lots[h.IntN(len(lots))]
	h.note("%s %s", a.writer.name, a.name)
	a.do()
	a.writer.fuse--
	if a.writer.fuse == 0 {
		a.writer.frozen = step + 20 + h.IntN(150)
	} else if h.IntN(20) == 0 {
		a.writer.frozen = step + h.IntN(40)
	}
}

// takeOver starts another process or, once all run, moves a Kafka partition between them.
func (h *history) takeOver() {
	p := h.logs[h.IntN(len(h.logs))]
	loser := p.owner.writer
	heir := h.writers[h.IntN(len(h.writers))]
	if len(h.writers) < h.processes {
		heir = h.newWriter()
	} else if heir.ctx.Err() != nil {
		return
	}
	heir.claim(p)
	heir.fuse = h.IntN(16)
	if heir == loser || h.IntN(5) > 0 {
		return
	}
	h.note("%s is killed", loser.name)
	loser.kill()
	for _, p := range h.logs {
		if p.owner.writer == loser {
			heir.claim(p)
		}
	}
}

// sighting is the number of the event that made a row, and whether the table has shown the key without a row since.
type sighting struct {
	n    int
	gone bool
}

// watch holds that no key goes back to an earlier row, even for a while. That is not promised where a process dies
// with changes out of order, nor across a reload.
func (h *history) watch() error {
	if h.shuffles || h.reloads || h.lake.metadata == h.watched {
		return nil
	}
	h.watched = h.lake.metadata
	before := maps.Clone(h.shown)
	for id, last := range before {
		h.shown[id] = sighting{last.n, true}
	}
	for _, text := range h.rows() {
		var r row
		if _, err := fmt.Sscanf(text, `{"id":%d,"n":%d`, &r.id, &r.n); err != nil {
			return err
		}
		if last, ok := before[r.id]; ok && (r.n < last.n || r.n == last.n && last.gone) {
			return fmt.Errorf("the table has gone back to %s", text)
		}
		h.shown[r.id] = sighting{n: r.n}
	}
	return nil
}

func (h *history) rows() []string {
	if h.lake.metadata == nil {
		return nil
	}
	view, err := commit.Load(h.t.Context(), connection{lake: h.lake, stall: func(string) error { return nil }}, h.target.Name)
	require.NoError(h.t, err)
	return slices.Sorted(slices.Values(tabletest.Rows(h.t, view)))
}

func (h *history) requireFinished() error {
	for _, p := range h.logs {
		if !p.owner.finished() {
			return fmt.Errorf("%s is stuck at event %d of %s", p.owner.writer.name, p.owner.reached.event, p.name)
		}
	}
	return nil
}

// play runs a history and checks its table.
func play(t *testing.T, seed uint64) (*history, error) {
	h := newHistory(t, seed)
	if err := h.run(); err != nil {
		return h, err
	}
	var want []string
	for _, p := range h.logs {
		want = append(want, p.want...)
	}
	got := h.rows()
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return h, fmt.Errorf("the table holds %s, and the source %s", got, want)
	}
	return h, nil
}

func TestTheTableEndsAsItsSourceWhoeverStalls(t *testing.T) {
	first := cmp.Or(*firstSeed, rand.Uint64N(1<<40))
	fmt.Printf("takeover: %d histories from seed %d\n", *histories, first)
	// Nearly all that a history allocates is short-lived, and collecting it often would double the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	// All share one bubble, since libraries keep pools of encoders whose channels belong to the one that made them.
	synctest.Test(t, func(t *testing.T) {
		for seed := first; seed < first+*histories; seed++ {
			h, err := play(t, seed)
			if err != nil {
				if !t.Failed() {
					t.Log(strings.Join(h.trace, "\n"))
				}
				t.Errorf("%+v: %v\nRun it again: go test ./tests/takeover -seed %d -histories 1", h.scenario, err, seed)
			}
			if (seed-first)%20 == 0 {
				again, _ := play(t, seed)
				require.Equal(t, h.trace, again.trace, "seed %d gave two histories", seed)
			}
		}
	})
}
