package write

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/dustin/go-humanize/english"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

// table is the writer of one table. Its own methods load, create and evolve the table in the catalog. Rows go through
// its queue, which uses deletes and orders at each commit.
type table struct {
	sink  *Sink
	name  lake.Name
	fixed bool
	// settings are the configured ones, unless the owner has replaced them while no job was queued.
	configured, settings *config.Settings
	committer            atomic.Pointer[commit.Committer]
	// replaces is set if this is the writer of another's replacement.
	replaces *table
	// looking says that Sink.Watch is having the table read again.
	looking atomic.Bool

	queue   queue
	deletes deleteWriter
	orders  order.History

	// owner is held by whoever may queue a job, and guards what follows.
	owner  lock
	window order.Window

	mu sync.Mutex
	// sourceKey is the key of the first source that named one.
	sourceKey []string
	// declared holds the shapes whose columns the schema is known to have.
	declared   map[*change.Shape]bool
	declaredIn schemaVersion
	// replacements holds the writers of the sources that are being reloaded.
	replacements map[sourceName]attached
}

func newTable(s *Sink, target *route.Target) *table {
	t := &table{sink: s, name: target.Name, configured: target.Settings, settings: target.Settings, fixed: target.Fixed, owner: make(lock, 1)}
	t.replacements = map[sourceName]attached{}
	t.queue = queue{table: t, unrecorded: ledger.Unrecorded{}}
	t.deletes = deleteWriter{table: t, index: keyindex.Index{Pool: s.options.Keys}}
	t.orders = order.History{Committer: t.committer.Load, Queued: t.queue.ordersWritten, Expressions: &s.expressions}
	t.orders.Store = keyorder.Store{
		Catalog: s.options.Catalog, Pool: s.options.Keys, InMemory: target.Settings.OrderWindow, OnLost: t.warnOfLostOrder,
		Outdated: func() func(key, value string) bool { return t.orders.Obsolete(t.settings.SourceColumn) },
	}
	return t
}

// schemaVersion identifies a schema among those of all the tables that have had one name.
type schemaVersion struct {
	table [16]byte
	id    int
}

func versionOf(view *commit.View) schemaVersion {
	return schemaVersion{view.Metadata.TableUUID(), view.Schema.ID}
}

// load returns the table as last seen, or with fresh as it is now. It returns nil if there is none.
func (t *table) load(ctx context.Context, fresh bool) (view *commit.View, err error) {
	switch c := t.committer.Load(); {
	case c != nil && !fresh:
		return c.View(), nil
	case c != nil:
		view, err = c.Refresh(ctx)
		if errors.Is(err, lake.ErrNoTable) {
			t.sink.warnings.warn(t.name, "dropped", "Table %s has been dropped, and with it the rows written so far", t.name)
		}
	default:
		view, err = commit.Load(ctx, t.sink.options.Catalog, t.name)
		if err == nil {
			c = commit.NewCommitter(t.sink.life, t.sink.options.Catalog, view)
			c.MaxSnapshots = t.sink.options.MaxSnapshots
			t.committer.CompareAndSwap(nil, c)
		}
	}
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil
	}
	return view, err
}

// keyFrom notes the key that a source names, and returns the one in force.
func (t *table) keyFrom(shapes []*change.Shape) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, shape := range shapes {
		if t.sourceKey == nil {
			t.sourceKey = shape.Key
		}
	}
	return t.sourceKey
}

func (t *table) layout(view *commit.View) (schema.Layout, error) {
	return schema.Check(view.Table, t.settings, t.keyFrom(nil))
}

// Missing is the refusal of a table that does not exist and may not be created.
func Missing(name lake.Name) error {
	return fault.Refuse("table %s does not exist: create it with CREATE TABLE %s (...) USING iceberg, or set create_table: true", name, schema.SQLName(name))
}

