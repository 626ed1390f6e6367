// Package sourcetest is an in-memory source.Feed for the tests of readers.
package sourcetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
)

// Row maps column names to their values' JSON text.
type Row map[string]string

// Feed applies changes to tables in memory, which it names database.table. Every checkpoint is durable
// at once. It skips no replays, and leaves stored rows' columns alone when a schema changes.
// The zero value is ready, and may serve several runs in turn.
type Feed struct {
	// Append makes every table an append table. A table with no key is one in any case.
	Append bool
	// Key, if set, is every table's key, as with `identifier_fields`.
	Key []string
	// Audit and OldRows are passed on in every table's source.Handling.
	Audit, OldRows bool
	// Skip leaves every table out, as a route can.
	Skip bool
	// Parks lets tables be parked. Otherwise Park refuses.
	Parks bool
	// OnEmit, if set, is called before each change is applied. Its error interrupts the run.
	OnEmit func(change.Change) error

	mu         sync.Mutex
	tables     map[string]*table
	changes    []change.Change
	altered    []change.SchemaChange
	loads      []source.Load
	checkpoint source.Checkpoint
	reloads    []change.Table
}

type table struct {
	target source.Handling
	rows   map[string]Row
	loaded bool
	// loading lasts from BeginLoad until EndLoad, and held is the logged changes that wait for that.
	loading bool
	held    []change.Change
	windows load.Windows
	parked  error
}

var _ source.Feed = (*Feed)(nil)

// Announce implements source.Feed.
func (f *Feed) Announce(_ context.Context, shape *change.Shape) (source.Handling, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.announce(shape).target, nil
}

func (f *Feed) announce(shape *change.Shape) *table {
	if f.tables == nil {
		f.tables = map[string]*table{}
	}
	t := f.tables[shape.Table.Qualified()]
	if t == nil {
		t = &table{rows: map[string]Row{}}
		f.tables[shape.Table.Qualified()] = t
	}
	t.target = source.Handling{Append: true}
	key := f.Key
	if key == nil {
		key = shape.Key
	}
	if !f.Append && len(key) > 0 {
		t.target = source.Handling{Key: key}
	}
	t.target.Skip, t.target.Audit, t.target.OldRows = f.Skip, f.Audit, f.OldRows
	return t
}

// Emit implements source.Feed. It prints typed rows as JSON, which tests can spell.
func (f *Feed) Emit(ctx context.Context, c change.Change) error {
	return f.emit(ctx, typed.AsJSON(c), nil)
}

// emit applies a change, unless it comes through a window that drops it.
func (f *Feed) emit(ctx context.Context, c change.Change, through *load.Window) error {
	if f.OnEmit != nil {
		if err := f.OnEmit(c); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tables[c.Shape.Table.Qualified()]
	if t == nil {
		return fault.Refuse("%s was not announced", c.Shape.Table)
	}
	if through != nil && through.Stale() {
		return source.ErrStaleWindow
	}
	if through != nil && through.Changed(c) {
		return ctx.Err()
	}
	c.Row, c.Before = slices.Clone(c.Row), slices.Clone(c.Before)
	f.changes = append(f.changes, c)
	if c.Op != change.Load {
		if t.loading && t.target.TakesOnce() {
			t.held = append(t.held, c)
			return ctx.Err()
		}
		if t.loading && bytes.Contains(c.Row, []byte(change.Unchanged)) {
			return fault.Refuse("an update of %s lacks values while the table is loading: %s", c.Shape.Table, c.Row)
		}
		t.windows.Note(c)
	}
	if err := t.apply(c); err != nil {
		return &fault.Refusal{Err: err}
	}
	return ctx.Err()
}

// OpenWindow implements source.Feed.
func (f *Feed) OpenWindow(name change.Table) source.Window {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tables[name.Qualified()]
	w := t.windows.Open(t.target.Key)
	if !t.loading {
		w.Close()
	}
	return window{f, w}
}

type window struct {
	feed *Feed
	keys *load.Window
}

func (w window) Close() {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	w.keys.Close()
}

func (w window) Emit(ctx context.Context, shape *change.Shape, block typed.Block, rows int) error {
	found := 0
	printer := typed.NewPrinter(shape)
	for row := range block.Rows() {
		if err := w.feed.emit(ctx, change.Change{Op: change.Load, Shape: shape, Row: printer.Append(nil, row)}, w.keys); err != nil {
			return err
		}
		found++
	}
	if found != rows {
		return fault.Refuse("a block of %d rows was said to hold %d", found, rows)
	}
	return nil
}

func (t *table) apply(c change.Change) error {
	row, err := parse(c.Row)
	if err != nil {
		return err
	}
	if t.target.Append {
		if c.Op != change.Delete {
			t.rows[fmt.Sprintf("%012d", len(t.rows))] = row
		}
		return nil
	}
	old := row
	if c.Before != nil {
		if old, err = parse(c.Before); err != nil {
			return err
		}
	}
	stored := t.rows[t.key(old)]
	delete(t.rows, t.key(old))
	if c.Op == change.Delete {
		return nil
	}
	for name, value := range row {
		if value == change.Unchanged {
			row[name] = stored[name]
		}
	}
	t.rows[t.key(row)] = row
	return nil
}

func (t *table) key(row Row) string {
	var key strings.Builder
	for _, name := range t.target.Key {
		key.WriteString(row[name] + ",")
	}
	return key.String()
}

func parse(text []byte) (Row, error) {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(text, &values); err != nil {
		return nil, fmt.Errorf("parse row %s: %w", text, err)
	}
	row := make(Row, len(values))
	for name, value := range values {
		row[name] = string(value)
	}
	return row, nil
}

// Alter implements source.Feed. It asks for a reload when rows were filled or rewritten, or the table renamed.
func (f *Feed) Alter(_ context.Context, c change.SchemaChange) (source.Handling, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.altered = append(f.altered, c)
	interrupted := false
	if c.Old != nil && f.tables[c.Old.Table.Qualified()] != nil {
		old := f.tables[c.Old.Table.Qualified()]
		old.windows.CloseAll()
		interrupted = old.loading && old.target.TakesOnce()
	}
	if c.New == nil {
		return source.Handling{Skip: true}, nil
	}
	t := f.announce(c.New)
	if c.Truncated && !t.target.Append {
		clear(t.rows)
	}
	target := t.target
	target.Reload = interrupted || c.Rewritten || len(c.Filled) > 0 ||
		c.Old == nil && len(t.rows) > 0 || c.Old != nil && c.Old.Table != c.New.Table
	if target.Reload {
		t.loading, t.held = false, nil
	}
	return target, nil
}

// Drain implements source.Feed. A change is stored as soon as it is emitted.
func (f *Feed) Drain(context.Context, change.Table) error { return nil }

// BeginLoad implements source.Feed.
func (f *Feed) BeginLoad(_ context.Context, l source.Load) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.announce(l.Shape)
	if l.Resume && t.target.Append {
		return fault.Refuse("%s is an append table, so its load cannot be resumed", l.Shape.Table)
	}
	if !l.Resume {
		clear(t.rows)
	}
	t.windows.CloseAll()
	t.loaded, t.loading, t.held, t.parked = false, true, nil, nil
	f.loads = append(f.loads, l)
	return nil
}

