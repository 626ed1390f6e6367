package status

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	defaultPeriod = 2 * time.Second
	// farewell is how long a process that stops may take to say so.
	farewell = 3 * time.Second
)

// Board is one process's link to its pipeline's status table.
type Board struct {
	Place
	// Streams is the pipeline's id in its streams, by which the parts know it. It defaults to the place's.
	Streams string
	// Epoch is that of a database pipeline's claim: the process replaces those with lower ones. It is 0 for the members
	// of a Kafka group, which run side by side.
	Epoch uint64
	Parts []Part
	Log   *slog.Logger
	// OnReport, which may be nil, is given each report, whether or not the lake can be reached.
	OnReport func(Report)
	// Period is how often the parts and the lake are asked. It defaults to two seconds.
	Period time.Duration
}

// run is the state of Board.Run, which only its own goroutine touches.
type run struct {
	Board
	id string
	// written is what the lake last took.
	written process
	// seen is the document that was last read, from the metadata file seenAt.
	seen   *document
	seenAt string

	handlers sync.WaitGroup
	handled  chan answer
	// taken holds the ids of the open requests that this process has begun on, and busy the targets of those in hand.
	taken map[uint64]bool
	busy  map[lake.Name]bool
	// answers holds those that the lake has yet to take.
	answers map[uint64]string
}

type answer struct {
	entry
	refusal string
}

// Run publishes reports and hands out requests until ctx ends or a later owner has written. Faults are logged and waited out.
func (b Board) Run(ctx context.Context) {
	r := &run{
		Board: b, id: uuid.NewString(), handled: make(chan answer, maxOpen),
		taken: map[uint64]bool{}, busy: map[lake.Name]bool{}, answers: map[uint64]string{},
	}
	r.Streams = cmp.Or(r.Streams, r.Pipeline)
	r.Period = cmp.Or(r.Period, defaultPeriod)
	ctx, cancel := context.WithCancel(ctx)
	r.loop(ctx)
	cancel()
	r.handlers.Wait()
	close(r.handled)
	for a := range r.handled {
		r.answers[a.ID] = a.refusal
	}
	if r.written.Written.IsZero() {
		return
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	_ = r.write(last, process{Report: r.report(), Stopped: true}) // Otherwise its silence tells.
}

func (r *run) loop(ctx context.Context) {
	var failures int
	var retry time.Time
	for {
		if report := r.report(); time.Now().After(retry) {
			err := r.exchange(ctx, report)
			switch {
			case ctx.Err() != nil || errors.Is(err, fault.ErrSuperseded):
				return
			case err == nil:
				failures = 0
			default:
				if failures == 0 {
					r.Log.Warn("The status table cannot be kept, so commands cannot see the pipeline. Rows are not affected",
						"table", r.Name().String(), "error", err)
				}
				retry = time.Now().Add(fault.Reconnect.After(failures))
				failures++
			}
		}
		select {
		case <-ctx.Done():
			return
		case a := <-r.handled:
			r.answers[a.ID] = a.refusal
			delete(r.busy, a.target())
		case <-time.After(r.Period):
		}
	}
}

func (r *run) report() Report {
	report := Report{Pipeline: r.Streams}
	for _, part := range r.Parts {
		part.Report(&report)
	}
	slices.SortFunc(report.Sources, func(a, b Source) int { return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name)) })
	slices.SortStableFunc(report.Targets, func(a, b Target) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Table, b.Table))
	})
	if r.OnReport != nil {
		r.OnReport(report)
	}
	return report
}

// exchange writes the report if that is due, and takes the new requests.
func (r *run) exchange(ctx context.Context, report Report) error {
	if len(r.answers) > 0 || time.Since(r.written.Written) >= heartbeat || differs(report, r.written.Report) {
		if err := r.write(ctx, process{Report: report}); err != nil {
			return err
		}
	}
	t, err := r.open(ctx)
	if err != nil {
		return err
	}
	if r.seen == nil || t.MetadataLocation == "" || t.MetadataLocation != r.seenAt {
		if r.seen, err = parse(t); err != nil {
			return err
		}
		r.seenAt = t.MetadataLocation
	}
	if r.seen.superseded(r.Epoch) {
		return fault.Superseded(r.Pipeline)
	}
	if _, listed := r.seen.Processes[r.id]; !listed {
		// The table was dropped, or this process was silent for too long.
		return r.write(ctx, process{Report: report})
	}
	r.take(ctx, t.Store)
	return nil
}

// differs overlooks the small swings of the lag, which would have an idle pipeline write all the time.
func differs(a, b Report) bool {
	if (a.Lag == nil) != (b.Lag == nil) {
		return true
	}
	if a.Lag != nil && (*a.Lag-*b.Lag).Abs() > max(5*time.Second, *b.Lag/4) {
		return true
	}
	return !reflect.DeepEqual(a.Sources, b.Sources) || !reflect.DeepEqual(a.Targets, b.Targets)
}

func (r *run) write(ctx context.Context, own process) error {
	own.Epoch = r.Epoch
	var store lake.Store
	var spent []string
	err := r.update(ctx, func(t *lake.Table, d *document) error {
		if d.superseded(r.Epoch) {
			return &fault.Refusal{Err: fault.Superseded(r.Pipeline)}
		}
		own.Written = time.Now()
		d.put(r.id, own)
		store = t.Store
		spent = append(spent, d.answer(r.id, r.answers, own.Written)...)
		return nil
	})
	if err != nil {
		return err
	}
	r.written = own
	for id := range r.answers {
		delete(r.taken, id)
	}
	clear(r.answers)
	if len(spent) > 0 {
		_ = store.Remove(ctx, spent...) // Left behind, they are only orphans.
	}
	return nil
}

// take starts on the first request of each target that this process has not answered.
func (r *run) take(ctx context.Context, store lake.Store) {
	for _, e := range r.seen.Requests {
		if _, answered := e.Answers[r.id]; answered || !e.open() || r.taken[e.ID] || r.busy[e.target()] {
			continue
		}
		r.taken[e.ID], r.busy[e.target()] = true, true
		r.handlers.Go(func() {
			r.Log.Info("Taking a request", "request", string(e.Kind), "table", e.target().String())
			switch err := r.handle(ctx, store, e); {
			case err == nil:
				r.handled <- answer{entry: e}
			case ctx.Err() == nil:
				r.handled <- answer{e, err.Error()}
			}
		})
	}
}

// handle returns an error only if the request is refused or ctx ends.
func (r *run) handle(ctx context.Context, store lake.Store, e entry) error {
	request := e.request(r.Streams)
	if e.KeysFile != "" {
		err := r.persist(ctx, func() (err error) {
			request.Keys, err = readKeys(ctx, store, e.KeysFile)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, part := range r.Parts {
		if err := r.persist(ctx, func() error { return part.Handle(ctx, request) }); err != nil {
			return err
		}
	}
	return nil
}

// persist repeats work until it succeeds or is refused.
func (r *run) persist(ctx context.Context, work func() error) error {
	attempts := fault.Policy{Forever: true, Log: r.Log}.Start()
	defer attempts.End(nil)
	for {
		err := work()
		if err == nil || fault.IsRefusal(err) {
			return err
		}
		if err := attempts.Pause(ctx, err); err != nil {
			return err
		}
	}
}
