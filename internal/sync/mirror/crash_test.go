package mirror_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// event is an entry of a table's log. With ddl, rows is what the table then holds, should it be loaded.
type event struct {
	op   change.Op
	ddl  *change.SchemaChange
	rows string
}

func insert(row string) event { return event{op: change.Insert, rows: row} }

func becomes(name, columns, rows string, c change.SchemaChange) event {
	if name != "" {
		c.New = shape(name, columns)
	}
	return event{ddl: &c, rows: rows}
}

// script is a source. Its first event says what the table is at the start.
type script []event

type bookmark struct {
	Next int
	Load bool
}

var errEnd = fault.Refuse("the log has ended")

func (s script) Run(ctx context.Context, saved []byte, f source.Feed) (err error) {
	at := bookmark{Next: 1, Load: true}
	if saved != nil {
		err = json.Unmarshal(saved, &at)
	}
	checkpoint := func() source.Checkpoint {
		state, err := json.Marshal(at)
		return source.Checkpoint{State: func() ([]byte, error) { return state, err }}
	}
	var now *change.Shape
	for _, e := range s[:at.Next] {
		if e.ddl != nil {
			now = e.ddl.New
		}
	}
	if err == nil && now != nil {
		_, err = f.Announce(ctx, now)
	}
	emit := func(op change.Op, rows string) (err error) {
		for row := range strings.FieldsSeq(rows) {
			err = errors.Join(err, f.Emit(ctx, change.Change{Shape: now, Op: op, Row: []byte(row)}))
		}
		return err
	}
	for ; err == nil && (at.Load || at.Next < len(s)); f.Checkpoint(checkpoint()) {
		if at.Load {
			if err := errors.Join(f.Save(ctx, checkpoint()), f.BeginLoad(ctx, source.Load{Shape: now}), load(ctx, f, now, s[at.Next-1].rows)); err != nil {
				return err
			}
			f.EndLoad(now.Table)
			at.Load = false
			continue
		}
		e := s[at.Next]
		if e.ddl == nil {
			err = emit(e.op, e.rows)
		} else {
			c := *e.ddl
			c.Old, now = now, c.New
			var target source.Handling
			target, err = f.Alter(ctx, c)
			at.Load = target.Reload
		}
		at.Next++
		if err != nil {
			return err
		}
	}
	if err == nil {
		err = f.Save(ctx, checkpoint())
	}
	for err == nil && reloading(f.(status.Part)) {
		err = fault.Sleep(ctx, 10*time.Millisecond)
	}
	if err != nil {
		return err
	}
	return errEnd
}

// load sends rows, given as JSON objects of integers and strings, through one window.
func load(ctx context.Context, f source.Feed, shape *change.Shape, rows string) error {
	var block typed.Block
	for text := range strings.FieldsSeq(rows) {
		var values map[string]any
		if err := json.Unmarshal([]byte(text), &values); err != nil {
			return fault.Refuse("the script's row %s: %v", text, err)
		}
		var row typed.Row
		for _, field := range shape.Fields {
			switch value := values[field.Name].(type) {
			case float64:
				row = row.Int(int64(value))
			case string:
				row = row.Text([]byte(value))
			default:
				return fault.Refuse("the script's row %s has no integer or string for %s", text, field.Name)
			}
		}
		block = block.Append(row)
	}
	window := f.OpenWindow(shape.Table)
	defer window.Close()
	return window.Emit(ctx, shape, block, len(strings.Fields(rows)))
}

func reloading(f status.Part) bool {
	var report status.Report
	f.Report(&report)
	return slices.ContainsFunc(report.Sources, func(s status.Source) bool { return s.State == status.Reloading })
}

// crashing is the catalog of a process that dies as a given commit lands, before it hears of that.
type crashing struct {
	lake.Catalog
	die context.CancelFunc

	mu   sync.Mutex
	left int
}

func (m *crashing) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (t *lake.Table, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.left > 0 {
		t, err = m.Catalog.Commit(ctx, base, reqs, updates)
		m.left--
	}
	if m.left == 0 {
		m.die()
		return nil, errors.New("the process is dead")
	}
	return t, err
}

// outage is a catalog that loses the reply to a given commit, and then cannot read that table for as long as a
// commit's attempts last.
type outage struct {
	lake.Catalog

	mu             sync.Mutex
	commits, loads int
	table          lake.Name
	// lostReply says that the fault has fired.
	lostReply bool
}

func (o *outage) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	t, err := o.Catalog.Commit(ctx, base, reqs, updates)
	o.commits--
	if o.commits != 0 {
		return t, err
	}
	o.lostReply = true
	if base.Name.Namespace != "progress" {
		o.table, o.loads = base.Name, 7
	}
	return nil, laketest.ErrStorm
}

func (o *outage) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if name == o.table && o.loads > 0 {
		o.loads--
		return nil, laketest.ErrStorm
	}
	return o.Catalog.Load(ctx, name)
}