// EndLoad implements source.Feed.
func (f *Feed) EndLoad(name change.Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tables[name.Qualified()]
	for _, c := range t.held {
		if err := t.apply(c); err != nil {
			panic(err) // Only a row that is not JSON gets here.
		}
	}
	t.windows.CloseAll()
	t.loaded, t.loading, t.held = t.loaded || t.loading, false, nil
}

// RequestReload has Reloads return a table, as the command `table reload` does.
func (f *Feed) RequestReload(name change.Table) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reloads = append(f.reloads, name)
}

// Reloads implements source.Feed.
func (f *Feed) Reloads() []change.Table {
	f.mu.Lock()
	defer f.mu.Unlock()
	reloads := f.reloads
	f.reloads = nil
	return reloads
}

// Park implements source.Feed.
func (f *Feed) Park(name change.Table, cause error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.Parks {
		return &fault.Refusal{Err: cause}
	}
	t := f.tables[name.Qualified()]
	if t == nil {
		t = f.announce(&change.Shape{Table: name})
	}
	t.windows.CloseAll()
	t.loaded, t.loading, t.held, t.parked = false, false, nil, cause
	return nil
}

// Parked returns why a table is parked. It returns nil once a load of it has begun.
func (f *Feed) Parked(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if t := f.tables[name]; t != nil {
		return t.parked
	}
	return nil
}

// Checkpoint implements source.Feed.
func (f *Feed) Checkpoint(c source.Checkpoint) {
	f.mu.Lock()
	f.checkpoint = c
	f.mu.Unlock()
	if c.Durable != nil {
		c.Durable()
	}
}

// Save implements source.Feed.
func (f *Feed) Save(_ context.Context, c source.Checkpoint) error {
	f.Checkpoint(c)
	return nil
}

// Lag implements source.Feed.
func (f *Feed) Lag(time.Duration) {}

// State returns the last checkpoint's state, or nil if there has been none.
func (f *Feed) State() ([]byte, error) {
	f.mu.Lock()
	state := f.checkpoint.State
	f.mu.Unlock()
	if state == nil {
		return nil, nil
	}
	return state()
}

// Rows returns a table's rows: in the order of their keys' text, or of their arrival in an append table.
func (f *Feed) Rows(name string) []Row {
	f.mu.Lock()
	defer f.mu.Unlock()
	var rows []Row
	if t := f.tables[name]; t != nil {
		for _, key := range slices.Sorted(maps.Keys(t.rows)) {
			rows = append(rows, t.rows[key])
		}
	}
	return rows
}

// Loaded reports whether a table's latest load has ended.
func (f *Feed) Loaded(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tables[name] != nil && f.tables[name].loaded
}

// Changes returns every change emitted so far.
func (f *Feed) Changes() []change.Change { return locked(f, &f.changes) }

// SchemaChanges returns every schema change so far.
func (f *Feed) SchemaChanges() []change.SchemaChange { return locked(f, &f.altered) }

// Loads returns every load begun so far.
func (f *Feed) Loads() []source.Load { return locked(f, &f.loads) }

func locked[T any](f *Feed, list *[]T) []T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(*list)
}
