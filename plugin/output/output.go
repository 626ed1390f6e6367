// Package output registers the dlc_iceberg output with Benthos.
//
// spec.go declares its fields and config.go parses them, so a new field goes in both. output.go has the life cycle:
// Connect, WriteBatch and Close. A batch is scheduled in batching.go, and decoded and routed in message.go. From there
// internal/write takes over. guard.go stops at messages that the pipeline around the output has made unsafe,
// and park.go puts messages into a parked table's spool and takes them out again.
package output

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/park"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/schedule"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/logs"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/observe"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// Name is the output's name in a configuration.
const Name = pipeline.OutputName

func init() {
	pipeline.RegisterNeeds(needsOf)
	if err := errors.Join(registerLint(), service.RegisterBatchOutput(Name, Spec(), construct)); err != nil {
		panic(err)
	}
}

type output struct {
	config  Config
	decoder format.Decoder
	log     *slog.Logger
	guard   guard
	// scheduler is nil if Benthos offers one batch at a time.
	scheduler *schedule.Scheduler
	// branch tells the output from others of its pipeline.
	branch string
	// routing is the mirror's Routing.
	routing string
	// otherInputs says that the pipeline is known to have an input that is not ours.
	otherInputs bool
	// replayKeys is for the replays of spools, whose indexes are of tables that keys may have too.
	keys, replayKeys *keyindex.Pool
	stopObjecting    func()
	offer            *link.Offer
	monitor          *observe.Monitor

	// life ends when Benthos tells the output to stop.
	life context.Context
	stop context.CancelFunc

	// Connect sets what follows, and then opens the connection.
	connection gate
	catalog    lake.Catalog
	sink       *write.Sink
	mirror     *mirror.Mirror
	parking    *park.Parking

	totals       totals
	optimization optimization
}

func construct(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
	config, err := Parse(conf)
	if err != nil {
		return nil, service.BatchPolicy{}, 0, err
	}
	o := &output{config: config, log: logs.Slog(res.Logger()), branch: branchOf(res), routing: routingOf(conf), monitor: observe.New(res.Metrics())}
	o.guard, err = newGuard(res, config)
	if err != nil {
		return nil, service.BatchPolicy{}, 0, err
	}
	o.life, o.stop = context.WithCancel(context.Background())
	o.connection.settled = make(chan struct{})
	o.optimization.report = o.monitor.Optimization(res.Metrics())
	o.config.Catalog.Log = o.log
	o.keys, o.replayKeys = config.keyPool(o.log), config.keyPool(o.log)
	o.otherInputs = pipeline.Around(res, Name) != nil && !o.guard.numbered
	if len(config.Routes.Default().Settings.Key) > 0 && !slices.ContainsFunc(config.rules, func(r *route.Rule) bool { return r.Settings.Upserts() }) {
		o.log.Warn("identifier_fields has no effect, since write_mode is append and every row is a new one: set write_mode: upsert to keep one row for each key")
	}
	o.decoder, err = format.New(config.decoding)
	if err != nil {
		return nil, service.BatchPolicy{}, 0, err
	}
	policy, inFlight, err := o.batchPolicy(conf)
	if err != nil {
		return nil, policy, 0, err
	}
	audit := config.decoding.Audit
	o.offer = link.NewOffer(res, feed.Audit{Enabled: audit.Enabled, OldRows: audit.OldRows})
	o.stopObjecting = shim.FailReadyWhile(o.monitor.Parking, res)
	return shim.UnreadyWhile(o.monitor.Blockage, shim.QuietConnect(o), res), policy, inFlight, nil
}

// Connect opens the catalog and checks the tables that the configuration names. Benthos calls it until it succeeds.
func (o *output) Connect(ctx context.Context) error {
	if err := o.startOptimizing(); err != nil {
		return err
	}
	if o.sink == nil {
		opened, err := catalog.Open(ctx, o.config.Catalog)
		if err != nil {
			return err
		}
		o.catalog = opened
		o.assemble()
	}
	targets, err := o.config.Routes.Fixed()
	for _, target := range targets {
		err = errors.Join(err, o.validate(ctx, target))
	}
	if err == nil {
		o.optimizeOpened()
		o.offer.Connect(o.mirror)
		o.connection.settle(true)
	}
	return err
}