// create makes the table that a draft describes, unless another process is quicker.
func (t *table) create(ctx context.Context, draft *schema.Draft, properties map[string]string) (*commit.View, error) {
	if !t.settings.CreateTable {
		return nil, t.missing(ctx)
	}
	def, err := draft.Define(t.name, t.keyFrom(nil), t.fixed)
	if err != nil {
		return nil, err
	}
	maps.Copy(def.Properties, properties)
	_, err = t.sink.options.Catalog.Create(ctx, t.name, def)
	switch log := t.sink.options.Log; {
	case err == nil:
		log.Info(fmt.Sprintf("Created table %s with %s, for write_mode %s", t.name, english.Plural(def.Schema.NumFields(), "column", ""), t.settings.Mode))
		if inferred := draft.Inferred(); draft.Caveat != "" && len(inferred) > 0 {
			log.Warn(fmt.Sprintf("Table %s: the types of %s were inferred: %s", t.name, strings.Join(inferred, ", "), draft.Caveat))
		}
		t.warnOfSchema(def.Schema, nil)
	case !errors.Is(err, lake.ErrExists):
		return nil, fmt.Errorf("create table %s: %w", t.name, err)
	}
	view, err := t.load(ctx, true)
	if view == nil && err == nil {
		err = fmt.Errorf("table %s was created, but cannot be found", t.name)
	}
	return view, err
}

// ready upgrades the table if that is asked for, checks the rules, and gives it the columns that the shapes declare.
func (t *table) ready(ctx context.Context, view *commit.View, shapes []*change.Shape) (*commit.View, schema.Layout, error) {
	if s := t.settings; s.UpgradeTable && s.Upserts() && schema.NeedsUpgrade(view.Table) {
		landed, err := t.committer.Load().Commit(ctx, t.sink.brief, func(_ context.Context, base *commit.View) (*commit.Change, error) {
			return schema.Upgrade(base.Table), nil
		})
		if err != nil {
			return nil, schema.Layout{}, fmt.Errorf("upgrade table %s: %w", t.name, err)
		}
		view = landed.View
		t.sink.options.Log.Info(fmt.Sprintf("Upgraded table %s to format version 2 with upserts enabled", t.name))
	}
	layout, err := t.layout(view)
	if err != nil {
		return nil, layout, err
	}
	draft := schema.NewDraft(t.settings)
	t.mu.Lock()
	if t.declaredIn != versionOf(view) || len(t.declared) > schema.MaxColumns {
		t.declared, t.declaredIn = map[*change.Shape]bool{}, versionOf(view)
	}
	shapes = slices.DeleteFunc(slices.Clone(shapes), func(shape *change.Shape) bool { return t.declared[shape] })
	t.mu.Unlock()
	if len(shapes) == 0 {
		return view, layout, nil
	}
	for _, shape := range shapes {
		draft.Declare(shape)
	}
	view, err = t.evolve(ctx, view, draft)
	if err != nil {
		return nil, layout, err
	}
	t.mu.Lock()
	for _, shape := range shapes {
		t.declared[shape] = t.declaredIn == versionOf(view)
	}
	t.mu.Unlock()
	layout, err = t.layout(view)
	return view, layout, err
}

// evolve adds and widens columns as a draft asks.
func (t *table) evolve(ctx context.Context, view *commit.View, draft *schema.Draft) (*commit.View, error) {
	c, steps := draft.Evolve(view.Metadata)
	if c == nil {
		return view, nil
	}
	landed, err := t.committer.Load().Commit(ctx, t.sink.brief, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		c, steps = draft.Evolve(base.Metadata)
		return c, nil
	})
	if err != nil {
		return nil, fmt.Errorf("change the columns of %s: %w", t.name, err)
	}
	if len(steps) > 0 {
		t.sink.options.Log.Info(fmt.Sprintf("Table %s: %s", t.name, strings.Join(steps, "; ")))
		t.warnOfSchema(landed.View.Schema, schema.Warnings(view.Schema))
	}
	return landed.View, nil
}

func (t *table) warnOfLostOrder(err error) {
	t.sink.warnings.warn(t.name, "lost order", "Table %s has lost part of the stored order of its keys (%v), so a change from before now "+
		"that comes late may replace a newer one: have whatever removes its orphan files spare metadata/_order-*.stats", t.name, err)
}

// missing is Missing, unless the table is there but unfinished, so that CREATE TABLE would not help.
func (t *table) missing(ctx context.Context) error {
	if _, err := t.sink.options.Catalog.Load(ctx, t.name); lake.IsUnfinished(err) {
		// Only the text is kept, since an ErrNoTable would have the job staged again.
		return fault.Refuse("%s", err.Error())
	}
	return Missing(t.name)
}

// warnOfSchema logs the warnings about a new schema, other than those that are known.
func (t *table) warnOfSchema(now *iceberg.Schema, known []string) {
	for _, warning := range schema.Warnings(now) {
		if !slices.Contains(known, warning) {
			t.sink.options.Log.Warn(fmt.Sprintf("Table %s: %s", t.name, warning))
		}
	}
}