// live runs a process for at most so many commits, and reports whether it read the whole log.
func live(t *testing.T, catalog lake.Catalog, s config.Settings, log script, commits int) bool {
	ctx, die := context.WithTimeout(t.Context(), time.Minute)
	defer die()
	catalog = &crashing{Catalog: catalog, die: die, left: commits}
	m := newMirror(t, catalog, s, "t")
	claim, err := progress.InLake{Catalog: catalog, Namespace: "progress", Pipeline: "p"}.Claim(ctx)
	if ctx.Err() != nil {
		return false
	}
	require.NoError(t, err)
	f := feed.New(feed.Config{Settings: source.Settings{Pipeline: "p", Snapshot: true, Log: quiet}, Reader: log, Pack: true})
	var output sync.WaitGroup
	output.Go(func() {
		for batch, err := f.Next(ctx); err == nil; batch, err = f.Next(ctx) {
			var parts []write.Part
			for _, run := range batch.Runs {
				parts = append(parts, part(m, &run.Origin, strings.Fields(string(run.Lines))...))
			}
			_, err = m.Sink.Write(ctx, parts)
			f.Ack(batch, err)
		}
	})
	output.Go(func() {
		<-ctx.Done()
		abandon(m)
	})
	err = f.Run(ctx, claim, m)
	ended := ctx.Err()
	die()
	output.Wait()
	require.NotErrorIs(t, ended, context.DeadlineExceeded)
	if ended == nil {
		require.EqualError(t, err, errEnd.Error())
	}
	return ended == nil
}

func TestCrashAtEachCommit(t *testing.T) {
	type ddl = change.SchemaChange
	swap := ddl{Renamed: map[string]string{"a": "b", "b": "a"}}
	for name, c := range map[string]struct {
		settings config.Settings
		log      script
		want     string
	}{
		"truncate and swap": {upserts(), script{
			becomes("t", "*id a b", `{"id":1,"a":1,"b":1}`, ddl{}),
			insert(`{"id":2,"a":2,"b":2}`), becomes("t", "*id a b", "", ddl{Truncated: true}),
			insert(`{"id":3,"a":3,"b":4} {"id":4,"a":0,"b":0}`), becomes("t", "*id b a", "", swap),
			{op: change.Delete, rows: `{"id":4}`}, insert(`{"id":5,"b":5,"a":6}`),
		}, `{"id":3,"b":3,"a":4} {"id":5,"b":5,"a":6}`},
		"append with a reload": {config.Defaults(), script{
			becomes("t", "a", `{"a":1} {"a":1}`, ddl{}),
			insert(`{"a":2}`), becomes("t", "a b", `{"a":1,"b":7} {"a":1,"b":7} {"a":2,"b":7}`, ddl{Filled: []string{"b"}}),
			insert(`{"a":3,"b":4}`), becomes("t", "b a", "", swap), insert(`{"b":3,"a":4}`),
		}, `{"b":1,"a":7} {"b":1,"a":7} {"b":2,"a":7} {"b":3,"a":4} {"b":3,"a":4}`},
		"key lost": {upserts(), script{
			becomes("t", "*id", `{"id":1}`, ddl{}),
			insert(`{"id":2}`), becomes("t", "id", `{"id":1} {"id":2}`, ddl{}), insert(`{"id":1}`),
		}, `{"id":1} {"id":1} {"id":2}`},
		"renamed, dropped and made again": {upserts(), script{
			becomes("t", "*id a", `{"id":1,"a":1}`, ddl{}),
			becomes("u", "*id a", "", ddl{}), insert(`{"id":2,"a":2}`), becomes("", "", "", ddl{}),
			becomes("u", "*k a", "", ddl{}), insert(`{"k":3,"a":3}`),
		}, `{"a":3,"k":3}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for commits, ended := 1, false; !ended && !t.Failed(); commits++ {
				t.Run(fmt.Sprint(commits), func(t *testing.T) {
					catalog := laketest.Local(t)
					ended = live(t, catalog, c.settings, c.log, commits)
					if ended {
						require.Greater(t, commits, 5)
					}
					require.True(t, live(t, catalog, c.settings, c.log, 1000))
					requireRows(t, catalog, "t", strings.Fields(c.want)...)
				})
			}
			// The first commit claims the pipeline. The sweep ends when a run has fewer commits than the outage waits for.
			replies, tables := 0, 0
			for n, ended := 2, false; !ended && !t.Failed(); n++ {
				t.Run(fmt.Sprint("outage ", n), func(t *testing.T) {
					catalog := laketest.Local(t)
					o := &outage{Catalog: catalog, commits: n}
					require.True(t, live(t, o, c.settings, c.log, 1000))
					requireRows(t, catalog, "t", strings.Fields(c.want)...)
					ended = !o.lostReply
					if o.lostReply {
						replies++
					}
					if o.table != (lake.Name{}) {
						require.Zero(t, o.loads, "the outage must last until all of its loads have failed")
						tables++
					}
				})
			}
			require.GreaterOrEqual(t, replies, 4, "replies that were lost")
			require.GreaterOrEqual(t, tables, 2, "outages of the target table")
		})
	}
}