// assemble makes the sink, the mirror and the parking, which know of each other.
func (o *output) assemble() {
	options := o.sinkOptions()
	o.mirror = o.newMirror()
	o.parking = park.New(park.Config{Output: parkable{o}, Mirror: o.mirror, Namespace: o.config.spoolNamespace})
	o.mirror.Parking = o.parking
	if o.config.spoolNamespace != "" {
		options.Parking = o.parking
	}
	o.sink = write.New(options)
	o.mirror.Sink = o.sink
}

func (o *output) sinkOptions() write.Options {
	return write.Options{
		Catalog: o.catalog, Log: o.log, Keys: o.keys, DeadLetters: o.config.deadLetters, MaxSnapshots: o.config.maxSnapshots,
		Branch: o.branch, Returns: o.guard.returns, OnCommit: o.committed,
		OnBadRows: o.monitor.BadRows, OnSkipped: o.monitor.Skipped, OnRetry: o.monitor.Retried,
	}
}

func (o *output) committed(r write.Report) {
	o.totals.add(r)
	o.optimizeAfter(r)
	o.monitor.Committed(r)
}

// WriteBatch returns once the batch is durable. It waits out faults, since a nack would let later changes overtake.
func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	failed, err := o.write(ctx, batch)
	if err != nil || len(failed) == 0 {
		return err
	}
	batchErr := service.NewBatchError(batch, failed[slices.Min(slices.Collect(maps.Keys(failed)))])
	for i, err := range failed {
		batchErr = batchErr.Failed(i, err)
	}
	return batchErr
}

// write stores a batch, and returns by index why any of its messages were left out.
func (o *output) write(ctx context.Context, batch service.MessageBatch) (failed map[int]error, err error) {
	if o.scheduler != nil {
		defer context.AfterFunc(ctx, o.stop)()
		return shim.Redeem(batch)
	}
	return inPieces(batch, func(piece service.MessageBatch, _ bool) (map[int]error, error) {
		submitted, err := o.submit(ctx, o.translate(piece))
		if err != nil {
			return nil, err
		}
		return submitted.Wait(ctx)
	})
}

// submit hands rows to the writer.
func (o *output) submit(ctx context.Context, rows schedule.Rows) (schedule.Submitted, error) {
	if rows.Halt != nil {
		return nil, o.sink.Halt(ctx, rows.Halt)
	}
	if err := o.admitWithoutParking(ctx, rows.Parts); err != nil {
		return nil, err
	}
	return o.sink.Submit(ctx, rows.Parts, rows.Empty...)
}

// Close finishes the writes in progress, and says what was written.
func (o *output) Close(ctx context.Context) error {
	o.stop()
	o.connection.settle(false)
	o.offer.Withdraw()
	o.stopObjecting()
	o.finishOptimizing(ctx)
	if o.sink == nil {
		return nil
	}
	o.parking.Close()
	o.sink.Close(ctx)
	o.totals.log(o.log)
	return errors.Join(o.keys.Close(), o.replayKeys.Close(), o.catalog.Close())
}

// gate holds writes back until the output has connected, or has closed without doing so.
type gate struct {
	once    sync.Once
	settled chan struct{}
	open    bool
}

func (g *gate) settle(open bool) {
	g.once.Do(func() {
		g.open = open
		close(g.settled)
	})
}

func (g *gate) await() (open bool) {
	<-g.settled
	return g.open
}

// totals counts what an output has written in its life.
type totals struct {
	mu               sync.Mutex
	tables           map[lake.Name]bool
	changes, commits int
}

func (t *totals) add(r write.Report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tables == nil {
		t.tables = map[lake.Name]bool{}
	}
	t.tables[r.Table] = true
	if r.Snapshot != nil {
		t.commits++
	}
	for _, n := range r.Rows {
		t.changes += n
	}
}

func (t *totals) log(log *slog.Logger) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.tables) == 0 {
		return
	}
	where := fmt.Sprintf("%d tables", len(t.tables))
	if len(t.tables) == 1 {
		where = slices.Collect(maps.Keys(t.tables))[0].String()
	}
	log.Info(fmt.Sprintf("Wrote %s to %s in %s", english.Plural(t.changes, "change", ""), where, english.Plural(t.commits, "commit", "")))
}
